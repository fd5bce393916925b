#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <mutex>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "connector/node_types.h"
#include "connector/source.h"
#include "evm/chain/block.h"
#include "http/transport.h"

namespace penstock::test {

struct FakeCall {
  std::string method;
  std::string text;
};

// A scripted JSON-RPC node in this process. Its fields may be changed while no reader is open, or
// from `on_request`.
class FakeNode final : public http::Transport {
 public:
  struct Block {
    std::int64_t number = 0;
    std::string hash;
    std::string parent_hash;
    int logs = 0;
  };

  struct Log {
    std::string address;
    std::vector<std::string> topics;
    std::string transaction_hash;
    int transaction_index = 0;
    int log_index = 0;
  };

  // Far more than any test needs: a reader that goes round in circles fails instead of hanging.
  static constexpr int kMaxRequests = 20'000;

  FakeNode() { mine(1, 0); }

  std::unique_ptr<http::Pending> send(http::Request request) override;

  void mine(int blocks, int logs_in_each);
  void drop_blocks(std::int64_t count);
  // Empty blocks cost no memory, so the chain can be millions long.
  Block block(std::int64_t number) const;
  std::int64_t final_block() const { return std::max<std::int64_t>(highest_ - finality_lag, 0); }
  // "id@timestamp" for each log of these blocks, or for those that pass `keep`.
  std::vector<std::string> rows(
      std::int64_t first, std::int64_t last,
      const std::function<bool(const Block&, const Log&)>& keep = {}) const;

  std::mutex mutex;
  std::int64_t head = -1;
  std::int64_t chain_id = 1;
  std::int64_t finality_lag = 24;
  std::int64_t lag = 0;  // How many of the newest blocks it denies having.
  std::int64_t max_range = 1'000'000;
  std::size_t max_batch = 1000;
  std::size_t max_results = 1'000'000;
  std::size_t max_filter_values = 1000;
  bool has_block_receipts = true;
  bool has_blooms = true;
  bool has_finalized_tag = true;
  bool keeps_orphans = true;
  bool sends_timestamps = true;
  bool has_full_blooms = false;
  // Habits by which it gives too little without saying so.
  std::size_t silent_cap = 1'000'000;
  std::int64_t silent_range = 1'000'000'000;
  bool keeps_newest = false;  // Past either limit, it gives the end of the answer.
  std::int64_t pruned_below = 0;
  bool prunes_bodies = false;
  bool ignores_block_hash = false;
  bool sends_null_for_no_logs = false;
  std::set<std::int64_t> skipped;  // Heights without a block.
  int requests = 0;
  std::size_t reply_bytes = 0;
  std::map<std::string, int> calls;  // By method.
  // May answer a whole request in the node's place.
  std::function<std::optional<http::Outcome>(const http::Request&)> on_request;
  // May answer one call, with a "result" or "error" member.
  std::function<std::optional<std::string>(const FakeCall&)> on_call;
  // May change a block's logs, in every answer. Left alone, log n comes from address n, has no
  // topics, and is part of transaction n / 2.
  std::function<void(const Block&, std::vector<Log>&)> on_logs;
  // May change them further, for eth_getLogs only.
  std::function<void(const Block&, std::vector<Log>&)> on_indexed_logs;

  std::function<bool(const std::string& transaction)> has_receipt;  // Left alone, all have.

  static std::string error(std::string_view message);

 private:
  struct Run {
    int fork = 0;
    int logs = 0;
  };

  http::Outcome answer_request(const http::Request& request);
  std::string answer(const FakeCall& call) const;
  std::string answer_logs(const std::string& call) const;
  std::string answer_receipts(const std::string& method, const std::string& wanted) const;
  evm::Bloom bloom_of(const Block& block) const;
  std::string header_result(const std::optional<Block>& block, bool is_full = false) const;
  std::vector<Log> logs_of(const Block& block) const;
  std::string log_json(const Block& block, const Log& log) const;
  std::optional<Block> find(const std::string& hash) const;
  std::vector<Block> blocks_with_logs(std::int64_t first, std::int64_t last) const;

  std::map<std::int64_t, Run> runs_;  // By first block.
  std::map<std::string, Block> orphans_;
  std::int64_t highest_ = 0;
  int forks_ = 0;
};

// A dataset source made from the YAML of its keys.
struct Made {
  std::unique_ptr<connector::Source> source;
  std::string mistakes;
};

struct Surroundings {
  std::string endpoints = "https://node.test/v2/s3cretkey";
  bool job = false;
  bool offline = false;
  Environment::Variables variables;
  // If set, sources are made by this type, and so share their chain.
  std::shared_ptr<connector::SourceType> type;
};

Made make_dataset(const std::string& yaml, std::shared_ptr<http::Transport> transport,
                  const Surroundings& surroundings = {});

}  // namespace penstock::test
