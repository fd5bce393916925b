#include "evm/traces/trace_json.h"

#include <algorithm>
#include <span>
#include <utility>

namespace penstock::evm {
namespace {

// The EVM stops at 1,024, and a tracer may list the call that fails there.
constexpr std::int32_t kMaxCallDepth = 1100;
constexpr Frame kBlankFrame;  // Copying it is quicker than clearing a frame.

bool is_null(json::value value) { return value.type() == json::json_type::null; }

std::string_view read_text(json::value value, std::string_view field) {
  const std::string_view token = token_of(value);
  if (!token.starts_with('"')) malformed(field);
  return unquoted(token);
}

Uint256 read_wide(json::value value, std::string_view field) {
  const std::string_view text = unquoted(token_of(value));
  if (text == "0x") return {};
  const auto number =
      text.starts_with("0x") ? Uint256::from_hex(text.substr(2)) : Uint256::from_decimal(text);
  if (!number) malformed(field);
  return *number;
}

// Of up to 15 digits, with no branch on how many there are; -1 for any other text. The body's
// padding covers the load.
std::int64_t short_quantity(std::string_view text) {
  constexpr lanes::Signed kPlaces{0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15};
  const std::size_t count = text.size() - 2;
  if (count - 1 >= lanes::kWidth - 1 || !text.starts_with("0x")) return -1;
  const auto is_digit = std::bit_cast<lanes::Characters>(kPlaces < static_cast<std::int8_t>(count));
  const lanes::Characters digits = (lanes::load(text.data() + 2) & is_digit) | ('0' & ~is_digit);
  if (!lanes::all(lanes::is_hex(digits))) return -1;
  return static_cast<std::int64_t>(std::byteswap(lanes::decode_hex(digits)) >>
                                   (4 * (lanes::kWidth - count)));
}

// Left empty above 63 bits, as system calls may have. Returning an optional would stall the store.
void read_gas(json::value value, std::optional<std::int64_t>& gas) {
  if (const std::int64_t usual = short_quantity(unquoted(token_of(value))); usual >= 0) {
    gas = usual;
  } else if (const Uint256 wide = read_wide(value, "gas");
             wide <= Uint256{.limbs = {std::numeric_limits<std::int64_t>::max()}}) {
    gas = static_cast<std::int64_t>(wide.limbs[0]);
  }
}

// A failed creation has no address, which nodes write in several ways.
std::string_view read_party(json::value value, const HexReader& hex, std::string_view field) {
  const std::string_view text = unquoted(token_of(value));
  return text.empty() || text == "0x" ? std::string_view() : hex.read_address(value, field);
}

Frame::Type read_type(json::value value) {
  using enum Frame::Type;
  // Arbitrum's own transfers are the last two.
  static constexpr auto kTypes = std::to_array<std::pair<std::string_view, Frame::Type>>({
      {"call", kCall},
      {"staticcall", kStaticCall},
      {"delegatecall", kDelegateCall},
      {"callcode", kCallCode},
      {"create", kCreate},
      {"create2", kCreate},
      {"selfdestruct", kSelfDestruct},
      {"suicide", kSelfDestruct},
      {"reward", kReward},
      {"invalid", kCall},
      {"stop", kCall},
  });
  const std::string_view text = read_text(value, "type");
  if (text == "CALL" || text == "call") return kCall;
  for (const auto& [name, type] : kTypes) {
    if (name.size() == text.size() && equals_ignoring_case(name, text)) return type;
  }
  malformed("type");
}

// The members that mean the same in both shapes, and in parity's `action` and `result`.
void read_common(std::string_view key, json::value value, const HexReader& hex, Frame& frame) {
  if (key == "from") {
    frame.from = read_party(value, hex, "from");
  } else if (key == "to") {
    frame.to = read_party(value, hex, "to");
  } else if (key == "gas") {
    read_gas(value, frame.gas);
  } else if (key == "gasUsed") {
    read_gas(value, frame.gas_used);
  } else if (key == "input" || key == "init") {
    frame.input = hex.read_hex(value, kAnyLength, "input");
  } else if (key == "output" || key == "code") {
    frame.output = hex.read_hex(value, kAnyLength, "output");
  } else if (key == "value" || key == "balance") {
    if (token_of(value) == R"("0x0")") {
      frame.value.emplace();
    } else {
      frame.value = read_wide(value, "value");
    }
  } else if (key == "error") {
    frame.error = read_text(value, "error");
  }
}

// Appends a transaction's frames. It keeps its own stack, as they may be a thousand deep.
[[gnu::flatten]] void read_nested_frames(json::object top, const HexReader& hex,
                                         std::vector<Frame>& frames) {
  struct Parent {
    std::size_t frame;
    json::object_iterator member;  // At `calls`.
    json::array_iterator child;
  };
  std::vector<Parent> parents;
  std::size_t own = 0;
  json::object_iterator member;
  const auto enter = [&](json::object object) {
    if (parents.size() > kMaxCallDepth) malformed("calls");
    own = frames.size();
    frames.emplace_back(kBlankFrame).depth = static_cast<std::int32_t>(parents.size());
    frames[own].type = Frame::Type::kReward;  // Until it says, as no such frame can be one.
    member = object.begin();
  };
  for (enter(top);;) {
    if (member != json::object_iterator()) {
      json::field field = *member;
      const std::string_view key = field.escaped_key();
      json::value value = field.value();
      if (key != "calls" || is_null(value)) {
        if (key == "type") {
          frames[own].type = read_type(value);
        } else if (!is_null(value)) {
          read_common(key, value, hex, frames[own]);
        }
        ++member;
        continue;
      }
      parents.push_back({own, member, value.get_array().value().begin()});
    } else {
      if (frames[own].type == Frame::Type::kReward) malformed("type");
      if (parents.empty()) return;
      ++parents.back().child;
    }
    if (Parent& parent = parents.back(); parent.child != json::array_iterator()) {
      enter((*parent.child).get_object());
    } else {
      own = parent.frame;
      member = ++parent.member;
      parents.pop_back();
    }
  }
}

// One entry of trace_block.
struct FlatTrace {
  Frame frame;
  std::int64_t position = -1;
  std::string_view transaction_hash;
  std::size_t path_start = 0;  // Among the steps of all paths.
};

class FlatReader {
 public:
  explicit FlatReader(const HexReader& hex) : hex_(hex) {}

