#include "evm/traces/phantoms.h"

#include <algorithm>
#include <array>
#include <map>
#include <ranges>
#include <set>
#include <tuple>

#include <fmt/format.h>

#include "evm/traces/movements.h"

namespace penstock::evm {
namespace {

using Suspects = std::map<std::string_view, std::set<Frame*>>;  // By contract.

void keep_coins(Frame& frame, std::string_view contract) {
  frame.from = frame.to = contract;
  frame.value = Uint256{};
}

void add_suspects(std::vector<Frame>& frames, Suspects& suspects) {
  std::vector<std::string_view> running_as;  // By depth.
  std::set<std::tuple<std::string_view, std::string_view, Uint256>> transfers;
  for (Frame& frame : frames) {
    running_as.resize(frame.depth);
    const std::string_view contract = running_as.empty() ? frame.from : running_as.back();
    running_as.push_back(frame.borrows_code() ? frame.from : frame.to);
    const Uint256 value = frame.value.value_or(Uint256{});
    const bool moves = !frame.is_undone && !frame.borrows_code() && !value.is_zero();
    const bool repeats = moves && !transfers.emplace(frame.from, frame.to, value).second;
    if (frame.type != Frame::Type::kSelfDestruct || contract.empty()) continue;
    if (frame.from == contract) {
      if (repeats && frame.to != contract) suspects[contract].insert(&frame);
    } else if (moves && !repeats) {
      frame.from = contract;
    } else {
      keep_coins(frame, contract);
    }
  }
}

// Before the block, and after it.
Result<std::array<Uint256, 2>> balances_around(RpcClient& node, std::string_view account,
                                               const BlockHeader& block) {
  const auto balance_at = [&](const std::string& hash) {
    return Call{"eth_getBalance", fmt::format(R"(["{}",{{"blockHash":"{}"}}])", account, hash)};
  };
  const Reply reply = TRY(node.call({balance_at(block.parent_hash), balance_at(block.hash)},
                                    kMaxReplyBytes, Results::kRaw));
  std::array<Uint256, 2> balances;
  for (auto&& [answer, balance] : std::views::zip(reply.answers, balances)) {
    const auto* raw = std::get_if<RawResult>(&answer);
    const auto number = raw != nullptr && raw->json.starts_with(R"("0x)")
                            ? Uint256::from_hex(raw->json.substr(3, raw->json.size() - 4))
                            : std::nullopt;
    if (!number)
      return node.error_for(answer,
                            fmt::format("the balance of {} in block {}", account, block.number));
    balance = *number;
  }
  return balances;
}

bool is_among(const Suspects& suspects, Frame& frame) {
  const auto own = suspects.find(frame.from);
  return own != suspects.end() && own->second.contains(&frame);
}

// One that no other suspect pays, since its balance depends on that. In a cycle such payments count
// for nothing, which credits no one too much.
Suspects::iterator next_to_settle(Suspects& suspects) {
  std::set<std::string_view> paid;
  for (const Frame* frame : suspects | std::views::values | std::views::join)
    paid.insert(frame->to);
  const auto next =
      std::ranges::find_if(suspects, [&](auto& one) { return !paid.contains(one.first); });
  return next == suspects.end() ? suspects.begin() : next;
}

// A real self-destruct pays out exactly the contract's balance. This follows each course that the
// balance can have taken, and returns the real suspects of the one that ends right.
std::set<Frame*> real_among(const Suspects& open, std::string_view contract, FullBlock& block,
                            const std::array<Uint256, 2>& balances) {
  const std::set<Frame*>& suspects = open.at(contract);
  std::map<Uint256, std::set<Frame*>> courses{{balances[0], {}}};  // By balance, less `change`.
  Uint256 change;
  Uint256 claimed;
  for (Transaction& transaction : block.transactions) {
    for (Frame& frame : transaction.frames) {
      if (frame.is_undone || frame.borrows_code() || !frame.value) continue;
      if (!suspects.contains(&frame)) {
        if (frame.to == contract && !is_among(open, frame)) change = change + *frame.value;
        if (frame.from == contract) change = change - *frame.value;
        continue;
      }
      claimed = claimed + *frame.value;
      const auto fitting = courses.find(*frame.value - change);
      if (fitting == courses.end()) continue;
      std::set<Frame*> real = fitting->second;
      real.insert(&frame);
      courses.try_emplace(change.negated(), std::move(real));
    }
  }
  for (const Payout& withdrawal : block.withdrawals) {
    if (withdrawal.recipient == contract) change = change + withdrawal.amount;
  }
  if (const auto right = courses.find(balances[1] - change); right != courses.end())
    return right->second;
  // The account has paid fees, say. No more is credited than has left it.
  const Uint256 kept = balances[1] + claimed - balances[0] - change;
  return kept.is_zero() || kept.sign_bit() ? suspects : std::set<Frame*>();
}

}  // namespace

Result<> correct_phantoms(RpcClient& node, FullBlock& block) {
  if (!block.is_after_cancun) return {};
  Suspects suspects;
  for (Transaction& transaction : block.transactions) add_suspects(transaction.frames, suspects);
  while (!suspects.empty()) {
    const auto next = next_to_settle(suspects);
    const auto& [contract, frames] = *next;
    const auto real =
        real_among(suspects, contract, block, TRY(balances_around(node, contract, block.header)));
    for (Frame* frame : frames) {
      if (!real.contains(frame)) keep_coins(*frame, contract);
    }
    suspects.erase(next);
  }
  return {};
}

}  // namespace penstock::evm
