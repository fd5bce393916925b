#include "evm/logs/log_sizer.h"

#include <algorithm>

#include <re2/re2.h>

namespace penstock::evm {
namespace {

// Whether a range was refused for its length, which holds for any filter, or for what is in it.
bool limits_blocks(const Fault& fault) {
  static const RE2 blocks("(?i)range|blocks");
  static const RE2 contents(R"((?i)result|response|reply|\blogs\b)");
  return RE2::PartialMatch(fault.message, blocks) && !RE2::PartialMatch(fault.message, contents);
}

// The limit that a refusal states, if that would help, or else half of what was refused.
std::size_t fewer_values(const Fault& fault, std::size_t refused) {
  static const RE2 limit(R"((?i)(?:limit is|limit of|maximum of|more than|\() ?(\d{1,9})\b)");
  std::size_t stated = 0;
  const bool helps = RE2::PartialMatch(fault.message, limit, &stated) && stated < refused;
  return helps && stated > 0 ? stated : refused / 2;
}

}  // namespace

LogSizer::LogSizer(Endpoint& endpoint, std::span<const LogFilter> filters, Priority priority)
    : endpoint_(&endpoint),
      filters_(filters),
      query_(filters, endpoint.facts().logs.max_filter_values),
      likeness_(query_.likeness()),
      range_(endpoint.facts().logs.sizer_for(likeness_).for_sparse_logs(priority ==
                                                                        Priority::kBackground)) {}

void LogSizer::share_range() {
  endpoint_->learn([&](Endpoint::Facts& facts) { facts.logs.keep_sizer(likeness_, range_); });
}

void LogSizer::accepted(std::int64_t blocks, std::size_t logs, std::size_t bytes) {
  range_.accepted(blocks, logs, bytes);
  share_range();
}

void LogSizer::was_cut(std::int64_t blocks, std::int64_t fitting) {
  range_.overflowed(blocks, std::max<std::int64_t>(fitting, 1));
  share_range();
}

void LogSizer::fell_silent(std::int64_t blocks) {
  range_.failed(blocks, std::nullopt);
  share_range();
}

void LogSizer::obstacle_passed() {
  range_.obstacle_passed();
  share_range();
}

bool LogSizer::shrink_after(const Fault& fault, std::int64_t blocks) {
  if (fault.kind == Fault::Kind::kFilterTooLarge && query_.longest_list() > 1) {
    const std::size_t values = fewer_values(fault, query_.longest_list());
    query_ = LogQuery(filters_, values);
    endpoint_->learn([&](Endpoint::Facts& facts) {
      facts.logs.max_filter_values = std::min(facts.logs.max_filter_values, values);
    });
    return true;
  }
  const bool refused = fault.kind == Fault::Kind::kTooWide && blocks > 1;
  if (refused && !limits_blocks(fault)) {
    range_.overflowed(blocks, fault.suggested_blocks);
  } else {
    range_.failed(blocks, fault.suggested_blocks);
    if (refused) {
      endpoint_->learn([&](Endpoint::Facts& facts) { facts.logs.keep_block_limit(range_); });
    }
  }
  share_range();
  return refused;
}

}  // namespace penstock::evm
