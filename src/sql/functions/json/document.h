#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "base/error.h"

namespace penstock::sql::json {

// Arrays and objects that nest more deeply make the text invalid.
inline constexpr int kMaxDepth = 128;

// One value of a document. Those within it follow it directly, in the order written.
struct Node {
  enum class Kind : std::uint8_t { kNull, kBoolean, kNumber, kString, kArray, kObject };

  Kind kind = Kind::kNull;
  std::string_view key;   // If it is a member of an object.
  std::string_view text;  // A string's characters, or any other scalar as written.
  std::size_t size = 1;   // In nodes, counting this one.

  bool is_container() const { return kind == Kind::kArray || kind == Kind::kObject; }

  // The values directly within: for (child = first(); child != end(); child = child->end()).
  const Node* first() const { return this + 1; }
  const Node* end() const { return this + size; }

  // Null if there is none. Of members with one key, the last counts.
  const Node* member(std::string_view name) const;
  const Node* element(std::size_t index) const;
};

// Checks a whole text before any of it is used. Numbers are never converted, so they stay exact.
class Parser {
 public:
  Parser();
  Parser(const Parser&) = delete;
  Parser& operator=(const Parser&) = delete;
  ~Parser();

  // The root, which is valid until the next call.
  Result<const Node*> parse(std::string_view text);

 private:
  class Walker;
  std::unique_ptr<Walker> walker_;
};

// With the escapes that Turbo writes.
void append_quoted(std::string& out, std::string_view text);
// With no white space. A repeated key keeps its first place and its last value.
void append_compact(std::string& out, const Node& node);

}  // namespace penstock::sql::json
