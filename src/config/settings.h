#pragma once

#include <chrono>
#include <cstdint>
#include <limits>
#include <map>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "base/diagnostics.h"
#include "config/yaml.h"

namespace penstock::config {

enum class Kind : std::uint8_t { kText, kInteger, kBoolean, kDuration, kChoice, kMap, kAny };

enum class Use : std::uint8_t {
  kOptional,
  kRequired,
  kStray,        // Seen in Turbo files but without effect: accepted with a warning.
  kUnsupported,  // Means something in Turbo that is not built here: refused by name.
};

// The one declaration of a YAML key. The parser and its messages are driven by it.
struct Key {
  std::string_view name;
  Kind kind = Kind::kText;
  Use use = Use::kOptional;
  // What the key is for; for a stray or unsupported key, what to do instead.
  std::string_view help;
  // For kChoice, separated by spaces. Case and punctuation are ignored in the user's value.
  std::string_view choices;
  // For kInteger.
  std::int64_t min = 0;
  std::int64_t max = std::numeric_limits<std::int64_t>::max();
};

// The keys of one YAML map, checked against their declarations. A key that is absent, or whose
// mistake has been reported, reads as empty.
class Settings {
 public:
  // `owner` names the map in messages ("sink 'archive'"); missing keys are reported at `where`.
  static Settings read(const Yaml& map, std::span<const Key> keys, std::string owner, Span where,
                       Diagnostics& diagnostics);

  const Text* text(std::string_view key) const;
  const Yaml* yaml(std::string_view key) const;
  std::string text_or(std::string_view key, std::string_view fallback) const;
  std::optional<std::int64_t> integer(std::string_view key) const;
  std::optional<bool> boolean(std::string_view key) const;
  std::optional<std::chrono::milliseconds> duration(std::string_view key) const;
  // A comma-separated list, trimmed.
  std::vector<Located<std::string>> list(std::string_view key) const;

  // Where the key's value is, or else where the map is.
  Span span(std::string_view key) const;
  Span where() const { return where_; }
  const std::string& owner() const { return owner_; }

 private:
  std::string owner_;
  Span where_;
  std::map<std::string, Yaml, std::less<>> values_;  // A choice holds its declared spelling.
};

}  // namespace penstock::config
