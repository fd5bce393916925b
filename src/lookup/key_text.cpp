#include "lookup/key_text.h"

#include <algorithm>
#include <utility>

#include "base/text/address.h"
#include "base/text/lanes.h"
#include "base/text/text.h"

namespace penstock::lookup {
namespace {

// False for most keys that are in normal form.
bool may_change(std::string_view key, bool ignore_case) {
  if (key.size() < lanes::kWidth) {
    return std::ranges::any_of(
        key, [&](char c) { return c == '\0' || (ignore_case && c >= 'A' && c <= 'Z'); });
  }
  lanes::Characters suspects{};
  lanes::for_each_run(key.size(), [&](std::size_t at) {
    // NUL and the blanks lie outside the first range.
    const lanes::Characters run = lanes::load(&key[at]);
    suspects |= ~lanes::is_between(run, '!', '~') | lanes::is_between(run, 'A', 'Z');
  });
  return lanes::any(suspects);
}

}  // namespace

std::optional<std::string> normal_form(std::string_view key, bool ignore_case) {
  if (!may_change(key, ignore_case)) return std::nullopt;
  if (address_in(key)) return respelled_address(key);
  if (!ignore_case && !key.contains('\0')) return std::nullopt;
  std::string normal;
  for (const char c : key) normal += c == '\0' ? "\uFFFD" : std::string_view(&c, 1);
  if (ignore_case) normal = ascii_lower(normal);
  if (normal == key) return std::nullopt;
  return normal;
}

std::string normalized(std::string_view key, bool ignore_case) {
  auto normal = normal_form(key, ignore_case);
  return normal ? *std::move(normal) : std::string(key);
}

}  // namespace penstock::lookup
