#pragma once

#include <cstdint>
#include <memory>

#include "base/error.h"
#include "devnet/bytes.h"
#include "devnet/contracts.h"
#include "devnet/frames.h"
#include "devnet/habits.h"
#include "devnet/json_writer.h"
#include "devnet/log_filter.h"

namespace penstock::devnet {

struct Header {
  std::int64_t number = 0;
  std::int64_t timestamp = 0;
  Word hash{};
  Word parent_hash{};
};

// Of `habits`, a block heeds only those that change how it is written.
class Block {
 public:
  virtual ~Block() = default;

  virtual const Header& header() const = 0;

  // The result of eth_getBlockByNumber.
  virtual void write(JsonWriter& json, bool full_transactions, const Habits& habits) const = 0;
  // The result of eth_getBlockReceipts.
  virtual void write_receipts(JsonWriter& json, const Habits& habits) const = 0;
  // The result of eth_getTransactionReceipt.
  virtual void write_receipt(JsonWriter& json, const Word& transaction,
                             const Habits& habits) const = 0;
  // The result of debug_traceBlockByHash with callTracer, or else of trace_block.
  virtual Result<> write_traces(JsonWriter& json, bool is_nested, const Habits& habits) const = 0;
  // Adds the first `room` entries of trace_block that pass to an open array, and returns how many.
  virtual Result<std::int64_t> write_some_traces(JsonWriter& json, const TraceFilter& filter,
                                                 std::int64_t room) const = 0;
  // The result of eth_call.
  virtual Result<Returned> call(const Address& to, std::span<const std::uint8_t> data,
                                const Habits& habits) const = 0;
  // Adds the first `room` matching logs to an open array, and returns how many match in all.
  virtual std::int64_t write_logs(JsonWriter& json, const LogFilter& filter, std::int64_t room,
                                  const Habits& habits) const = 0;
};

// A chain at one moment. It never changes, so a request sees one fork and needs no lock.
class Chain {
 public:
  virtual ~Chain() = default;

  virtual bool is_simulated() const = 0;
  virtual std::int64_t head() const = 0;
  // Whether that height has no block, on any fork. That is never so of the head, or twice in a row.
  virtual bool skips(std::int64_t number) const = 0;
  // `number` is from 0 to head(), and not skipped.
  virtual std::shared_ptr<const Block> block_at(std::int64_t number) const = 0;
  // Finds orphans too. Null if there has never been such a block.
  virtual std::shared_ptr<const Block> find_block(const Word& hash) const = 0;
  // The only block that can hold the transaction, which may be an orphan; or null.
  virtual std::shared_ptr<const Block> find_block_of(const Word& transaction) const = 0;
  // The first block from `number` on that may hold logs; above head() if none does.
  virtual std::int64_t skip_empty_blocks(std::int64_t number) const = 0;

  bool is_canonical(const Block& block) const {
    const Header& header = block.header();
    return header.number <= head() && block_at(header.number)->header().hash == header.hash;
  }

  virtual std::shared_ptr<const Chain> after_mining(std::int64_t blocks) const = 0;
  // Replaces the blocks of the last `depth` heights with others.
  virtual Result<std::shared_ptr<const Chain>> after_reorg(std::int64_t depth) const = 0;
  // Forgets the blocks of the last `depth` heights. Mining then makes others.
  virtual Result<std::shared_ptr<const Chain>> after_revert(std::int64_t depth) const = 0;
};

}  // namespace penstock::devnet
