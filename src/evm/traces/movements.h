#pragma once

#include <array>
#include <cstdint>
#include <initializer_list>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "base/error.h"
#include "evm/traces/accounting.h"
#include "evm/traces/full_block.h"

namespace penstock::evm {

// One movement of the native coin.
struct Movement {
  enum class Kind : std::uint8_t {
    kTransaction,
    kInternal,
    kCreate,
    kSelfDestruct,
    kFee,
    kWithdrawal,
    kReward,
    kMint,
  };
  static constexpr auto kKindNames = std::to_array<std::string_view>(
      {"transaction", "internal", "create", "selfdestruct", "fee", "withdrawal", "reward", "mint"});

  Kind kind = Kind::kTransaction;
  const FullBlock* block = nullptr;
  const Transaction* transaction = nullptr;
  // Its order in the block, and its name among those of its kind in its transaction or block.
  // Neither depends on which other kinds were asked for.
  std::int64_t index = 0;
  std::string name;
  std::optional<std::string> trace_address;
  std::string_view sender;  // Empty if there is none.
  std::string_view recipient;
  Uint256 amount;
};

class Kinds {
 public:
  constexpr Kinds(std::initializer_list<Movement::Kind> kinds = {}) {
    for (const Movement::Kind kind : kinds) bits_ |= 1U << std::to_underlying(kind);
  }
  static constexpr Kinds all() { return Kinds((1U << Movement::kKindNames.size()) - 1); }

  constexpr bool empty() const { return bits_ == 0; }
  constexpr bool has(Movement::Kind kind) const { return has_any_of({kind}); }
  constexpr bool has_any_of(Kinds others) const { return (bits_ & others.bits_) != 0; }
  constexpr Kinds operator|(Kinds others) const { return Kinds(bits_ | others.bits_); }
  constexpr Kinds operator-(Kinds others) const { return Kinds(bits_ & ~others.bits_); }

 private:
  constexpr explicit Kinds(unsigned bits) : bits_(bits) {}

  unsigned bits_ = 0;
};

// Those that only traces show, and those that a header does.
inline constexpr Kinds kTracedKinds{Movement::Kind::kInternal, Movement::Kind::kCreate,
                                    Movement::Kind::kSelfDestruct};
inline constexpr Kinds kHeaderKinds{Movement::Kind::kWithdrawal, Movement::Kind::kReward};

// Whether the account may get a part of the block's fees.
bool collects_fees(const FullBlock& block, std::string_view account);

// Appends the block's movements of these kinds, in order. The block must have what they need:
// frames for the traced kinds, outcomes for fees, and either for transactions.
Result<> add_movements(const FullBlock& block, Kinds kinds, const Accounting& accounting,
                       std::vector<Movement>& movements);

}  // namespace penstock::evm
