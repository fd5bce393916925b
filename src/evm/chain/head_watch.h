#pragma once

#include <chrono>
#include <condition_variable>
#include <cstdint>
#include <functional>
#include <memory>
#include <mutex>
#include <optional>
#include <stop_token>
#include <vector>

#include "base/error.h"
#include "evm/chain/block.h"
#include "evm/chain/rhythm.h"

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
  Rhythm rhythm;
};

// A new head, as a subscription has told of it. It is only a hint at what to ask the node.
struct Announcement {
  BlockHeader header;  // Without its transactions.
  HeadPoll::Clock::time_point heard_at;
};

struct SentPoll;

// One node's newest poll and announcements, which all readers share. Safe to call from several
// threads.
class HeadWatch {
 public:
  using Suits = std::function<bool(const HeadPoll&)>;
  using Ask = std::function<Result<HeadPoll>(HeadPoll previous)>;

  // When to poll. It is given the newest poll, and the newest announcement or null.
  using Due = std::function<HeadPoll::Clock::time_point(const HeadPoll&, const Announcement*)>;

  // The newest poll if it suits, or else a new one. Only one caller asks at a time; those who wait
  // for it share its answer or its failure.
  Result<HeadPoll> get(const Suits& suits, const Ask& ask, std::stop_token stop);
  std::optional<HeadPoll> newest() const;

  // If nobody is asking and `due` has come, sends a poll that the next one to ask may take.
  using Send = std::function<Result<std::shared_ptr<SentPoll>>(const HeadPoll& last)>;
  Result<> ask_ahead(const Due& due, const Send& send);
  std::shared_ptr<SentPoll> take_ahead();

  void announce(BlockHeader header);
  // The subscription has ended.
  void forget_announcements();
  // Those announced blocks that follow on from this one without a gap, if they reach the newest.
  std::vector<BlockHeader> announced_after(const ChainCursor& cursor) const;

  bool is_due(const Due& due) const;
  // Asks `due` anew whenever there is news. False if it is stopped.
  bool wait_until(const Due& due, std::stop_token stop);

 private:
  HeadPoll::Clock::time_point ask_when(const Due& due) const;

  mutable std::mutex mutex_;
  std::condition_variable_any changed_;
  bool is_asking_ = false;
  std::uint64_t attempts_ = 0;
  std::optional<HeadPoll> newest_;
  std::optional<Error> failure_;  // Of the last attempt.
  std::shared_ptr<SentPoll> ahead_;
  std::vector<Announcement> announced_;  // Each is the child of the one before.
};

}  // namespace penstock::evm
