#include "devnet/traffic.h"

#include <array>
#include <cstddef>
#include <iterator>
#include <span>

#include "base/text/text.h"
#include "devnet/random.h"
#include "evm/keccak.h"

namespace penstock::devnet {
namespace {

// Each contract's address is one hex digit, repeated.
constexpr std::int64_t kFirstToken = 0x1;
constexpr std::int64_t kApprovedTokens = 8;
constexpr std::int64_t kPool = 0x9;
constexpr std::int64_t kFirstSafeFactory = 0xa;
constexpr std::int64_t kSafeFactories = 4;
constexpr std::int64_t kSingleton = 0xe;

// The proportions are about those of the open indexer benchmark's ranges of Ethereum.
constexpr double kWalletsPerEvent = 0.38;
constexpr std::int64_t kActiveWallets = 64;
constexpr std::int64_t kRevocationPercent = 18;
constexpr std::int64_t kBlocksOfPause = 600;
constexpr std::int64_t kPauseEvery = 12;
constexpr std::int64_t kSafesPerSetup = 90;
constexpr std::int64_t kSafesPerUse = 46;
constexpr std::int64_t kSafesPerForeignUse = 3;
constexpr std::int64_t kForeignSafes = 1'000;

struct Declaration {
  std::string_view signature;
  int indexed_before;
  int indexed_since;
};

constexpr std::size_t kProxyCreation = 0;
constexpr std::size_t kSafeSetup = 1;
constexpr std::size_t kExecutionSuccess = 2;
constexpr auto kDeclarations = std::to_array<Declaration>({
    {"ProxyCreation(address,address)", 0, 1},
    {"SafeSetup(address,address[],uint256,address,address)", 1, 1},
    {"ExecutionSuccess(bytes32,uint256)", 0, 1},
    {"ExecutionFailure(bytes32,uint256)", 0, 1},
    {"AddedOwner(address)", 0, 1},
    {"RemovedOwner(address)", 0, 1},
    {"EnabledModule(address)", 0, 1},
    {"DisabledModule(address)", 0, 1},
    {"ChangedGuard(address)", 0, 1},
    {"ChangedFallbackHandler(address)", 0, 1},
    {"ChangedThreshold(uint256)", 0, 0},
    {"SafeReceived(address,uint256)", 1, 1},
    {"ApproveHash(bytes32,address)", 2, 2},
    {"ExecutionFromModuleSuccess(address)", 1, 1},
});

Address contract(std::int64_t digit) {
  Address address{};
  address.fill(static_cast<std::uint8_t>(0x11 * digit));
  return address;
}

std::int64_t times(double rate, std::int64_t blocks) {
  return static_cast<std::int64_t>(rate * static_cast<double>(blocks));
}

}  // namespace

// Each random draw is a statement or a list element of its own, as in Economy::Composer.
class Traffic::Composer {
 public:
  Composer(const Traffic& traffic, Activity& activity, BlockId block)
      : traffic_(traffic),
        activity_(activity),
        block_(block),
        random_(traffic.seed_, Stream::kTraffic, block.number, block.fork) {}

  void compose() {
    const Rates& rates = traffic_.rates_;
    for (std::int64_t left = count(rates.transfers); left > 0; --left) transfer();
    for (std::int64_t left = count(rates.approvals); left > 0; --left) approve();
    const bool is_paused = block_.number / kBlocksOfPause % kPauseEvery == 1;
    for (std::int64_t left = is_paused ? 0 : count(rates.swaps); left > 0; --left) swap();
    // Safes are numbered without chance, so that any block knows which exist.
    const std::int64_t end = times(rates.safes, block_.number);
    for (std::int64_t safe = times(rates.safes, block_.number - 1); safe < end; ++safe) {
      create_safe(safe);
      if (random_.below(kSafesPerUse) == 0) use_safe(safe - random_.skewed_below(safe + 1));
      if (random_.below(kSafesPerForeignUse) == 0) use_safe(-1 - random_.below(kForeignSafes));
    }
  }

 private:
  void transfer() {
    const Address sender = wallet(pick_active(traffic_.rates_.transfers));
    const Address recipient = wallet(pick_active(traffic_.rates_.transfers));
    begin_transaction(sender, contract(kFirstToken));
    activity_.emit(contract(kFirstToken),
                   std::array{kTransferTopic, word_of(sender), word_of(recipient)},
                   std::to_array({word_of(amount())}));
  }

  // A wallet keeps to one token and one spender.
  void approve() {
    const std::int64_t owner = pick_active(traffic_.rates_.approvals);
    const Address token = contract(kFirstToken + (owner % kApprovedTokens));
    const std::int64_t roll = random_.below(100);
    const std::int64_t unlimited = -1;
    const std::int64_t value = roll < kRevocationPercent ? 0 : roll < 50 ? unlimited : amount();
    begin_transaction(wallet(owner), token);
    activity_.emit(token,
                   std::array{kApprovalTopic, word_of(wallet(owner)), word_of(wallet(owner % 25))},
                   std::to_array({word_of(value)}));
  }

