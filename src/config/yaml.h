#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "base/diagnostics.h"

namespace penstock::config {

inline constexpr std::size_t kMaxFileBytes = std::size_t{8} << 20U;
inline constexpr std::size_t kMaxYamlDepth = 32;
inline constexpr std::size_t kMaxYamlValues = 100'000;

// A scalar, with the way back from each of its bytes to the file.
struct Text {
  std::string value;
  Span span;
  std::vector<std::uint32_t> file_offsets;  // One for each byte of `value`.

  // Where a part of `value` was written in the file.
  Span locate(Span part) const;
  // Copies diagnostics about `value` into diagnostics about the file.
  void relay(const Diagnostics& inner, Diagnostics& outer) const;
};

struct YamlEntry;

// A YAML value that remembers where it was written. Aliases and merge keys are expanded.
struct Yaml {
  enum class Kind : std::uint8_t { kNull, kScalar, kList, kMap };

  Kind kind = Kind::kNull;
  Text text;  // Its span locates the other kinds too.
  std::vector<Yaml> items;
  std::vector<YamlEntry> entries;

  const YamlEntry* find(std::string_view key) const;
};

struct YamlEntry {
  Text key;
  Yaml value;
};

// Reports syntax errors and duplicate keys; empty after a syntax error.
std::optional<Yaml> parse_yaml(std::string_view text, Diagnostics& diagnostics);

}  // namespace penstock::config
