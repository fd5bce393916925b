#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "base/wide/wide_int.h"

namespace penstock::evm {

enum class TraceMethod : std::uint8_t { kCallTracer, kTraceBlock };

// One call, creation or self-destruct within a transaction, or a block's reward. Its texts are
// views into the reply that held it, and empty if it has no such thing.
struct Frame {
  enum class Type : std::uint8_t {
    kCall,
    kCallCode,
    kDelegateCall,
    kStaticCall,
    kCreate,
    kSelfDestruct,
    kReward,
  };

  Type type = Type::kCall;
  bool is_undone = false;  // It has failed, or a frame above it has.
  std::int32_t depth = 0;  // A list has each frame before its children, so this gives the tree.
  std::int32_t subtraces = 0;
  std::string_view from;
  std::string_view to;
  std::string_view input;  // Of a reward: its kind, such as "uncle".
  std::string_view output;
  std::string_view error;
  std::optional<Uint256> value;
  std::optional<std::int64_t> gas;
  std::optional<std::int64_t> gas_used;

  // It runs another's code as its caller, and so moves nothing.
  bool borrows_code() const { return type == Type::kDelegateCall || type == Type::kCallCode; }
};

// A block's traces as one node gave them, in either shape.
struct TraceList {
  struct Transaction {
    std::string_view hash;  // Old nodes name none.
    std::vector<Frame> frames;
  };

  std::vector<Transaction> transactions;
  std::vector<Frame> rewards;
  std::string_view block_hash;  // Only trace_block names it.
  std::string_view failure;     // What the node said in place of some transaction's frames.
};

// Gives the trace address of each frame of one transaction in turn.
class TracePath {
 public:
  // The child indexes from the top, joined by commas.
  const std::string& next(const Frame& frame) {
    const auto depth = static_cast<std::size_t>(frame.depth);
    if (depth == 0) {
      levels_.clear();
      text_.clear();
      return text_;
    }
    if (depth > levels_.size()) {
      levels_.push_back({text_.size(), 0});
    } else {
      levels_.resize(depth);
      ++levels_.back().index;
    }
    text_.resize(levels_.back().start);
    if (depth > 1) text_ += ',';
    const int index = levels_.back().index;
    return index < 10 ? text_ += static_cast<char>('0' + index) : text_ += std::to_string(index);
  }

 private:
  struct Level {
    std::size_t start;
    int index;
  };

  std::vector<Level> levels_;
  std::string text_;
};

}  // namespace penstock::evm
