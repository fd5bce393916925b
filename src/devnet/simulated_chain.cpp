#include "devnet/simulated_chain.h"

#include <algorithm>
#include <iterator>
#include <utility>
#include <vector>

#include <fmt/format.h>

#include "devnet/block_id.h"
#include "devnet/economy.h"
#include "devnet/simulated_block.h"

namespace penstock::devnet {
namespace {

constexpr std::int64_t kGenesisTimestamp = 1'700'000'000;
constexpr std::int64_t kSecondsPerBlock = 2;

class SimulatedChain final : public Chain {
 public:
  SimulatedChain(const Simulation& simulation, Economy economy)
      : simulation_(simulation),
        economy_(std::make_shared<const Economy>(std::move(economy))),
        forks_{{.last = simulation.blocks}} {}

  std::int64_t head() const override { return forks_.back().last; }

  std::shared_ptr<const Block> block_at(std::int64_t number) const override {
    return make_block({.number = number, .fork = canonical_fork_at(number)});
  }

  std::shared_ptr<const Block> find_block(const Word& hash) const override {
    const auto id = id_of(simulation_.seed, hash);
    if (!id || id->fork >= std::ssize(forks_)) return nullptr;
    const Fork& fork = forks_[id->fork];
    return id->number >= fork.first && id->number <= fork.last ? make_block(*id) : nullptr;
  }

  std::int64_t skip_empty_blocks(std::int64_t number) const override { return number; }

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

 private:
  // The blocks mined between one reorg and the next.
  struct Fork {
    std::int64_t first = 0;
    std::int64_t last = 0;
    std::int64_t parent = 0;  // The fork of the block before `first`.
  };

  void mine_block() {
    if (simulation_.reorg_every > 0 && head() > 0 && head() % simulation_.reorg_every == 0) {
      start_fork(std::min(simulation_.reorg_depth, head()));
    }
    ++forks_.back().last;
  }

  void start_fork(std::int64_t depth) {
    const std::int64_t first = head() - depth + 1;
    while (forks_[canonical_.back()].first >= first) canonical_.pop_back();
    forks_.push_back({.first = first, .last = head(), .parent = canonical_.back()});
    canonical_.push_back(std::ssize(forks_) - 1);
  }

  std::int64_t canonical_fork_at(std::int64_t number) const {
    const auto first_block = [&](std::int64_t fork) { return forks_[fork].first; };
    return *std::prev(std::ranges::upper_bound(canonical_, number, {}, first_block));
  }

  std::shared_ptr<const Block> make_block(BlockId id) const {
    const Fork& fork = forks_[id.fork];
    const BlockId parent{.number = id.number - 1,
                         .fork = id.number == fork.first ? fork.parent : id.fork};
    const Header header{.number = id.number,
                        .timestamp = kGenesisTimestamp + (kSecondsPerBlock * id.number),
                        .hash = hash_of(simulation_.seed, id),
                        .parent_hash = id.number > 0 ? hash_of(simulation_.seed, parent) : Word{}};
    return std::make_shared<const SimulatedBlock>(
        header, economy_->activity(id, simulation_.transfers_per_block, simulation_.erc1155),
        economy_, simulation_.log_timestamps);
  }

  Simulation simulation_;
  std::shared_ptr<const Economy> economy_;
  std::vector<Fork> forks_;
  std::vector<std::int64_t> canonical_{0};  // The forks that the head descends from, oldest first.
};

}  // namespace

Result<std::shared_ptr<const Chain>> simulate_chain(const Simulation& simulation) {
  Economy economy = TRY(Economy::create(simulation.seed));
  return std::make_shared<const SimulatedChain>(simulation, std::move(economy));
}

}  // namespace penstock::devnet
