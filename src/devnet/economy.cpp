#include "devnet/economy.h"

#include <algorithm>
#include <initializer_list>
#include <iterator>
#include <utility>

#include "devnet/random.h"

namespace penstock::devnet {
namespace {

constexpr auto kTransferSingle =
    bytes_from<32>("c3d58168c5ae7397731d063d5bbf3d657854427343f4c083240f7aacaa2d0f62");
constexpr auto kTransferBatch =
    bytes_from<32>("4a39dc06d4c0dbc64b70af90fd698a233a518aa5d07e595d983b8c0526c8f7fb");
constexpr auto kPoolCreated =
    bytes_from<32>("783cca1c0412dd0d695e784568c96da2e9c22ff989357a2e8b1d9b2b4e6b7118");
// Uniswap V3's factory on Base, so that pipelines written for it find pools here.
constexpr auto kFactory = bytes_from<20>("33128a8fc17869897dce68ed026d694621f6fdfd");

constexpr std::int64_t kTokens = 200;
constexpr std::int64_t kWallets = 5'000;
constexpr std::int64_t kCollections = 10;
constexpr std::int64_t kBlocksPerNewPool = 10;
constexpr std::int64_t kForeignPools = 20;
constexpr std::int64_t kRememberedPools = 1'000;

// Shares of the transactions; the rest are plain ERC-20 transfers.
constexpr std::int64_t kApprovalPercent = 8;
constexpr std::int64_t kCollectiblePercent = 3;
constexpr std::int64_t kSwapPercent = 10;

std::vector<Address> make_addresses(Random random, std::int64_t count) {
  std::vector<Address> addresses(count);
  for (Address& address : addresses) address = random.address();
  return addresses;
}

}  // namespace

// Fills one block. Each random draw is a statement or a list element of its own, because the order
// of a call's arguments differs between compilers.
class Economy::Composer {
 public:
  Composer(const Economy& economy, BlockId block)
      : economy_(economy),
        block_(block),
        random_(economy.seed_, Stream::kActivity, block.number, block.fork),
        newest_pool_((block.number - 1) / kBlocksPerNewPool),
        creates_pool_((block.number - 1) % kBlocksPerNewPool == 0) {}

  Activity compose(const Contents& contents) && {
    std::int64_t transfers = contents.transfers;
    activity_.transactions.reserve((2 * transfers) + 1);
    activity_.events.reserve((2 * transfers) + 1);
    if (creates_pool_) create_pool();
    if (creates_pool_ && transfers >= 2) {
      swap_in(economy_.pool(newest_pool_, true));
      transfers -= 2;
    }
    while (transfers > 0) transfers -= add_transaction(transfers);
    economy_.traffic_.add_to(activity_, block_);
    if (contents.erc1155) send_multi_tokens();
    if (contents.topicless_log) log_anonymously();
    if (contents.system_transfer) send_tokens();
    activity_.ends_with_system_transaction = contents.system_transfer;
    return std::move(activity_);
  }

 private:
  // Returns the number of ERC-20 transfers added, at most `room`.
  std::int64_t add_transaction(std::int64_t room) {
    const std::int64_t roll = random_.below(100);
    if (roll < kApprovalPercent) {
      approve();
      return 0;
    }
    if (roll < kApprovalPercent + kCollectiblePercent) {
      send_collectible();
      return 0;
    }
    if (roll < kApprovalPercent + kCollectiblePercent + kSwapPercent && room >= 2) {
      swap_in(pick_pool());
      return 2;
    }
    send_tokens();
    return 1;
  }

  void send_tokens() {
    const Address& token = pick_token();
    const Word sender = begin_transaction(token);
    const Word recipient = word_of(pick(economy_.wallets_));
    emit(token, {kTransferTopic, sender, recipient}, {amount()});
  }

  void approve() {
    const Address& token = pick_token();
    const Word owner = begin_transaction(token);
    const Word unlimited = word_of(-1);
    emit(token, {kApprovalTopic, owner, word_of(economy_.router_)}, {unlimited});
  }

