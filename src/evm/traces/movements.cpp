#include "evm/traces/movements.h"

#include <algorithm>
#include <map>
#include <set>

#include <fmt/format.h>

namespace penstock::evm {
namespace {

using enum Movement::Kind;

// The OP Stack's.
constexpr std::string_view kBaseFeeVault = "0x4200000000000000000000000000000000000019";
constexpr std::string_view kL1FeeVault = "0x420000000000000000000000000000000000001a";
constexpr std::string_view kOperatorFeeVault = "0x420000000000000000000000000000000000001b";

// An index is the transaction's place times the first, plus a slot: 0 for its mint, then its
// frames from 1, then what it burns, then its fees.
constexpr std::int64_t kSlots = 1'000'000'000;
constexpr std::int64_t kFirstBurnSlot = 400'000'000;
constexpr std::int64_t kFirstFeeSlot = 900'000'000;
constexpr std::int64_t kPlaceOfRewards = 1'000'000'000;
constexpr std::int64_t kPlaceOfWithdrawals = kPlaceOfRewards + 1;

class Bookkeeper {
 public:
  Bookkeeper(const FullBlock& block, Kinds kinds, const Accounting& accounting,
             std::vector<Movement>& movements)
      : block_(block), kinds_(kinds), accounting_(accounting), movements_(movements) {}

  Result<> add_transaction(const Transaction& transaction, std::int64_t place) {
    transaction_ = &transaction;
    place_ = place;
    add(kMint, 0, {}, transaction.from, transaction.mint);
    const bool has_succeeded =
        transaction.frames.empty()
            ? transaction.outcome && transaction.outcome->has_succeeded == true
            : !transaction.frames.front().is_undone;
    if (has_succeeded && !transaction.to.empty()) {
      Movement* added = add(kTransaction, 1, transaction.from, transaction.to, transaction.value);
      if (added != nullptr) added->trace_address = "";
    }
    if (kinds_.has_any_of(kTracedKinds)) TRY(add_frames());
    if (transaction.outcome && transaction.type != Transaction::kDepositType)
      add_fees(*transaction.outcome);
    return {};
  }

  void add_payouts(Movement::Kind kind, std::int64_t place, const std::vector<Payout>& payouts) {
    transaction_ = nullptr;
    place_ = place;
    for (std::int64_t i = 0; i < std::ssize(payouts); ++i) {
      Movement* added = add(kind, i, {}, payouts[i].recipient, payouts[i].amount);
      if (added != nullptr) added->name = std::to_string(i);
    }
  }

 private:
  // An account that ends with the transaction, and takes along what it has been sent since.
  struct Destroyed {
    std::int64_t frame = 0;
    std::string trace_address;
    Uint256 balance;
  };

  // Null if it is not wanted, or moves nothing.
  Movement* add(Movement::Kind kind, std::int64_t slot, std::string_view sender,
                std::string_view recipient, const Uint256& amount) {
    if (!kinds_.has(kind) || amount.is_zero()) return nullptr;
    return &movements_.emplace_back(Movement{.kind = kind,
                                             .block = &block_,
                                             .transaction = transaction_,
                                             .index = (place_ * kSlots) + slot,
                                             .sender = sender,
                                             .recipient = recipient,
                                             .amount = amount});
  }

  static void place_at(Movement* movement, const std::string& trace_address,
                       std::string_view suffix = {}) {
    if (movement == nullptr) return;
    movement->trace_address = trace_address;
    movement->name = trace_address + std::string(suffix);
    std::ranges::replace(movement->name, ',', '_');
  }

