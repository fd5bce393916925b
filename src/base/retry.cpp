#include "base/retry.h"

#include <algorithm>
#include <random>

#include "base/active_errors.h"
#include "base/duration.h"

namespace penstock {

Result<> Backoff::wait_after(Error error, std::stop_token stop) {
  if (error.retry != Retry::kBackoff) return std::unexpected(std::move(error));
  if (stop.stop_requested()) return stopped();
  std::random_device entropy;
  const std::chrono::milliseconds wait(
      std::uniform_int_distribution(delay_.count() / 2, delay_.count())(entropy));
  delay_ = std::min(delay_ * 2, kLongestDelay);
  if (log_.active_errors() != nullptr) log_.active_errors()->report(this, error.describe());
  error.message += fmt::format(" (trying again in {} ms)", wait.count());
  log_.write(Log::Level::kWarning, error.describe(), {Log::Event::kRetry});
  if (!sleep_for(wait, stop)) return stopped();
  return {};
}

void Backoff::resolve() {
  const bool has_waited = delay_ != kFirstDelay;
  if (has_waited && log_.active_errors() != nullptr) log_.active_errors()->resolve(this);
}

void Backoff::reset() {
  resolve();
  delay_ = kFirstDelay;
}

}  // namespace penstock
