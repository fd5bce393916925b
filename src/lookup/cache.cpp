#include "lookup/cache.h"

#include <algorithm>
#include <utility>

#include "base/duration.h"

namespace penstock::lookup {
namespace {

constexpr std::chrono::milliseconds kRetryInterval{1000};
constexpr std::chrono::seconds kOverdueAfter{10};
// The pipeline's own keys pass through a change log too, which must not overflow between refreshes.
constexpr std::size_t kMostFilledBetweenRefreshes = 30'000;

}  // namespace

Cache::Cache(Store& store, std::chrono::milliseconds interval, bool may_lag, std::string name,
             Log log)
    : store_(store),
      interval_(interval),
      may_lag_(may_lag),
      name_(std::move(name)),
      log_(std::move(log)),
      cached_keys_(store) {
  feed_.add(store.feed());
}

Result<> Cache::load(std::stop_token stop) {
  const auto feed = TRY(feed_.borrow(stop));
  TRY(reload(*feed, stop));
  log_.info("{}: {} keys in memory", name_, cached_keys_.contents().keys.size());
  if (!thread_.joinable()) thread_ = std::jthread([this](std::stop_token own) { keep_fresh(own); });
  return {};
}

Result<bool> Cache::catch_up(Moment as_of, std::stop_token stop) {
  if (interval_.count() == 0) as_of = Clock::now();
  {
    const std::scoped_lock lock(mutex_);
    if (failure_ && failure_->retry != Retry::kBackoff) return std::unexpected(*failure_);
    if (may_lag_ || complete_at_ >= as_of) return true;
    if (is_costly_) return false;
  }
  const auto is_current = [&] {
    const std::scoped_lock lock(mutex_);
    return complete_at_ >= as_of;
  };
  const auto feed = TRY(feed_.borrow(stop));
  if (!is_current() && !in_doubt_) TRY(refresh(*feed, stop));
  return is_current();
}

Result<std::unique_ptr<ValuedSnapshot>> Cache::view(Moment as_of, std::stop_token stop) {
  if (TRY(catch_up(as_of, stop))) return cached_keys_.view();
  return std::make_unique<StoreView>(store_);
}

Result<SomeKeys> Cache::keys_if_at_most(std::size_t most, Moment as_of, std::stop_token stop) {
  if (TRY(catch_up(as_of, stop))) return cached_keys_.keys_if_at_most(most);
  return store_.keys_if_at_most(most, stop);
}

Result<> Cache::fill(const TableCommit& filling, std::stop_token stop) {
  const auto feed = TRY(feed_.borrow(stop));
  if (filled_since_refresh_ > kMostFilledBetweenRefreshes && !in_doubt_) TRY(refresh(*feed, stop));
  const bool is_repeat = in_doubt_;
  in_doubt_ = in_doubt_ || filling.undo_after || !filling.keys.empty();
  const std::vector<KeyChange> outcome = TRY(store_.fill(filling, stop));
  // A repeated undo cannot say what the first attempt removed.
  if (is_repeat && filling.undo_after) return reload(*feed, stop);
  cached_keys_.apply(filling, outcome);
  filled_since_refresh_ += outcome.size();
  in_doubt_ = false;
  return {};
}

std::chrono::milliseconds Cache::age() const {
  const std::scoped_lock lock(mutex_);
  return std::chrono::duration_cast<std::chrono::milliseconds>(Clock::now() - refreshed_at_);
}

std::optional<std::chrono::seconds> Cache::staleness() const {
  const std::scoped_lock lock(mutex_);
  const auto age = Clock::now() - refreshed_at_;
  if (!failure_ && age < interval_ + kOverdueAfter) return std::nullopt;
  return std::chrono::duration_cast<std::chrono::seconds>(age);
}

Result<> Cache::reload(ChangeFeed& feed, std::stop_token stop) {
  feed.start_over();
  cached_keys_.replace(TRY(feed.recent_keys(stop)));
  TRY(refresh(feed, stop));
  in_doubt_ = false;
  return {};
}

Result<> Cache::refresh(ChangeFeed& feed, std::stop_token stop) {
  const Clock::time_point began = Clock::now();
  ChangeFeed::Update update = TRY(feed.next(cached_keys_.contents(), stop));
  const bool is_complete = update.is_complete;
  const bool is_costly = update.is_costly;
  cached_keys_.apply(std::move(update));
  filled_since_refresh_ = 0;
  const std::scoped_lock lock(mutex_);
  refreshed_at_ = began;
  if (is_complete) complete_at_ = began;
  is_costly_ = is_costly;
  if (std::exchange(failure_, std::nullopt)) log_.info("{}: its cache is fresh again", name_);
  return {};
}

void Cache::refresh_or_report(std::stop_token stop) {
  const auto feed = feed_.borrow(stop);
  // In doubt, a refresh could bring in keys without the positions at which they were found.
  if (!feed || in_doubt_) return;
  auto refreshed = refresh(**feed, stop);
  if (refreshed || refreshed.error().retry == Retry::kStopped) return;
  Error error = std::move(refreshed).error().during(name_);
  const std::scoped_lock lock(mutex_);
  if (!failure_ || failure_->retry != error.retry) {
    log_.warn(
        "could not refresh a cache, whose keys are {} s old: {}",
        std::chrono::duration_cast<std::chrono::seconds>(Clock::now() - refreshed_at_).count(),
        error.describe());
  }
  failure_ = std::move(error);
}

void Cache::keep_fresh(std::stop_token stop) {
  const auto usual = interval_.count() == 0 ? kRetryInterval : interval_;
  for (auto wait = usual; sleep_for(wait, stop);) {
    const Clock::time_point began = Clock::now();
    refresh_or_report(stop);
    const auto took = std::chrono::duration_cast<std::chrono::milliseconds>(Clock::now() - began);
    const std::scoped_lock lock(mutex_);
    // The pause lets a waiting filling have its turn.
    wait = failure_ ? kRetryInterval : std::max(usual - took, std::chrono::milliseconds(1));
  }
}

}  // namespace penstock::lookup
