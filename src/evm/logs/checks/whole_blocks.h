#pragma once

#include <cstddef>
#include <cstdint>
#include <list>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "base/error.h"
#include "evm/chain/block.h"
#include "evm/keccak.h"
#include "evm/logs/receipts.h"
#include "evm/rpc/rpc_client.h"

namespace penstock::evm {

// What it takes for a block's logs to count as all of them. A receipt for each transaction always
// does. Where the node lacks some, its answer to eth_getLogs without a filter may make up for them.
enum class Rigour : std::uint8_t {
  // There is an answer already, so anything but silence will do. A node that refuses both kinds of
  // call gives no logs, which leaves that answer standing.
  kSecondOpinion,
  // Likewise, but receipts are waited for, and logs without them must account for the bloom.
  kNewBlock,
  kOnlySource,  // They must account for the bloom, and refusals fail.
  kReceipts,    // Only a few transactions may lack a receipt.
};

struct WholeBlocks {
  std::vector<std::vector<EventLog>> logs;  // For each block, as the node numbers them.
  std::list<std::string> bodies;            // What they point into.
  bool is_proven = true;                    // False if the node refuses every way to tell.

  std::size_t bytes() const;
};

// Fetches all logs of blocks, with evidence that none is missing.
class WholeBlockFetcher {
 public:
  WholeBlockFetcher(RpcClient& node, Keccak keccak)
      : node_(&node), keccak_(std::move(keccak)), receipts_(node) {}

  std::size_t blocks_at_once() const { return receipts_.blocks_at_once(); }
  // Sends the first request of a fetch for the same blocks, which may follow.
  Result<> request_ahead(std::span<const BlockHeader> blocks);
  // Reads the first few of `blocks`, at least one. Gives nothing if the node lacks that one's logs
  // or has another fork's: ask again later.
  Result<std::optional<WholeBlocks>> fetch(std::span<const BlockHeader> blocks, Rigour rigour);

 private:
  using Logs = std::optional<std::vector<EventLog>>;

  // One block for which eth_getBlockReceipts was not enough.
  struct Shortfall {
    const BlockHeader& block;
    Rigour rigour;
    std::vector<Receipt>& receipts;
    WholeBlocks& whole;
    std::optional<Error> refusal;  // Of receipts.
  };

  bool is_worth_asking_for_receipts() const;
  bool gives_up_on_receipts(const Error& error, const BlockHeader& block, Rigour rigour);
  Result<bool> has_each_transaction(const BlockHeader& block, std::span<const EventLog> answered,
                                    const TrackRecord& record, std::list<std::string>& bodies);
  Result<Logs> make_up_for(Shortfall shortfall);
  // Empty if the node refuses.
  Result<Logs> ask_without_filter(const BlockHeader& block, std::list<std::string>& bodies);

  RpcClient* node_;
  Keccak keccak_;
  ReceiptFetcher receipts_;
};

}  // namespace penstock::evm
