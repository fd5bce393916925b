#pragma once

#include <cstdint>
#include <memory>

#include "base/error.h"
#include "devnet/bytes.h"
#include "devnet/json_writer.h"
#include "devnet/log_filter.h"

namespace penstock::devnet {

class Block {
 public:
  virtual ~Block() = default;

  // The result of eth_getBlockByNumber.
  virtual void write(JsonWriter& json, bool full_transactions) const = 0;
  // The result of eth_getBlockReceipts.
  virtual void write_receipts(JsonWriter& json) const = 0;
  // Adds the matching logs to an open array and returns their number.
  virtual std::int64_t write_logs(JsonWriter& json, const LogFilter& filter) const = 0;
};

// A chain at one moment. It never changes, so a request sees one fork and needs no lock.
class Chain {
 public:
  virtual ~Chain() = default;

  virtual std::int64_t head() const = 0;
  // `number` is from 0 to head().
  virtual std::shared_ptr<const Block> block_at(std::int64_t number) const = 0;
  // Finds orphans too. Null if there has never been such a block.
  virtual std::shared_ptr<const Block> find_block(const Word& hash) const = 0;
  // The first block from `number` on that may hold logs; above head() if none does.
  virtual std::int64_t skip_empty_blocks(std::int64_t number) const = 0;

  virtual std::shared_ptr<const Chain> after_mining(std::int64_t blocks) const = 0;
  // Replaces the last `depth` blocks with as many others.
  virtual Result<std::shared_ptr<const Chain>> after_reorg(std::int64_t depth) const = 0;
};

}  // namespace penstock::devnet
