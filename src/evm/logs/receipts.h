#pragma once

#include <cstddef>
#include <cstdint>
#include <list>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "base/error.h"
#include "evm/chain/block.h"
#include "evm/rpc/reply_parser.h"
#include "evm/rpc/rpc_client.h"

namespace penstock::evm {

struct FetchedReceipts {
  // For each block, a receipt for each of its transactions in their order, and then any that the
  // block does not list (Polygon's state sync).
  std::vector<std::vector<Receipt>> blocks;
  std::list<std::string> bodies;  // What `blocks` points into.
};

// Whether there is one for each transaction that the block lists.
bool are_complete(std::span<const Receipt> receipts, const BlockHeader& block);

// For a block whose header the node has, but not `what` is in it. Fails for good if that is due to
// pruning, as far as can be told; otherwise the remedy is to wait.
Result<std::nullopt_t> report_unavailable(RpcClient& node, const BlockHeader& block,
                                          std::string_view what);

// Fetches blocks' receipts with eth_getBlockReceipts. Where that is missing, fails or leaves some
// out, it asks for each transaction's, within the endpoint's load. Each block needs its number,
// hash and transactions, and every receipt given carries that hash.
class ReceiptFetcher {
 public:
  explicit ReceiptFetcher(RpcClient& node) : node_(&node) {}

  // How many blocks one fetch will try.
  std::size_t blocks_at_once() const;
  // Sends the request of a fetch for the same blocks, which may follow.
  Result<> request_ahead(std::span<const BlockHeader> blocks);
  // Reads all receipts of the first few of `blocks`, at least one. Gives nothing if the node lacks
  // them or has another fork's: ask again later.
  Result<std::optional<FetchedReceipts>> fetch(std::span<const BlockHeader> blocks);

  // The two steps of `fetch`. The first may give a block only some receipts, or none; the second
  // adds those that the node has singly, and says whether that is all.
  Result<std::optional<FetchedReceipts>> fetch_by_block(std::span<const BlockHeader> blocks);
  Result<bool> complete(const BlockHeader& block, std::vector<Receipt>& receipts,
                        std::list<std::string>& bodies);

 private:
  struct Request {
    std::vector<std::string> hashes;
    Exchange exchange;
  };

  // For the first few of `blocks`.
  Result<Request> start(std::span<const BlockHeader> blocks);
  Result<> add_singly(const BlockHeader& block, std::span<const std::string_view> transactions,
                      std::vector<Receipt>& receipts, std::list<std::string>& bodies);
  Result<std::vector<Receipt>> receipts_in(const Answer& answer, const BlockHeader& block,
                                           std::list<std::string>& bodies);
  std::unexpected<Error> failure(const Answer& cause, const BlockHeader& block) const;
  // Learns from a failure to read `block` alone. Success means: ask for each transaction's.
  Result<> give_up_on_block_call(const Fault& fault, Error error, const BlockHeader& block);

  RpcClient* node_;
  ReplyParser parser_;
  std::size_t blocks_ = 4;
  std::list<Request> ahead_;  // Oldest first.
};

}  // namespace penstock::evm
