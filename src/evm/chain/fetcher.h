#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include <arrow/type_fwd.h>

#include "base/batch.h"
#include "base/error.h"
#include "evm/chain/block.h"

namespace penstock::evm {

// All rows of some consecutive blocks of one fork.
struct BlockBatch {
  std::shared_ptr<arrow::RecordBatch> rows;  // Null if there are none.
  std::vector<Position> positions;
  std::vector<ChainCursor> blocks_with_rows;  // The follower fills in their finality.
  ChainCursor through;                        // The last block; likewise.
  // Headers of that fork, ascending and never empty. They need not be consecutive, and the last may
  // lie beyond `through`.
  std::vector<BlockHeader> headers;
  std::span<const EventLog> logs;  // If the rows are made of logs. Valid until the next read.
};

// Turns blocks into one table's rows for the follower, which decides which blocks, and whether they
// continue its chain. For one thread.
//
// A read starts at `first` and goes as far towards `last` as suits the fetcher. It gives nothing if
// the node lacks a block or is changing forks; asking again later is then the remedy.
class DatasetFetcher {
 public:
  virtual ~DatasetFetcher() = default;

  // For blocks that should not change, so it may fetch ahead. With `with_first_header`, the headers
  // begin with the first block's, and nothing fetched before the call is used.
  virtual Result<std::optional<BlockBatch>> read_final(std::int64_t first, std::int64_t last,
                                                       bool with_first_header) = 0;
  // For blocks near `head`. Every block's header is given, with the links between them checked.
  virtual Result<std::optional<BlockBatch>> read_recent(std::int64_t first, std::int64_t last,
                                                        const BlockHeader& head) = 0;

  // Before each poll. These blocks have been announced, and will likely be read next; so their
  // calls can go with the poll. Nothing in their headers is to be believed.
  virtual Result<> expect(std::span<const BlockHeader> /*announced*/) { return {}; }
  // The last batch continues the follower's chain, and has been passed on.
  virtual void confirm() {}
  // The follower is about to wait for a new block.
  virtual void rest() {}
};

}  // namespace penstock::evm
