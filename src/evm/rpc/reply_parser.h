#pragma once

#include <cstddef>
#include <cstdint>
#include <expected>
#include <list>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

#include "evm/chain/block.h"
#include "evm/rpc/fault.h"
#include "evm/traces/frame.h"

namespace penstock::evm {

struct NullResult {};

struct LogList {
  std::vector<EventLog> logs;  // In the node's order.
  std::size_t removed = 0;     // How many more were marked `removed`, and dropped.
};

// An object, array or string as the node wrote it: a view into the body, and so followed by its
// padding.
struct RawResult {
  std::string_view json;
};

// A transaction's receipt, as views into the body.
struct Receipt {
  std::string_view json;  // The whole object, followed by the body's padding.
  std::string_view block_hash;
  std::string_view transaction_hash;
  LogList logs;
};

// What a node said to one call.
using Answer =
    std::variant<Fault, NullResult, std::int64_t, BlockHeader, LogList, TraceList, RawResult>;

inline bool is_fault(const Answer& answer, Fault::Kind kind) {
  const auto* fault = std::get_if<Fault>(&answer);
  return fault != nullptr && fault->kind == kind;
}

// The node does not have what was asked for, but may soon.
inline bool is_not_yet(const Answer& answer) {
  return std::holds_alternative<NullResult>(answer) || is_fault(answer, Fault::Kind::kBehind);
}

enum class Results : std::uint8_t {
  kTyped,       // Objects are headers, arrays are logs, and strings are quantities.
  kRaw,         // All are left to the caller.
  kCallFrames,  // Arrays are a block's traces by callTracer,
  kFlatTraces,  // or by trace_block.
};

struct Envelope {
  std::optional<std::int64_t> id;
  Answer answer;
  std::size_t bytes = 0;  // Its part of a batch.
};

// Reads JSON-RPC replies in one pass, reusing its buffers. For one thread.
class ReplyParser {
 public:
  ReplyParser();
  ReplyParser(ReplyParser&&) noexcept;
  ReplyParser& operator=(ReplyParser&&) noexcept;
  ~ReplyParser();

  // Reads a single reply or a batch. Logs are views into `body`, whose hex is checked and
  // lower-cased in place. The error says what is malformed, without quoting the body.
  std::expected<std::vector<Envelope>, std::string> parse(std::string& body,
                                                          Results results = Results::kTyped);
  // Reads one receipt or an array of them, from a result that lies in one of `bodies`.
  std::expected<std::vector<Receipt>, std::string> parse_receipts(RawResult result,
                                                                  std::list<std::string>& bodies);

 private:
  struct Buffers;
  std::unique_ptr<Buffers> buffers_;
};

}  // namespace penstock::evm
