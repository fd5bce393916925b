#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <stop_token>
#include <string>
#include <utility>
#include <vector>

#include <arrow/type_fwd.h>

#include "base/error.h"
#include "base/log.h"
#include "connector/emit.h"
#include "connector/message.h"
#include "sql/analyze/condition.h"
#include "sql/exec/context.h"

namespace penstock::inline connector {

// Inclusive bounds on the position's unit.
struct ScanFilter {
  std::optional<std::int64_t> first_unit;
  std::optional<std::int64_t> last_unit;
};

struct ReadRequest {
  Cursor after;
  ScanFilter filter;
  // At `filter.last_unit`, end. Otherwise the reader stays, to report rewinds below that bound.
  bool ends = false;
  // The rows that it must deliver. It may deliver more: the pipeline's SQL always still runs.
  sql::Condition wanted = sql::Condition::always();
  // It takes only what other readers leave of a limited rate, and gives up on units that are gone.
  bool is_background = false;
  Emit emit;  // It delivers no block before that allows.
};

// One pass over a source, driven by one thread. Destroying it cancels its requests.
class Reader {
 public:
  virtual ~Reader() = default;

  // Waits for the next message; empty at the end. After a Retry::kBackoff error the engine waits,
  // then opens a new reader after the last Progress or Rewind.
  virtual Result<std::optional<Message>> next(std::stop_token stop) = 0;
  // Whether `next` would not wait. Only a reader that queues small messages need tell.
  virtual bool has_next() const { return false; }
};

// What the engine tells a source's readers of the pipeline's conditions.
enum class Pushdown : std::uint8_t { kNothing, kStatic, kWithTables };

// What is known of a source without connecting to it.
struct SourceShape {
  std::shared_ptr<arrow::Schema> schema;
  std::vector<std::string> primary_key;
  // Other names by which SQL may refer to a column.
  std::map<std::string, std::string, std::less<>> column_aliases;
  // The column that equals the position's unit, if any: bounds on it in `filter` become the range.
  std::string unit_column;
  // Columns that hold the hash of a block, or of something that is in only one.
  std::vector<std::string> hash_columns;
  // Those of them that name a transaction, which another fork may have in another block.
  std::vector<std::string> transaction_columns;
  // What a unit is called in messages.
  std::string unit_name;
  // The range given by the source's own keys. Its start matters only to `locate`.
  ScanFilter range;
  // The rows of a unit happened together, as a block's do.
  bool has_blocks = false;
  // What it reads, such as a dataset's name. Part of a stored digest.
  std::string definition;
  // Where it reads, if neither `definition` nor its cursors' identity tells. Likewise.
  std::string location;
  // It holds back each unit until that is final.
  bool is_always_final = false;
  // The columns that are NULL in a delete that holds only its row's key, such as a tombstone.
  std::vector<std::string> left_out_of_deletes;
  Pushdown pushdown = Pushdown::kNothing;
  std::vector<sql::SearchColumn> search_columns;
};

// Where a source stands now.
struct SourceBounds {
  Cursor start;            // Where a pipeline with no stored position begins.
  std::int64_t last_unit;  // The newest unit that can be read.
  // `start` means "from now", so it differs from run to run, and the first run's must be kept.
  bool starts_now = false;
  std::int64_t final_unit = -1;  // The newest unit known to be final.
};

// A transaction of the canonical chain, as its receipt has it.
struct MinedTransaction {
  struct Event {
    std::int64_t index = 0;
    std::string address;
    std::vector<std::string> topics;
  };

  std::int64_t block = 0;
  std::string block_hash;
  std::int64_t timestamp = 0;
  bool has_reverted = false;
  std::vector<Event> logs;
};

// Safe to call from several threads. The engine repeats calls that fail with Retry::kBackoff.
class Source {
 public:
  virtual ~Source() = default;

  virtual const SourceShape& shape() const = 0;
  // Connects, and checks that the other end is the right one.
  virtual Result<SourceBounds> locate(const ScanFilter& filter, std::stop_token stop) = 0;
  // At a start: fails if the other end cannot give these rows, and tells what they will lack.
  virtual Result<> check(const sql::Condition& /*wanted*/, const Log& /*log*/,
                         std::stop_token /*stop*/) {
    return {};
  }

  // Before SQL runs on some of its rows: tells the functions that ask it for more.
  virtual void introduce(const Batch& /*rows*/, bool /*is_background*/,
                         sql::EvalContext& /*context*/) const {}

  // Before any read: every cursor that a sink or table has stored. A source that decides the order
  // of its rows itself checks here that they still mean the same rows.
  virtual Result<> adopt(const std::vector<Cursor>& /*stored*/, std::stop_token /*stop*/) {
    return {};
  }
  // `cursor` itself if it still stands; if it was orphaned, the newest cursor before it that does.
  virtual Result<Cursor> surviving(const Cursor& cursor, std::stop_token stop) = 0;
  // Any number of readers may be open at once.
  virtual std::unique_ptr<Reader> read(ReadRequest request) = 0;
  // The newest unit that `emit` allows by the latest news, at no cost. Empty if there is none.
  virtual std::optional<std::int64_t> newest_unit_seen(Emit /*emit*/) const { return std::nullopt; }
  // The newest unit that can be read, by news from after this call began.
  virtual Result<std::int64_t> newest_unit(std::stop_token stop) {
    return TRY(locate({}, std::move(stop))).last_unit;
  }

  // Empty if it reads no chain, or its node knows no mined transaction of that hash.
  virtual Result<std::optional<MinedTransaction>> find_transaction(const std::string& /*hash*/,
                                                                   std::stop_token /*stop*/) {
    return std::nullopt;
  }

  // For people: a line for each thing that a reader of these rows asks for. They may name tables.
  virtual std::vector<std::string> explain(const sql::Condition& /*wanted*/) const { return {}; }
};

}  // namespace penstock::inline connector
