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
#include "evm/block.h"
#include "evm/reply_parser.h"
#include "evm/rpc_client.h"

namespace penstock::evm {

struct FetchedReceipts {
  // For each block, a receipt for each of its transactions in their order, and then any that the
  // block does not list (Polygon's state sync).
  std::vector<std::vector<Receipt>> blocks;
  std::list<std::string> bodies;  // What `blocks` points into.
};

// The Error::code of a node that answered, but not with receipts.
inline constexpr std::string_view kNoReceipts = "no receipts";

// Fetches blocks' receipts with eth_getBlockReceipts. Where that is missing, fails or leaves some
// out, it asks for each transaction's, within the endpoint's load.
class ReceiptFetcher {
 public:
  explicit ReceiptFetcher(RpcClient& node) : node_(&node) {}

  // How many blocks one fetch will try.
  std::size_t blocks_at_once() const;
  // Reads the first few of `blocks`, at least one; each needs its number, hash and transactions.
  // The receipts are complete and carry their block's hash. Gives nothing if the node lacks them or
  // has another fork's: ask again later.
  Result<std::optional<FetchedReceipts>> fetch(std::span<const BlockHeader> blocks);

 private:
  // False if the node lacks any of the receipts that `receipts` is short of.
  Result<bool> complete(const BlockHeader& block, std::vector<Receipt>& receipts,
                        std::list<std::string>& bodies);
  Result<std::vector<Receipt>> receipts_in(const Answer& answer, const BlockHeader& block,
                                           std::list<std::string>& bodies);
  std::unexpected<Error> failure(const Answer& cause, const BlockHeader& block) const;
  // Learns from a failure to read `block` alone. Success means: ask for each transaction's.
  Result<> give_up_on_block_call(const Fault& fault, Error error, const BlockHeader& block);

  RpcClient* node_;
  ReplyParser parser_;
  std::size_t blocks_ = 4;
};

}  // namespace penstock::evm
