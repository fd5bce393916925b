#include "evm/traces/normal_form.h"

#include <algorithm>

#include <fmt/format.h>
#include <re2/re2.h>

#include "base/text/lanes.h"

namespace penstock::evm {
namespace {

constexpr std::string_view kReverted = "Reverted";
constexpr std::string_view kNoBytes = "0x";

// In parity's words.
std::string_view usual_wording(std::string_view error) {
  struct Wording {
    std::string_view usual;
    RE2 pattern;
  };
  // NOLINTNEXTLINE(modernize-avoid-c-arrays): RE2 cannot be moved into a container.
  static const Wording wordings[] = {
      {kReverted, RE2("(?i)revert")},
      {"Out of gas", RE2("(?i)out ?of ?gas|oog|gas uint64 overflow|max code size|size ?limit")},
      {"Bad jump destination", RE2("(?i)(invalid|bad) ?jump")},
      {"Bad instruction", RE2("(?i)bad ?instruction|opcode|not ?activated")},
      {"Stack underflow", RE2("(?i)stack ?underflow")},
      {"Out of stack", RE2("(?i)stack ?(limit|overflow)|out of stack")},
      {"Built-in failed", RE2("(?i)precompile|built-in")},
      {"Out of bounds", RE2("(?i)out ?of ?(bounds|offset)")},
      {"Mutable call in static context", RE2("(?i)write protection|static")},
      {"Insufficient balance for transfer", RE2("(?i)insufficient balance|out ?of ?funds")},
  };
  for (const Wording& wording : wordings) {
    if (RE2::PartialMatch(error, wording.pattern)) return wording.usual;
  }
  return error;
}

// From 0x1 to 0x1ff. That holds the precompiles of Ethereum and of most other chains.
bool is_precompile(std::string_view address) {
  constexpr std::size_t kZeros = kAddressChars - 3;
  return lanes::equal(address.substr(0, kZeros), kZeroAddress.substr(0, kZeros)) &&
         address[kZeros] <= '1' && address != kZeroAddress;
}

void normalise(Frame& frame, const Frame* parent) {
  using enum Frame::Type;
  if (!frame.error.empty()) frame.error = usual_wording(frame.error);
  frame.is_undone = !frame.error.empty() || (parent != nullptr && parent->is_undone);
  frame.subtraces = 0;
  if (frame.type == kSelfDestruct) {
    frame.input = frame.output = {};
    frame.gas = frame.gas_used = std::nullopt;
    return;
  }
  if (frame.type == kDelegateCall && parent != nullptr) frame.value = parent->value;
  if (frame.type == kStaticCall || !frame.value) frame.value = Uint256{};
  if (frame.input.empty()) frame.input = kNoBytes;
  if (frame.error.empty()) {
    if (frame.output.empty()) frame.output = kNoBytes;
    return;
  }
  if (frame.type == kCreate) frame.to = {};
  // trace_block has no result for any other failure.
  if (frame.error != kReverted || frame.output == kNoBytes) frame.output = {};
  if (frame.error != kReverted && parent != nullptr) frame.gas_used.reset();
}

// trace_block leaves out calls of precompiles, which renumbers the later ones.
// `above` is room for the places of a frame's ancestors.
void normalise(std::vector<Frame>& frames, std::vector<std::size_t>& above) {
  std::size_t kept = 0;
  for (std::size_t i = 0; i < frames.size(); ++i) {
    Frame& frame = frames[i];
    above.resize(frame.depth);
    Frame* const parent = above.empty() ? nullptr : &frames[above.back()];
    normalise(frame, parent);
    const bool is_leaf = i + 1 == frames.size() || frames[i + 1].depth <= frame.depth;
    const bool is_call = frame.type < Frame::Type::kCreate;
    if (parent != nullptr && is_leaf && is_call &&
        (frame.borrows_code() || frame.value == Uint256{}) && is_precompile(frame.to))
      continue;
    if (parent != nullptr) ++parent->subtraces;
    above.push_back(kept);
    if (kept != i) frames[kept] = frame;
    ++kept;
  }
  frames.resize(kept);
}

bool is_trace_of(const TraceList::Transaction& traced, const Transaction& transaction) {
  if (!traced.hash.empty()) return traced.hash == transaction.hash;
  const Frame& top = traced.frames.front();
  return top.from == transaction.from && (transaction.to.empty() || top.to == transaction.to) &&
         top.value.value_or(Uint256{}) == transaction.value;
}

bool lacks_intrinsic_gas(const Transaction& transaction) {
  if (transaction.frames.empty() || transaction.is_system()) return false;
  const Frame& top = transaction.frames.front();
  return top.gas != transaction.gas || !top.gas_used;
}

}  // namespace

std::expected<void, std::string> add_traces(TraceList list, FullBlock& block) {
  if (!list.block_hash.empty() && list.block_hash != block.header.hash)
    return std::unexpected("they are another block's");
  auto traced = list.transactions.begin();
  std::vector<std::size_t> above;
  for (Transaction& transaction : block.transactions) {
    transaction.frames.clear();
    if (traced != list.transactions.end() && is_trace_of(*traced, transaction)) {
      transaction.frames = std::move(traced++->frames);
      normalise(transaction.frames, above);
    } else if (!transaction.is_system()) {
      return std::unexpected(fmt::format("they lack the transaction {}", transaction.hash));
    }
  }
  const auto is_by_system = [](const auto& one) { return one.frames.front().from == kZeroAddress; };
  if (!std::all_of(traced, list.transactions.end(), is_by_system))
    return std::unexpected("they have a transaction that the block has not");

  block.rewards.clear();
  for (const Frame& reward : list.rewards) {
    // Some nodes add these, and the block itself lists its withdrawals.
    if (reward.input == "withdrawal" || reward.value.value_or(Uint256{}).is_zero()) continue;
    block.rewards.push_back({std::string(reward.input), std::string(reward.to), *reward.value});
  }
  std::ranges::sort(block.rewards);
  return {};
}

bool lacks_intrinsic_gas(const FullBlock& block) {
  return std::ranges::any_of(block.transactions,
                             [](const Transaction& one) { return lacks_intrinsic_gas(one); });
}

void count_all_gas(FullBlock& block) {
  for (Transaction& transaction : block.transactions) {
    if (!lacks_intrinsic_gas(transaction) || !transaction.outcome) continue;
    transaction.frames.front().gas = transaction.gas;
    transaction.frames.front().gas_used = transaction.outcome->gas_used;
  }
}

}  // namespace penstock::evm
