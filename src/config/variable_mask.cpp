#include "config/variable_mask.h"

#include <algorithm>
#include <cctype>
#include <functional>

#include <fmt/format.h>

#include "base/text/json.h"
#include "base/text/text.h"
#include "config/pipeline_file.h"

namespace penstock::config {
namespace {

constexpr std::size_t kFewestBytes = 6;
// A shorter value may be part of another word by chance.
constexpr std::size_t kUnmistakableBytes = 16;

bool has_word_at(std::string_view text, std::size_t at, std::string_view word) {
  if (!text.substr(at).starts_with(word)) return false;
  const auto continues = [&](std::size_t place) {
    return place < text.size() &&
           (text[place] == '_' || std::isalnum(static_cast<unsigned char>(text[place])) != 0);
  };
  return word.size() >= kUnmistakableBytes || (!continues(at - 1) && !continues(at + word.size()));
}

}  // namespace

VariableMask::VariableMask(std::string_view pipeline_text, const Environment& environment) {
  if (!pipeline_text.contains("${")) return;
  Diagnostics ignored;
  const PipelineFile file = parse_pipeline_file(pipeline_text, environment, ignored);
  for (const auto& [name, whole] : file.variables) {
    const std::string_view value = trim(whole);
    if (value.size() < kFewestBytes || parse_int64(value) || pipeline_text.contains(value) ||
        (!ignored.has_errors() && file.name.contains(value))) {
      continue;
    }
    hidden_.push_back({ascii_lower(value), name});
    std::string json;
    append_json_string(json, ascii_lower(value));
    if (json.size() > value.size() + 2) hidden_.push_back({json.substr(1, json.size() - 2), name});
  }
  std::ranges::stable_sort(hidden_, std::greater(),
                           [](const Hidden& each) { return each.value.size(); });
}

std::string VariableMask::operator()(std::string_view message) const {
  const std::string lower = ascii_lower(message);
  std::string masked;
  for (std::size_t at = 0; at < message.size();) {
    const auto found = std::ranges::find_if(
        hidden_, [&](const Hidden& each) { return has_word_at(lower, at, each.value); });
    if (found == hidden_.end()) {
      masked += message[at++];
    } else {
      masked += fmt::format("${{{}}}", found->name);
      at += found->value.size();
    }
  }
  return masked;
}

}  // namespace penstock::config