  TraceList read(json::array entries) && {
    for (json::object entry : entries) read_entry(entry);
    const auto precedes = [&](const FlatTrace& left, const FlatTrace& right) {
      return left.position != right.position
                 ? left.position < right.position
                 : std::ranges::lexicographical_compare(path_of(left), path_of(right));
    };
    if (!std::ranges::is_sorted(traces_, precedes)) std::ranges::sort(traces_, precedes);
    for (std::size_t next = 0; next < traces_.size();) {
      list_.transactions.push_back({traces_[next].transaction_hash});
      std::vector<std::int32_t> path;
      next = take_tree(next, path);
    }
    return std::move(list_);
  }

 private:
  std::span<const std::int32_t> path_of(const FlatTrace& trace) const {
    return std::span(steps_).subspan(trace.path_start, trace.frame.depth);
  }

  // The frame at `at` must have this path, and be followed by as many children as it claims.
  std::size_t take_tree(std::size_t at, std::vector<std::int32_t>& path) {
    auto& [hash, frames] = list_.transactions.back();
    if (at == traces_.size() || traces_[at].transaction_hash != hash ||
        !std::ranges::equal(path_of(traces_[at]), path)) {
      throw std::invalid_argument("a transaction lacks some of its frames");
    }
    const std::int32_t children = frames.emplace_back(traces_[at++].frame).subtraces;
    for (path.push_back(0); path.back() < children; ++path.back()) at = take_tree(at, path);
    path.pop_back();
    return at;
  }

