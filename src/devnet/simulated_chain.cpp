#include "devnet/simulated_chain.h"

#include <algorithm>
#include <bit>
#include <iterator>
#include <utility>
#include <vector>

#include <fmt/format.h>

#include "devnet/block_id.h"
#include "devnet/economy.h"
#include "devnet/random.h"
#include "devnet/simulated_block.h"

namespace penstock::devnet {
namespace {

constexpr std::int64_t kGenesisTimestamp = 1'700'000'000;

// As on a real chain, a hash stands for all that its block holds and follows: caches go by that.
// Plain blocks of two transfers add nothing to the seed, as tests hold stored positions on those.
std::uint64_t seed_of_hashes(const Simulation& simulation) {
  const Shape& shape = simulation.shape;
  const Rates& traffic = simulation.traffic;
  const auto bits = [](double rate) { return std::bit_cast<std::int64_t>(rate); };
  std::uint64_t seed = simulation.seed;
  std::uint64_t place = 0;
  for (const std::int64_t setting : std::initializer_list<std::int64_t>{
           simulation.transfers_per_block - 2, simulation.erc1155, shape.skip_every,
           shape.system_logs, shape.lists_system_transactions, shape.null_topics, shape.full_blooms,
           simulation.seconds_per_block - 2, bits(traffic.transfers), bits(traffic.approvals),
           bits(traffic.swaps), bits(traffic.safes)}) {
    ++place;
    if (setting != 0) seed = Random(seed, Stream::kHash, setting, place).next();
  }
  return seed;
}

class SimulatedChain final : public Chain {
 public:
  SimulatedChain(const Simulation& simulation, Economy economy)
      : simulation_(simulation),
        economy_(std::make_shared<const Economy>(std::move(economy))),
        forks_{{.last = unskipped_from(simulation.blocks), .seed = seed_of_hashes(simulation)}} {}

  bool is_simulated() const override { return true; }
  std::int64_t head() const override { return forks_.back().last; }
  bool skips(std::int64_t number) const override { return simulation_.shape.skips(number); }

  std::shared_ptr<const Block> block_at(std::int64_t number) const override {
    return make_block({.number = number, .fork = canonical_fork_at(number)});
  }

  std::shared_ptr<const Block> find_block(const Word& hash) const override {
    const BlockId id = id_in(hash);
    return exists(id) && block_hash(id) == hash ? make_block(id) : nullptr;
  }

  std::shared_ptr<const Block> find_block_of(const Word& transaction) const override {
    const BlockId id = block_of_transaction(transaction);
    return exists(id) ? make_block(id) : nullptr;
  }

  std::int64_t skip_empty_blocks(std::int64_t number) const override {
    return unskipped_from(number);
  }

  std::shared_ptr<const Chain> after_mining(std::int64_t blocks) const override {
    auto next = std::make_shared<SimulatedChain>(*this);
    for (std::int64_t i = 0; i < blocks; ++i) next->mine_block();
    return next;
  }

  Result<std::shared_ptr<const Chain>> after_reorg(std::int64_t depth) const override {
    if (depth > head()) {
      return fail(fmt::format("cannot replace {} blocks: the head is block {}", depth, head()));
    }
    auto next = std::make_shared<SimulatedChain>(*this);
    next->start_fork(depth);
    return next;
  }

  Result<std::shared_ptr<const Chain>> after_revert(std::int64_t depth) const override {
    if (depth > head()) {
      return fail(fmt::format("cannot remove {} blocks: the head is block {}", depth, head()));
    }
    const std::int64_t last = block_before(head() - depth + 1);
    auto next = std::make_shared<SimulatedChain>(*this);
    next->start_fork(head() - last);
    for (Fork& fork : next->forks_) fork.last = std::min(fork.last, last);
    return next;
  }

 private:
  // The blocks mined between one reorg or revert and the next.
  struct Fork {
    std::int64_t first = 0;
    std::int64_t last = 0;
    std::int64_t parent = 0;  // The fork of the block before `first`.
    std::uint64_t seed = 0;   // Of its hashes.
  };

  Word block_hash(BlockId id) const { return hash_of(forks_[id.fork].seed, id); }

  std::int64_t unskipped_from(std::int64_t number) const {
    return skips(number) ? number + 1 : number;
  }

  std::int64_t block_before(std::int64_t number) const {
    return skips(number - 1) ? number - 2 : number - 1;
  }

  bool exists(BlockId id) const {
    if (id.fork < 0 || id.fork >= std::ssize(forks_)) return false;
    const Fork& fork = forks_[id.fork];
    return id.number >= fork.first && id.number <= fork.last && !skips(id.number);
  }

  void mine_block() {
    if (simulation_.reorg_every > 0 && head() > 0 && head() % simulation_.reorg_every == 0) {
      start_fork(std::min(simulation_.reorg_depth, head()));
    }
    forks_.back().last = unskipped_from(head() + 1);
  }

  void start_fork(std::int64_t depth) {
    const std::int64_t first = head() - depth + 1;
    while (forks_[canonical_.back()].first >= first) canonical_.pop_back();
    const std::int64_t parent = canonical_.back();
    forks_.push_back({.first = first,
                      .last = head(),
                      .parent = parent,
                      .seed = Random(forks_[parent].seed, Stream::kHash, first, parent).next()});
    canonical_.push_back(std::ssize(forks_) - 1);
  }

  std::int64_t canonical_fork_at(std::int64_t number) const {
    const auto first_block = [&](std::int64_t fork) { return forks_[fork].first; };
    return *std::prev(std::ranges::upper_bound(canonical_, number, {}, first_block));
  }

  Word parent_hash(BlockId id) const {
    if (id.number == 0) return {};
    BlockId parent{.number = block_before(id.number), .fork = id.fork};
    while (forks_[parent.fork].first > parent.number) parent.fork = forks_[parent.fork].parent;
    return block_hash(parent);
  }

  std::shared_ptr<const Block> make_block(BlockId id) const {
    const Shape& shape = simulation_.shape;
    const Contents contents{.transfers = simulation_.transfers_per_block,
                            .erc1155 = simulation_.erc1155,
                            .topicless_log = shape.null_topics,
                            .system_transfer = shape.system_logs};
    const Header header{
        .number = id.number,
        .timestamp = kGenesisTimestamp + (simulation_.seconds_per_block * id.number),
        .hash = block_hash(id),
        .parent_hash = parent_hash(id)};
    return std::make_shared<const SimulatedBlock>(header, economy_->activity(id, contents),
                                                  economy_, simulation_.log_timestamps, shape);
  }

  Simulation simulation_;
  std::shared_ptr<const Economy> economy_;
  std::vector<Fork> forks_;
  std::vector<std::int64_t> canonical_{0};  // The forks that the head descends from, oldest first.
};

}  // namespace

Result<std::shared_ptr<const Chain>> simulate_chain(const Simulation& simulation) {
  Economy economy = TRY(Economy::create(simulation.seed, simulation.traffic));
  return std::make_shared<const SimulatedChain>(simulation, std::move(economy));
}

}  // namespace penstock::devnet
