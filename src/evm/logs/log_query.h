#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>
#include <vector>

#include "evm/chain/block.h"
#include "evm/logs/log_filter.h"
#include "evm/rpc/calls.h"

namespace penstock::evm {

// The union of some filters, as eth_getLogs calls. The calls may overlap and may ask for more than
// the filters allow, so their answers are to be merged and passed through `allows`.
class LogQuery {
 public:
  // Beyond this many calls for one filter, its longest list is not sent.
  static constexpr std::size_t kMaxChunks = 100;

  // No call lists more than `max_values` in one place. `filters` must outlive the query.
  LogQuery(std::span<const LogFilter> filters, std::size_t max_values);

  // What one call asks for.
  struct Part {
    const LogFilter* filter;  // Lives as long as the query.
    BlockSpan blocks;

    Call call() const { return logs_in_range(*filter, blocks.first, blocks.last); }
  };

  std::span<const LogFilter> filters() const { return filters_; }
  std::vector<Part> parts_of(BlockSpan blocks) const;
  std::vector<Call> calls_for(BlockSpan blocks) const;
  std::vector<Call> calls_for(const BlockHeader& block, AskBy by) const;
  std::size_t most_calls_for_a_block() const { return for_one_block_.size(); }
  std::size_t longest_list() const;

  bool allows(const EventLog& log) const;
  // The first block from `block` on that any filter applies to.
  std::optional<std::int64_t> next_wanted(std::int64_t block) const;
  bool wants(std::int64_t block) const { return next_wanted(block) == block; }
  bool wants_every_log_of(std::int64_t block) const;

  // Differs between unrelated filters, and seldom changes when a list gains a value.
  std::size_t likeness() const;

 private:
  std::span<const LogFilter> filters_;
  std::vector<LogFilter> chunks_;
  // One block has too few logs to be worth several calls for one list.
  std::vector<LogFilter> for_one_block_;
};

}  // namespace penstock::evm
