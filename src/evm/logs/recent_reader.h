#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>
#include <vector>

#include "base/error.h"
#include "evm/logs/checks/log_sampler.h"
#include "evm/logs/checks/whole_blocks.h"
#include "evm/logs/fetched_logs.h"
#include "evm/logs/log_answers.h"
#include "evm/logs/log_sizer.h"
#include "evm/rpc/rpc_client.h"

namespace penstock::evm {

// Reads the logs of blocks that may yet be orphaned, one by one, and says which answers need proof.
//
// That is so for every new block whose bloom allows a wanted log. Of the blocks that were there at
// the start it is so for the odd ones, and for others as far as the endpoint's allowance goes.
class RecentReader {
 public:
  struct Answered {
    FetchedLogs fetched;                // With every block's header.
    std::vector<BlockHeader> unproven;  // Ascending.
    std::size_t fullest = 0;            // The most logs in one call.
    bool had_null = false;              // See take_null_as_empty.
    std::optional<Answer> failure;      // Instead, if the first block has to be rescued.
  };

  // The arguments must outlive the reader.
  RecentReader(RpcClient& node, LogSizer& sizer, LogSampler& sampler, WholeBlockFetcher& whole)
      : node_(&node), sizer_(&sizer), sampler_(&sampler), whole_(&whole) {}

  // Sends the requests of a read of these blocks, which may follow.
  Result<> expect(std::span<const BlockHeader> announced);
  // As LogFetcher::by_hash. Also gives nothing if the first block has become distrusted.
  Result<std::optional<Answered>> read(std::vector<BlockHeader> headers, std::int64_t last,
                                       std::int64_t head);

 private:
  struct Batch {
    std::vector<BlockHeader> headers;
    std::int64_t last = 0;
    std::int64_t first_new = 0;
    AskBy by = AskBy::kHash;
    bool had_null = false;
    bool is_suspect = false;           // A probe has failed.
    std::vector<std::size_t> starts;   // The calls for block i begin at starts[i].
    std::vector<std::size_t> fullest;  // For each block answered, the most logs in one call.
  };

  struct Expected {
    std::vector<Call> calls;
    Exchange exchange;
  };

  std::vector<Call> plan_calls(Batch& batch) const;
  Result<Exchange> send(const Batch& batch, std::vector<Call> calls, bool with_proof);
  AskBy way_to_ask(std::int64_t block) const;
  // The blocks that need proof whatever the answer.
  std::vector<BlockHeader> always_proven(const Batch& batch, std::span<const BlockHeader> headers);
  // Takes the leading blocks that were answered.
  Result<std::optional<FetchedLogs>> accept(Batch& batch, Reply reply);
  std::nullopt_t doubt(const Batch& batch, std::int64_t block);
  Result<std::vector<BlockHeader>> choose_unproven(Batch& batch, const FetchedLogs& fetched);

  RpcClient* node_;
  LogSizer* sizer_;
  LogSampler* sampler_;
  WholeBlockFetcher* whole_;
  std::optional<Expected> expected_;
};

}  // namespace penstock::evm
