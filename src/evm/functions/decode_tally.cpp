#include "evm/functions/decode_tally.h"

namespace penstock::evm {

void DecodeTally::add(const std::string& signature, const Counts& batch) {
  const std::scoped_lock lock(mutex_);
  History& history = events_[signature];
  history.decoded += batch.decoded;
  history.failed += batch.failed;
  history.failed_in_a_row = batch.decoded > 0 ? 0 : history.failed_in_a_row + batch.failed;
  if (history.failed_in_a_row < history.next_warning) return;
  history.next_warning = history.failed_in_a_row * 10;
  log_.warn(
      "the last {} logs with the topic of {} did not decode, and gave NULL; {}\n"
      "  hint: the ABI is probably wrong for this contract; check which parameters are indexed",
      history.failed_in_a_row, signature, batch.example);
}

void DecodeTally::report() const {
  const std::scoped_lock lock(mutex_);
  for (const auto& [signature, history] : events_) {
    if (history.failed == 0) continue;
    log_.info("{} of {} logs with the topic of {} did not decode, and gave NULL", history.failed,
              history.failed + history.decoded, signature);
  }
}

}  // namespace penstock::evm