  void swap() {
    const Address trader = wallet(pick_active(traffic_.rates_.swaps));
    const std::int64_t sign = random_.below(2) == 0 ? 1 : -1;
    begin_transaction(trader, contract(kPool));
    activity_.emit(contract(kPool), std::array{kSwapTopic, word_of(trader), word_of(trader)},
                   std::array{word_of(sign * amount()), word_of(-sign * amount()),
                              word_from_limbs({0, 0, random_.next() >> 30U, random_.next()}),
                              word_of(amount()), word_of(random_.below(400'000) - 200'000)});
  }

  void create_safe(std::int64_t safe) {
    const Address factory = contract(kFirstSafeFactory + (safe % kSafeFactories));
    begin_transaction(wallet(safe), factory);
    if (random_.below(kSafesPerSetup) == 0) {
      // The initiator; the offset of the owners, the threshold and two modules; and two owners.
      emit(address_of(safe), kSafeSetup, safe,
           std::array{word_of(factory), word_of(128), word_of(1), any("address"), any("address"),
                      word_of(2), word_of(wallet(safe)), any("address")});
    }
    emit(factory, kProxyCreation, safe,
         std::array{word_of(address_of(safe)), word_of(contract(kSingleton))});
  }

  // A negative number is a Safe that none of the factories created.
  void use_safe(std::int64_t safe) {
    const std::size_t kinds = kDeclarations.size() - kExecutionSuccess;
    const std::size_t kind =
        kExecutionSuccess + (random_.below(2) == 0 ? 0 : random_.next() % kinds);
    std::vector<Word> arguments;
    for (const auto type : traffic_.safe_events_[kind].types) arguments.push_back(any(type));
    begin_transaction(wallet(safe), address_of(safe));
    emit(address_of(safe), kind, safe, arguments);
  }

  // In the layout of that Safe's version. The last two factories make the newer one.
  void emit(const Address& emitter, std::size_t kind, std::int64_t safe,
            std::span<const Word> arguments) {
    const SafeEvent& event = traffic_.safe_events_[kind];
    const bool is_newer = static_cast<std::uint64_t>(safe) % kSafeFactories >= 2;
    const std::size_t indexed = is_newer ? event.indexed_since : event.indexed_before;
    std::array<Word, 4> topics{event.topic};
    std::ranges::copy(arguments.first(indexed), topics.begin() + 1);
    activity_.emit(emitter, std::span(topics).first(1 + indexed), arguments.subspan(indexed));
  }

  void begin_transaction(const Address& from, const Address& to) {
    activity_.begin_transaction(transaction_hash(random_.word(), block_), from, to);
  }

  std::int64_t count(double rate) {
    return static_cast<std::int64_t>(rate + (static_cast<double>(random_.next() >> 32U) * 0x1p-32));
  }

  std::int64_t pick_active(double rate) {
    return times(rate * kWalletsPerEvent, block_.number) + random_.below(kActiveWallets);
  }

  // Above zero, and of up to 62 bits.
  std::int64_t amount() {
    const auto unused_bits = static_cast<unsigned>(2 + random_.below(43));
    return 1 + static_cast<std::int64_t>(random_.next() >> unused_bits);
  }

  Word any(std::string_view type) {
    if (type == "address") return word_of(random_.address());
    return type == "bytes32" ? random_.word() : word_of(amount());
  }

  Address wallet(std::int64_t number) const {
    return Random(traffic_.seed_, Stream::kWallet, number, 1).address();
  }

  Address address_of(std::int64_t safe) const {
    return Random(traffic_.seed_, Stream::kContract, safe, 1).address();
  }

  const Traffic& traffic_;
  Activity& activity_;
  BlockId block_;
  Random random_;
};

Result<Traffic> Traffic::create(std::uint64_t seed, const Rates& rates) {
  const evm::Keccak keccak = TRY(evm::Keccak::create());
  Traffic traffic(seed, rates);
  for (const auto& [signature, indexed_before, indexed_since] : kDeclarations) {
    const std::size_t first = signature.find('(') + 1;
    traffic.safe_events_.push_back(
        {.topic = keccak(bytes_of(signature)),
         .types = split(signature.substr(first, signature.size() - first - 1), ','),
         .indexed_before = indexed_before,
         .indexed_since = indexed_since});
  }
  return traffic;
}

void Traffic::add_to(Activity& activity, BlockId block) const {
  Composer(*this, activity, block).compose();
}

std::vector<Address> Traffic::tokens() const {
  if (rates_.transfers == 0 && rates_.approvals == 0) return {};
  std::vector<Address> tokens(kApprovedTokens);
  for (std::int64_t i = 0; i < kApprovedTokens; ++i) tokens[i] = contract(kFirstToken + i);
  return tokens;
}

}  // namespace penstock::devnet
