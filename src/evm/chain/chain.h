#pragma once

#include <atomic>
#include <chrono>
#include <cstddef>
#include <cstdint>
#include <deque>
#include <functional>
#include <map>
#include <memory>
#include <mutex>
#include <optional>
#include <stop_token>
#include <string>
#include <type_traits>
#include <vector>

#include "base/active_errors.h"
#include "base/error.h"
#include "base/log.h"
#include "evm/chain/ancestry.h"
#include "evm/chain/finality.h"
#include "evm/rpc/endpoint_pool.h"
#include "evm/rpc/rpc_client.h"

namespace penstock::evm {

class ChainCache;

inline constexpr std::chrono::milliseconds kUsualPollInterval{250};

struct ChainOptions {
  Load load;
  std::chrono::milliseconds poll_interval = kUsualPollInterval;
  bool follows_rhythm = false;                 // It keeps that interval only while a block is due.
  std::optional<std::int64_t> finality_depth;  // Outranks what the node says.
  std::int64_t confirmations = 0;
  std::shared_ptr<ChainCache> cache;  // May be null.
};

// One source's way to a chain, shared by its readers. Safe to call from several threads.
class Chain {
 public:
  // Called at the first use, by when every source has had its say about the pool.
  using PoolSource = std::function<std::shared_ptr<EndpointPool>()>;

  Chain(ChainOptions options, PoolSource pool, Log log)
      : options_(std::move(options)), pool_source_(std::move(pool)), log_(std::move(log)) {}

  const ChainOptions& options() const { return options_; }
  std::int64_t last_head_seen() const { return last_head_seen_; }  // -1 before the first.
  std::int64_t last_final_seen() const { return last_final_seen_; }
  Ancestry& ancestry() { return pool().ancestry(); }
  std::size_t endpoint_count() { return pool().size(); }
  bool has_endpoint(const http::Url& url);

  // These are for those who watch the run, and ask the node nothing.
  EndpointPool& endpoints() { return pool(); }
  std::optional<ActiveError> trouble() const;  // Why there is no news of the head.
  // As of the newest poll.
  std::optional<std::chrono::milliseconds> head_age() const;
  std::int64_t blocks_read_singly() const { return blocks_read_singly_; }
  std::chrono::seconds time_between(std::int64_t first, std::int64_t second) const;

  // Runs `work` against the best endpoint, whose chain id has been checked, so that it never mixes
  // two providers' answers. A failure is permanent only once every endpoint has failed for good.
  template <class Work>
  std::invoke_result_t<Work&, RpcClient&> with_node(std::stop_token stop, Work work,
                                                    Priority priority = Priority::kLive) {
    if (pool().size() == 0) return fail("no endpoint is set");
    const std::size_t index = choose_endpoint(priority);
    RpcClient node(pool().transport(), endpoints_[index], std::move(stop), priority);
    auto result = check_chain_id(node).and_then([&] { return work(node); });
    if (!result) return std::unexpected(judge(index, priority, std::move(result).error()));
    node.endpoint().made_progress();
    if (priority == Priority::kLive) troubles_.resolve(this);
    return result;
  }

  // Tips that are newer than `before`, and no older than the poll interval. They cost a request
  // only if no other reader of the chain has asked for them.
  Result<Tips> read_tips(RpcClient& node, const Tips& before = {});
  // Tips that the node gives after this call begins.
  Result<Tips> read_fresh_tips(RpcClient& node);
  // Whether the tips known prove that the block stands, and nothing read since contradicts them.
  bool is_known_to_stand(RpcClient& node, const ChainCursor& cursor);

  struct Wait {
    std::int64_t wanted_block = 0;
    bool has_begun = false;     // The block before that has been read, and so exists.
    bool is_caught_up = false;  // Otherwise the node has to catch up, and gets a whole interval.
  };
  // Waits for the poll after `tips`, which readers that saw those share. Fails, for now, if another
  // endpoint has become the better one.
  Result<> wait_for_next_poll(RpcClient& node, const Tips& tips, Wait wait);
  // Before a read near the head: sends the next poll if that would come due meanwhile.
  Result<> poll_ahead(RpcClient& node);

 private:
  using Clock = HeadPoll::Clock;

  struct Refusals {
    std::vector<Cooldown> rests;  // One for each endpoint.
    int recent = 0;
    Clock::time_point last;

    bool forgive_another(Clock::time_point now);
  };

  EndpointPool& pool();
  std::size_t choose_endpoint(Priority priority);
  Error judge(std::size_t index, Priority priority, Error error);
  Result<> check_chain_id(RpcClient& node);
  bool is_recent(const HeadPoll& poll) const;
  Result<Tips> tips_from(RpcClient& node, const HeadWatch::Suits& suits, bool is_first);
  Clock::time_point next_poll_after(const HeadPoll& poll, const Announcement* announced) const;
  Result<HeadPoll> ask_for_head(RpcClient& node, HeadPoll poll, bool is_first);
  void report_lag(RpcClient& node, std::int64_t wanted_block, bool has_begun);

  ChainOptions options_;
  PoolSource pool_source_;
  Log log_;
  std::once_flag has_pool_;
  std::shared_ptr<EndpointPool> pool_;
  std::deque<Endpoint> endpoints_;
  std::atomic<std::int64_t> last_head_seen_ = -1;
  std::atomic<std::int64_t> last_final_seen_ = -1;
  std::atomic<std::int64_t> blocks_read_singly_ = 0;
  std::atomic<const Endpoint*> last_polled_ = nullptr;
  ActiveErrors troubles_;
  std::mutex mutex_;
  // Not shared, since a node may lack only the blocks or the method that this source needs, or
  // that its history does.
  std::map<Priority, Refusals> refusals_;
  Clock::time_point next_lag_report_;
};

}  // namespace penstock::evm
