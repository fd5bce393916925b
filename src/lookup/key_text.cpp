#include "lookup/key_text.h"

#include <algorithm>

#include "base/lanes.h"
#include "base/text.h"

namespace penstock::lookup {
namespace {

bool is_normal(std::string_view key, bool ignore_case) {
  if (key.size() < lanes::kWidth) {
    return std::ranges::none_of(
        key, [&](char c) { return c == '\0' || (ignore_case && c >= 'A' && c <= 'Z'); });
  }
  lanes::Characters changes{};
  lanes::for_each_run(key.size(), [&](std::size_t at) {
    const lanes::Characters run = lanes::load(&key[at]);
    changes |= std::bit_cast<lanes::Characters>(run == 0);
    if (ignore_case) changes |= lanes::is_between(run, 'A', 'Z');
  });
  return !lanes::any(changes);
}

}  // namespace

std::optional<std::string> normal_form(std::string_view key, bool ignore_case) {
  if (is_normal(key, ignore_case)) return std::nullopt;
  std::string normal;
  for (const char c : key) normal += c == '\0' ? "\uFFFD" : std::string_view(&c, 1);
  return ignore_case ? ascii_lower(normal) : normal;
}

}  // namespace penstock::lookup
