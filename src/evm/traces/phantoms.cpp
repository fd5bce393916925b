#include "evm/traces/phantoms.h"

#include <algorithm>
#include <map>

#include <fmt/format.h>

#include "evm/traces/movements.h"

namespace penstock::evm {
namespace {

using Suspects = std::map<std::string_view, std::vector<Frame*>>;  // By contract.

void keep_coins(Frame& frame, std::string_view contract) {
  frame.from = frame.to = contract;
  frame.value = Uint256{};
}

void add_suspects(std::vector<Frame>& frames, Suspects& suspects) {
  std::vector<std::string_view> running_as;  // By depth.
  const Frame* last_transfer = nullptr;
  for (Frame& frame : frames) {
    running_as.resize(frame.depth);
    const std::string_view contract = running_as.empty() ? frame.from : running_as.back();
    running_as.push_back(frame.borrows_code() ? frame.from : frame.to);
    if (frame.is_undone || frame.borrows_code() || frame.value.value_or(Uint256{}).is_zero() ||
        frame.from == frame.to) {
      continue;
    }
    if (frame.type != Frame::Type::kSelfDestruct || last_transfer == nullptr ||
        frame.from != last_transfer->from || frame.to != last_transfer->to ||
        frame.value != last_transfer->value) {
      last_transfer = &frame;
    } else if (frame.from == contract) {
      suspects[contract].push_back(&frame);
    } else {
      keep_coins(frame, contract);
    }
  }
}

// In two's complement.
Result<Uint256> change_of_balance(RpcClient& node, std::string_view account,
                                  const BlockHeader& block) {
  const auto balance_at = [&](const std::string& hash) {
    return Call{"eth_getBalance", fmt::format(R"(["{}",{{"blockHash":"{}"}}])", account, hash)};
  };
  const Reply reply = TRY(node.call({balance_at(block.parent_hash), balance_at(block.hash)},
                                    kMaxReplyBytes, Results::kRaw));
  Uint256 change;
  for (const Answer& answer : reply.answers) {
    const auto* raw = std::get_if<RawResult>(&answer);
    const auto balance = raw != nullptr && raw->json.starts_with(R"("0x)")
                             ? Uint256::from_hex(raw->json.substr(3, raw->json.size() - 4))
                             : std::nullopt;
    if (!balance)
      return node.error_for(answer,
                            fmt::format("the balance of {} in block {}", account, block.number));
    change = *balance - change;
  }
  return change;
}

}  // namespace

Result<> correct_phantoms(RpcClient& node, const Accounting& accounting, FullBlock& block) {
  if (!block.is_after_cancun) return {};
  Suspects suspects;
  for (Transaction& transaction : block.transactions) add_suspects(transaction.frames, suspects);
  if (suspects.empty()) return {};
  std::vector<Movement> movements;
  TRY(add_movements(block, Kinds::all() - Kinds{Movement::Kind::kFee}, accounting, movements));
  for (auto& [contract, frames] : suspects) {
    // What the contract has kept although the frames say that it has paid it out.
    Uint256 kept = TRY(change_of_balance(node, contract, block.header));
    for (const Movement& movement : movements) {
      if (movement.sender == contract) kept = kept + movement.amount;
      if (movement.recipient == contract) kept = kept - movement.amount;
    }
    std::ranges::stable_sort(frames, std::greater(), &Frame::value);
    for (Frame* frame : frames) {
      if (kept.is_zero() || kept.sign_bit()) break;
      kept = kept - *frame->value;
      keep_coins(*frame, contract);
    }
  }
  return {};
}

}  // namespace penstock::evm
