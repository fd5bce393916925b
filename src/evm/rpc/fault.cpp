#include "evm/rpc/fault.h"

#include <algorithm>
#include <string_view>

#include <fmt/format.h>
#include <re2/re2.h>

#include "base/duration.h"
#include "base/text/text.h"

namespace penstock::evm {
namespace {

using Kind = Fault::Kind;

constexpr std::int64_t kMethodNotFound = -32601;
constexpr std::int64_t kExecutionReverted = 3;
constexpr std::int64_t kPrunedHistory = 4444;
constexpr std::int64_t kTooManyRequests = 429;
constexpr const char* kBilling =
    "request (count|limit)|compute units|credits|quota|throughput|capacity";

struct Rule {
  Kind kind;
  RE2 pattern;
};

// The first match wins, so narrow wordings come before the broad ones of kTooWide.
Kind kind_of(std::string_view text) {
  // NOLINTNEXTLINE(modernize-avoid-c-arrays): RE2 cannot be moved into a container.
  static const Rule rules[] = {
      {Kind::kUnknown, RE2("^evm error:? (fatal|time|database)")},
      // A contract's own reason may hold any of the words below.
      {Kind::kReverted,
       RE2("execution reverted|transaction ran out of gas|^evm error:? [\\w()]+$|"
           "(^|[:=,] )((transaction )?revert|invalid ?(opcode|jump)|bad ?(instruction|jump)|"
           "stack ?(underflow|overflow|limit)|out ?of ?gas|return data out of bounds|"
           "gas uint64 overflow|max (initcode size|code size|call depth)|write protection)")},
      {Kind::kPruned,
       RE2(R"(missing trie node|historical state|state (\S+ )?(is )?(not |un)available|)"
           "no state available|required data unavailable")},
      {Kind::kRateLimited, RE2(R"(\brate.?limit|request rate|too many requests|per second|/sec)")},
      // Limits on a range come with words about plans and credits too.
      {Kind::kTooWide, RE2(fmt::format(R"(\brange\b.*({0})|({0}).*\brange\b)", kBilling))},
      {Kind::kRateLimited, RE2(kBilling)},
      // "Deadline exceeded" and the like are no size limits, and must never stop a pipeline.
      {Kind::kUnknown, RE2("time.?out|timed out|deadline|retries|connections")},
      {Kind::kBatchTooLarge, RE2("batch")},
      {Kind::kFilterTooLarge,
       RE2(R"((max|maximum|maximum of \d+|too many|more than \d+) (addresses|topics)|)"
           R"(filters\. the current limit)")},
      {Kind::kBehind,
       RE2("beyond (the )?(current )?head|unknown block|\\b(header|block)( \\S+)? not found|"
           "header for hash not found|not currently canonical|genesis is not traceable|"
           "block is out of range|invalid block height|unfinalized data|after last accepted|"
           "null round|(greater than|ahead of) (the )?(latest|current|head)")},
      {Kind::kPruned,
       RE2("prun(ed|ing)|receipts? not available|history (is )?(not |un)available|lowest height|"
           R"(earliest available|older than \d|archive\b.* requests (require|are not))")},
      {Kind::kTooWide,
       RE2("range|too (many|large|big|wide)|more than \\d|exceed|limited to|at most|maximum|"
           "response size")},
      {Kind::kDenied,
       RE2("unauthori[sz]ed|must be authenticated|invalid (api.?key|project id|token)|"
           "api.?key .*(invalid|not valid|disabled|expired)")},
      {Kind::kDisabled,
       RE2("(method|eth_\\w+) .*(not (found|supported|allowed|enabled|whitelisted)|disabled|"
           "does not exist)|unsupported method|(debug|trace)_\\w+ .*not (available|supported)")},
  };
  for (const auto& rule : rules) {
    if (RE2::PartialMatch(text, rule.pattern)) return rule.kind;
  }
  return Kind::kUnknown;
}

// The size of the range that the text proposes, or else the limit on blocks that it states.
std::optional<std::int64_t> suggested_blocks(std::string text) {
  static const RE2 hex_range(R"(\[0x([0-9a-f]{1,12}), ?0x([0-9a-f]{1,12})\])");
  static const RE2 decimal_range(R"(range (\d{1,15})-(\d{1,15}))");
  static const RE2 last_number(R"(\b(\d{1,9})\b\D*$)");
  std::int64_t first = 0;
  std::int64_t last = 0;
  if (RE2::PartialMatch(text, hex_range, RE2::Hex(&first), RE2::Hex(&last)) ||
      RE2::PartialMatch(text, decimal_range, &first, &last)) {
    return last - first + 1;
  }
  std::erase(text, ',');
  const bool about_blocks = text.contains("range") || text.contains("block");
  if (about_blocks && RE2::PartialMatch(text, last_number, &last)) return last;
  return std::nullopt;
}

std::chrono::milliseconds stated_delay(std::string_view text) {
  static const RE2 delay(R"((?:retry|try again) (?:in|after) ((?:[\d.]+ ?[a-z]+)+))");
  std::string found;
  if (!RE2::PartialMatch(text, delay, &found)) return {};
  return parse_duration(found).value_or(std::chrono::milliseconds(0));
}

}  // namespace

Fault classify_error(std::int64_t code, std::string text) {
  // An address that it echoes, or a link to its manual, may hold any word.
  static const RE2 address(R"(https?://\S+)");
  std::string lowered = ascii_lower(text);
  RE2::GlobalReplace(&lowered, address, "");
  Fault fault{.kind = kind_of(lowered), .message = std::move(text), .code = code};
  if (code == kTooManyRequests) fault.kind = Kind::kRateLimited;
  if (code == kExecutionReverted && fault.message.contains("0x")) fault.kind = Kind::kReverted;
  if (code == kPrunedHistory) fault.kind = Kind::kPruned;
  if (code == kMethodNotFound && fault.kind == Kind::kUnknown) fault.kind = Kind::kDisabled;
  if (fault.kind == Kind::kTooWide) fault.suggested_blocks = suggested_blocks(lowered);
  if (fault.kind == Kind::kRateLimited) fault.retry_after = stated_delay(lowered);
  return fault;
}

}  // namespace penstock::evm
