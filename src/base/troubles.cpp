#include "base/troubles.h"

#include <algorithm>
#include <ranges>
#include <utility>

namespace penstock {

void Troubles::report(const void* owner, std::string cause) {
  const std::scoped_lock lock(mutex_);
  last_ = {std::chrono::system_clock::now(), cause};
  current_.try_emplace(owner, *last_).first->second.cause = std::move(cause);
}

void Troubles::expect(const void* owner, Trouble trouble) {
  const std::scoped_lock lock(mutex_);
  current_[owner] = std::move(trouble);
}

void Troubles::resolve(const void* owner) {
  const std::scoped_lock lock(mutex_);
  current_.erase(owner);
}

std::vector<Trouble> Troubles::current() const {
  const std::scoped_lock lock(mutex_);
  auto all = current_ | std::views::values | std::ranges::to<std::vector>();
  std::erase_if(all, [now = std::chrono::system_clock::now()](const Trouble& each) {
    return each.since > now;
  });
  std::ranges::sort(all, {}, &Trouble::since);
  return all;
}

std::optional<Trouble> Troubles::last() const {
  const std::scoped_lock lock(mutex_);
  return last_;
}

}  // namespace penstock