  Result<> add_frames() {
    std::set<std::string_view> created;
    std::map<std::string_view, Destroyed> destroyed;
    TracePath path;
    std::int64_t number = 0;
    for (const Frame& frame : transaction_->frames) {
      const std::string& trace_address = path.next(frame);
      ++number;
      const auto kind = kind_of(frame);
      if (!kind) continue;
      if (frame.value != Uint256{} && (!frame.value || frame.from.empty() || frame.to.empty())) {
        return fail(fmt::format("the traces of {} do not say where the coins of the frame at [{}] "
                                "went",
                                transaction_->hash, trace_address),
                    "use a newer node, or one that has trace_block");
      }
      std::string_view recipient = frame.to;
      if (kind == kCreate) created.insert(recipient);
      const bool destroys =
          kind == kSelfDestruct && (!block_.is_after_cancun || created.contains(frame.from));
      if (kind == kSelfDestruct && frame.from == recipient) {
        if (!destroys) continue;
        recipient = {};
      }
      place_at(add(*kind, number, frame.from, recipient, *frame.value), trace_address);
      if (const auto gone = destroyed.find(frame.from); gone != destroyed.end())
        gone->second.balance = gone->second.balance - *frame.value;
      if (const auto gone = destroyed.find(recipient); gone != destroyed.end())
        gone->second.balance = gone->second.balance + *frame.value;
      if (destroys) destroyed[frame.from] = {number, trace_address, {}};
    }
    const std::size_t first_burn = movements_.size();
    for (const auto& [account, end] : destroyed) {
      place_at(add(kSelfDestruct, kFirstBurnSlot + end.frame, account, {}, end.balance),
               end.trace_address, "_burn");
    }
    std::ranges::sort(std::span(movements_).subspan(first_burn), {}, &Movement::index);
    return {};
  }

  static std::optional<Movement::Kind> kind_of(const Frame& frame) {
    if (frame.is_undone) return std::nullopt;
    if (frame.type == Frame::Type::kCreate) return kCreate;
    if (frame.type == Frame::Type::kSelfDestruct) return kSelfDestruct;
    if (frame.type == Frame::Type::kCall && frame.depth > 0) return kInternal;
    return std::nullopt;
  }

  void add_fees(const Outcome& outcome) {
    std::int64_t slot = kFirstFeeSlot;
    const auto pay = [&](const char* name, std::string_view recipient, const Uint256& amount) {
      Movement* added = add(kFee, slot++, transaction_->from, recipient, amount);
      if (added != nullptr) added->name = name;
    };
    const auto for_all_gas = [&](Uint256 price) {
      price.multiply_add(static_cast<std::uint64_t>(outcome.gas_used), 0);
      return price;
    };
    const Uint256 gas_fee = for_all_gas(outcome.gas_price);
    const Uint256 l1_fee = outcome.l1_fee.value_or(Uint256{});
    if (block_.header.number < accounting_.known_from)
      return pay("total", {}, gas_fee + outcome.blob_fee + l1_fee + outcome.operator_fee);
    const Uint256 base_fee = for_all_gas(std::min(outcome.gas_price, block_.base_fee));
    pay("tip", block_.miner, gas_fee - base_fee);
    pay("base", accounting_.is_op_stack() || outcome.l1_fee ? kBaseFeeVault : "", base_fee);
    pay("blob", {}, outcome.blob_fee);
    pay("l1", kL1FeeVault, l1_fee);
    pay("operator", kOperatorFeeVault, outcome.operator_fee);
  }

  const FullBlock& block_;
  Kinds kinds_;
  const Accounting& accounting_;
  std::vector<Movement>& movements_;
  const Transaction* transaction_ = nullptr;
  std::int64_t place_ = 0;
};

}  // namespace

bool collects_fees(const FullBlock& block, std::string_view account) {
  return account == block.miner || account == kBaseFeeVault || account == kL1FeeVault ||
         account == kOperatorFeeVault;
}

Result<> add_movements(const FullBlock& block, Kinds kinds, const Accounting& accounting,
                       std::vector<Movement>& movements) {
  const std::int64_t number = block.header.number;
  Bookkeeper books(block, kinds, accounting, movements);
  for (std::int64_t place = 0; place < std::ssize(block.transactions); ++place)
    TRY(books.add_transaction(block.transactions[place], place));
  if (accounting.pays_miners(number) || accounting.may_have_other_rewards())
    books.add_payouts(kReward, kPlaceOfRewards, block.rewards);
  if (number >= accounting.withdrawals_from)
    books.add_payouts(kWithdrawal, kPlaceOfWithdrawals, block.withdrawals);
  return {};
}

}  // namespace penstock::evm
