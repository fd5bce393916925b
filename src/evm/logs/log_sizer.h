#pragma once

#include <cstddef>
#include <cstdint>
#include <span>

#include "evm/logs/log_query.h"
#include "evm/logs/range_sizer.h"
#include "evm/rpc/endpoint.h"
#include "evm/rpc/fault.h"

namespace penstock::evm {

// How many blocks and filter values one reader puts into a call. It starts from what the endpoint
// has taught earlier readers, and passes on what it learns.
class LogSizer {
 public:
  // The first two must outlive the sizer.
  LogSizer(Endpoint& endpoint, std::span<const LogFilter> filters,
           Priority priority = Priority::kLive);

  const LogQuery& query() const { return query_; }
  std::int64_t blocks() const { return range_.blocks(); }

  void accepted(std::int64_t blocks, std::size_t logs, std::size_t bytes);
  // True if the call was refused and can be made smaller, so that asking again at once may succeed.
  bool shrink_after(const Fault& fault, std::int64_t blocks);
  // For answers that were found short without an error: one that was cut after `fitting` blocks,
  // and one that was silent for no known reason.
  void was_cut(std::int64_t blocks, std::int64_t fitting);
  void fell_silent(std::int64_t blocks);
  void obstacle_passed();

 private:
  void share_range();

  Endpoint* endpoint_;
  std::span<const LogFilter> filters_;
  LogQuery query_;
  std::size_t likeness_;
  RangeSizer range_;  // A copy, because readers at different heights see different densities.
};

}  // namespace penstock::evm
