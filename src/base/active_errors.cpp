#include "base/active_errors.h"

#include <algorithm>
#include <ranges>
#include <utility>

namespace penstock {
namespace {

// What was expected is a failure once it is overdue, though nobody has reported it.
void keep_newer(std::optional<ActiveError>& last, const ActiveError& other) {
  if (other.since <= std::chrono::system_clock::now() && (!last || other.since > last->since))
    last = other;
}

}  // namespace

void ActiveErrors::report(const void* owner, std::string cause) {
  const std::scoped_lock lock(mutex_);
  last_ = {std::chrono::system_clock::now(), cause};
  current_.try_emplace(owner, *last_).first->second.cause = std::move(cause);
}

void ActiveErrors::expect(const void* owner, ActiveError trouble) {
  const std::scoped_lock lock(mutex_);
  current_[owner] = std::move(trouble);
}

void ActiveErrors::resolve(const void* owner) {
  const std::scoped_lock lock(mutex_);
  if (const auto resolved = current_.extract(owner)) keep_newer(last_, resolved.mapped());
}

std::vector<ActiveError> ActiveErrors::current() const {
  const std::scoped_lock lock(mutex_);
  auto all = current_ | std::views::values | std::ranges::to<std::vector>();
  std::erase_if(all, [now = std::chrono::system_clock::now()](const ActiveError& each) {
    return each.since > now;
  });
  std::ranges::sort(all, {}, &ActiveError::since);
  return all;
}

std::optional<ActiveError> ActiveErrors::last() const {
  const std::scoped_lock lock(mutex_);
  std::optional<ActiveError> newest = last_;
  for (const ActiveError& each : current_ | std::views::values) keep_newer(newest, each);
  return newest;
}

}  // namespace penstock
