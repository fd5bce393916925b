#pragma once

#include <cstddef>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

#include "base/error.h"
#include "sql/functions/json/document.h"

namespace penstock::sql::json {

// "$", followed by any of ".key", "[0]" and "['key']".
class Path {
 public:
  static Result<Path> compile(std::string_view text);

  // Null if the path leads nowhere.
  const Node* follow(const Node& root) const;

 private:
  bool take_step(std::string_view& rest);

  std::vector<std::variant<std::string, std::size_t>> steps_;
};

}  // namespace penstock::sql::json