  static std::int32_t read_count(json::value value, std::string_view field) {
    const std::int64_t count = read_quantity(value, field);
    if (count > std::numeric_limits<std::int32_t>::max()) malformed(field);
    return static_cast<std::int32_t>(count);
  }

  [[gnu::flatten]] void read_entry(json::object entry) {
    FlatTrace trace{kBlankFrame, -1, {}, steps_.size()};
    Frame& frame = trace.frame;
    std::optional<Frame::Type> type;
    for (json::field field : entry) {
      const std::string_view key = field.escaped_key();
      json::value value = field.value();
      if (is_null(value)) continue;
      if (key == "action" || key == "result") {
        read_part(value.get_object(), key == "action", frame);
      } else if (key == "type") {
        type = read_type(value);
      } else if (key == "subtraces") {
        frame.subtraces = read_count(value, "subtraces");
      } else if (key == "traceAddress") {
        for (json::value step : value.get_array()) steps_.push_back(read_count(step, key));
      } else if (key == "transactionHash") {
        trace.transaction_hash = hex_.read_hex(value, kWordChars, key);
      } else if (key == "transactionPosition") {
        trace.position = read_quantity(value, key);
      } else if (key == "blockHash") {
        note_block(value);
      } else if (key == "error") {
        frame.error = read_text(value, key);
      }
    }
    if (!type) malformed("type");
    if (list_.block_hash.empty()) malformed("blockHash");
    if (steps_.size() - trace.path_start > kMaxCallDepth) malformed("traceAddress");
    frame.depth = static_cast<std::int32_t>(steps_.size() - trace.path_start);
    if (type != Frame::Type::kCall) frame.type = *type;
    if (type == Frame::Type::kReward) return list_.rewards.push_back(frame);
    if (trace.position < 0 || trace.transaction_hash.empty()) malformed("transactionHash");
    traces_.push_back(trace);
  }

  void read_part(json::object part, bool is_action, Frame& frame) const {
    for (json::field field : part) {
      const std::string_view key = field.escaped_key();
      json::value value = field.value();
      if (is_null(value)) continue;
      if (key == "callType") {
        frame.type = read_type(value);
      } else if (key == "address") {
        (is_action ? frame.from : frame.to) = read_party(value, hex_, key);
      } else if (key == "refundAddress" || key == "author") {
        frame.to = read_party(value, hex_, key);
      } else if (key == "rewardType") {
        frame.input = read_text(value, key);
      } else {
        read_common(key, value, hex_, frame);
      }
    }
  }

  void note_block(json::value value) {
    if (unquoted(token_of(value)) == list_.block_hash) return;
    const std::string_view hash = hex_.read_hex(value, kWordChars, "blockHash");
    if (!list_.block_hash.empty() && hash != list_.block_hash) malformed("blockHash");
    list_.block_hash = hash;
  }

  const HexReader& hex_;
  TraceList list_;
  std::vector<FlatTrace> traces_;
  std::vector<std::int32_t> steps_;
};

}  // namespace

TraceList read_call_frames(json::array entries, const HexReader& hex) {
  TraceList list;
  std::vector<Frame> growing;
  for (json::object entry : entries) {
    auto& [hash, frames] = list.transactions.emplace_back();
    for (json::field field : entry) {
      const std::string_view key = field.escaped_key();
      json::value value = field.value();
      if (is_null(value)) continue;
      if (key == "txHash") {
        hash = hex.read_hex(value, kWordChars, key);
      } else if (key == "result" && frames.empty()) {
        growing.clear();
        read_nested_frames(value.get_object(), hex, growing);
        frames = growing;
      } else if (key == "error") {
        list.failure = unquoted(trim(value.raw_json().value()));
      }
    }
    if (frames.empty() && list.failure.empty()) malformed("result");
  }
  return list;
}

TraceList read_flat_traces(json::array entries, const HexReader& hex) {
  return FlatReader(hex).read(entries);
}

}  // namespace penstock::evm