  void send_collectible() {
    const Address& collection = pick(economy_.collections_);
    const Word sender = begin_transaction(collection);
    const Word recipient = word_of(pick(economy_.wallets_));
    emit(collection, {kTransferTopic, sender, recipient, word_of(random_.below(10'000))}, {});
  }

  void send_multi_tokens() {
    const Address& collection = pick(economy_.collections_);
    const Word agent = word_of(economy_.router_);
    const Word sender = begin_transaction(collection);
    const Word recipient = word_of(pick(economy_.wallets_));
    emit(collection, {kTransferSingle, agent, sender, recipient}, {random_.word(), amount()});
    // The offsets of two arrays, then each with its length.
    emit(collection, {kTransferBatch, agent, recipient, sender},
         {word_of(64), word_of(160), word_of(2), random_.word(), random_.word(), word_of(2),
          amount(), amount()});
  }

  void log_anonymously() {
    begin_transaction(economy_.router_);
    emit(economy_.router_, {}, {amount()});
  }

  void create_pool() {
    constexpr std::int64_t kFee = 3'000;
    constexpr std::int64_t kTickSpacing = 60;
    const Pool pool = economy_.pool(newest_pool_, true);
    begin_transaction(kFactory);
    emit(kFactory, {kPoolCreated, word_of(pool.token0), word_of(pool.token1), word_of(kFee)},
         {word_of(kTickSpacing), word_of(pool.address)});
  }

  void swap_in(const Pool& pool) {
    const Word trader = begin_transaction(economy_.router_);
    const bool sells_token0 = random_.below(2) == 0;
    const std::int64_t paid = 1 + small_amount();
    const std::int64_t received = 1 + small_amount();
    emit(sells_token0 ? pool.token1 : pool.token0, {kTransferTopic, word_of(pool.address), trader},
         {word_of(received)});
    emit(sells_token0 ? pool.token0 : pool.token1, {kTransferTopic, trader, word_of(pool.address)},
         {word_of(paid)});
    const Word sqrt_price = word_from_limbs({0, 0, random_.next() >> 30U, random_.next()});
    const Word wide = amount();
    const Word liquidity = word_from_limbs({0, 0, limb(wide, 2), limb(wide, 3)});  // A uint128.
    const Word tick = word_of(random_.below(400'000) - 200'000);
    emit(pool.address, {kSwapTopic, word_of(economy_.router_), trader},
         {word_of(sells_token0 ? paid : -received), word_of(sells_token0 ? -received : paid),
          sqrt_price, liquidity, tick});
  }

  // One swap in four is in a pool of some other factory, which a factory filter must leave out.
  Pool pick_pool() {
    const bool from_factory = random_.below(4) != 0;
    return economy_.pool(random_.skewed_below(from_factory ? newest_pool_ + 1 : kForeignPools),
                         from_factory);
  }

  const Address& pick_token() { return economy_.tokens_[random_.skewed_below(kTokens)]; }

  const Address& pick(const std::vector<Address>& addresses) {
    return addresses[random_.skewed_below(std::ssize(addresses))];
  }

  // Of 20 to 62 bits.
  std::int64_t small_amount() {
    const auto unused_bits = static_cast<unsigned>(2 + random_.below(43));
    return static_cast<std::int64_t>(random_.next() >> unused_bits);
  }

  // Tokens with 18 decimals often exceed 64 bits, and spam tokens use all 256.
  Word amount() {
    const std::int64_t roll = random_.below(1'000);
    if (roll < 2) return random_.word();
    if (roll < 10) return Word{};
    if (roll < 400) return word_from_limbs({0, 0, random_.next() >> 48U, random_.next()});
    return word_of(small_amount());
  }

  // Returns the sender as a topic.
  Word begin_transaction(const Address& to) {
    const Word hash = transaction_hash(random_.word(), block_);
    const Address& sender = pick(economy_.wallets_);
    activity_.begin_transaction(hash, sender, to);
    return word_of(sender);
  }

  void emit(const Address& address, std::initializer_list<Word> topics,
            std::initializer_list<Word> data) {
    activity_.emit(address, topics, data);
  }

  const Economy& economy_;
  BlockId block_;
  Random random_;
  std::int64_t newest_pool_;
  bool creates_pool_;
  Activity activity_;
};

Result<Economy> Economy::create(std::uint64_t seed, const Rates& rates) {
  BloomHasher hasher = TRY(BloomHasher::create());
  Traffic traffic = TRY(Traffic::create(seed, rates));
  return Economy(seed, std::move(hasher), std::move(traffic));
}

Economy::Economy(std::uint64_t seed, BloomHasher hasher, Traffic traffic)
    : seed_(seed),
      hasher_(std::move(hasher)),
      traffic_(std::move(traffic)),
      tokens_(make_addresses({seed, Stream::kToken, 0}, kTokens)),
      wallets_(make_addresses({seed, Stream::kWallet, 0}, kWallets)),
      collections_(make_addresses({seed, Stream::kContract, 0}, kCollections)),
      router_(Random(seed, Stream::kContract, 1).address()) {
  std::ranges::copy(traffic_.tokens(), std::back_inserter(tokens_));
  for (const Word& topic : {kTransferTopic, kApprovalTopic, kSwapTopic}) hasher_.remember(topic);
  for (const auto* group : {&tokens_, &wallets_, &collections_}) {
    for (const Address& address : *group) hasher_.remember(address);
  }
  hasher_.remember(router_);
  for (std::int64_t i = 0; i < kRememberedPools; ++i) hasher_.remember(pool(i, true).address);
  for (std::int64_t i = 0; i < kForeignPools; ++i) hasher_.remember(pool(i, false).address);
}

Activity Economy::activity(BlockId block, const Contents& contents) const {
  if (block.number == 0) return {};
  return Composer(*this, block).compose(contents);
}

Bloom Economy::bloom_of(std::span<const Event> events) const {
  Bloom bloom{};
  for (const Event& event : events) hasher_.add(bloom, event.address, event.topics());
  return bloom;
}

Economy::Pool Economy::pool(std::int64_t index, bool from_factory) const {
  Random random(seed_, Stream::kPool, index, from_factory ? 0 : 1);
  const std::int64_t one = random.skewed_below(kTokens);
  const std::int64_t other = (one + 1 + random.skewed_below(kTokens - 1)) % kTokens;
  const auto [token0, token1] = std::minmax(tokens_[one], tokens_[other]);
  return {.address = random.address(), .token0 = token0, .token1 = token1};
}

}  // namespace penstock::devnet
