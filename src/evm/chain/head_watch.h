#pragma once

#include <chrono>
#include <condition_variable>
#include <cstdint>
#include <functional>
#include <mutex>
#include <optional>
#include <stop_token>

#include "base/error.h"
#include "evm/chain/block.h"

namespace penstock::evm {

// Blocks that are older than the head by an hour, and by a day. Known only while the `finalized`
// tag trails that far.
struct AgedBlocks {
  std::int64_t hour = -1;
  std::int64_t day = -1;
  std::optional<std::int64_t> found_at_head;
};

// What a node said of its newest blocks.
struct HeadPoll {
  using Clock = std::chrono::steady_clock;

  BlockHeader head;
  std::optional<BlockHeader> finalized;  // Empty if the node has never named one.
  std::string finality_head;             // The head's hash when finality was last asked for.
  int finality_refusals = 0;
  AgedBlocks aged;
  Clock::time_point asked_at;
  Clock::time_point answered_at;
  Clock::time_point moved_at;  // When this head was first seen.
};

// One node's newest poll, which all readers share. Safe to call from several threads.
class HeadWatch {
 public:
  using Suits = std::function<bool(const HeadPoll&)>;
  using Ask = std::function<Result<HeadPoll>(HeadPoll previous)>;

  // The newest poll if it suits, or else a new one. Only one caller asks at a time; those who wait
  // for it share its answer or its failure.
  Result<HeadPoll> get(const Suits& suits, const Ask& ask, std::stop_token stop);
  std::optional<HeadPoll> newest() const;

 private:
  mutable std::mutex mutex_;
  std::condition_variable_any finished_;
  bool is_asking_ = false;
  std::uint64_t attempts_ = 0;
  std::optional<HeadPoll> newest_;
  std::optional<Error> failure_;  // Of the last attempt.
};

}  // namespace penstock::evm
