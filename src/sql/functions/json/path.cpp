#include "sql/functions/json/path.h"

#include <fmt/format.h>

#include "base/text/text.h"

namespace penstock::sql::json {

Result<Path> Path::compile(std::string_view text) {
  Path path;
  std::string_view rest = trim(text);
  bool valid = rest.starts_with('$');
  if (valid) rest.remove_prefix(1);
  while (valid && !rest.empty()) valid = path.take_step(rest);
  if (valid) return path;
  return fail(fmt::format("'{:.100}' is not a valid JSON path", text),
              "write $ and then any of .key, [0] and ['key']; there are no wildcards or filters");
}

bool Path::take_step(std::string_view& rest) {
  if (rest.starts_with('.')) {
    const std::string_view key = rest.substr(1, rest.find_first_of(".[", 1) - 1);
    rest.remove_prefix(1 + key.size());
    steps_.emplace_back(std::string(key));
    // These would mean something else in a full JSON path.
    return !key.empty() && key.find_first_of("*]()\"'") == std::string_view::npos;
  }
  if (rest.starts_with("['")) {
    const std::size_t close = rest.find('\'', 2);
    if (close == std::string_view::npos || !rest.substr(close).starts_with("']")) return false;
    steps_.emplace_back(std::string(rest.substr(2, close - 2)));
    rest.remove_prefix(close + 2);
    return true;
  }
  const std::size_t close = rest.find(']');
  if (!rest.starts_with('[') || rest.starts_with("[-") || close == std::string_view::npos) {
    return false;
  }
  const auto index = parse_int64(rest.substr(1, close - 1));
  if (index) steps_.emplace_back(static_cast<std::size_t>(*index));
  rest.remove_prefix(close + 1);
  return index.has_value();
}

const Node* Path::follow(const Node& root) const {
  const Node* node = &root;
  for (const auto& step : steps_) {
    const auto* key = std::get_if<std::string>(&step);
    node = key != nullptr ? node->member(*key) : node->element(std::get<std::size_t>(step));
    if (node == nullptr) break;
  }
  return node;
}

}  // namespace penstock::sql::json
