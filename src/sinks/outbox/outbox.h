#pragma once

#include <chrono>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <utility>

#include "base/batch.h"
#include "base/database.h"
#include "sinks/outbox/receiver.h"

namespace penstock::sinks::outbox {

// The rows of one writer: those whose route is `index` modulo `count`.
struct Share {
  std::int64_t index = 0;
  std::int64_t count = 1;
};

// What the chunks of one commit have in common.
struct Stamp {
  std::string token;  // Random.
  std::chrono::sys_seconds time;

  static Stamp at(std::chrono::sys_seconds time);
  std::string chunk_id(std::int64_t first, std::int64_t count) const;
};

// A row as it is stored.
struct StoredRow {
  std::int64_t route = 0;
  std::int64_t shape = 0;  // Its schema's number.
  std::string bytes;
};

struct ChunkLimits {
  std::int64_t rows = 0;
  std::size_t bytes = 0;

  bool operator==(const ChunkLimits&) const = default;
};

// With these as their `_gs_op`.
Result<std::shared_ptr<arrow::RecordBatch>> with_operations(
    const arrow::RecordBatch& rows, const std::vector<std::string>& operations);

// Rows that are to be sent, in order, from before the first attempt until they are confirmed. Part
// of a StateStore, whose transactions it joins.
class Outbox {
 public:
  struct Waiting {
    Chunk chunk;
    std::int64_t first_number = 0;
    std::int64_t last_number = 0;
  };

  // Where a row is from. That of an undo does not say, nor a final one of version 1.
  struct Place {
    std::string stream;
    Position position;
  };

  explicit Outbox(Database& database) : database_(database) {}

  Result<> create();
  // Brings it from version 1, as `create` makes it, to version 2.
  Result<> add_places();
  Result<std::int64_t> shape_of(const arrow::Schema& schema);
  // Numbers must rise. The rows of an undo are sent as `operation`; others have none.
  Result<> add(std::int64_t number, const StoredRow& row, const Stamp& stamp, const Place& place,
               std::string_view operation = {});
  // The chunk that follows the row numbered `after`. The same rows and limits give the same one.
  Result<std::optional<Waiting>> next(Share share, std::int64_t after, ChunkLimits limits);
  Result<> remove_through(Share share, std::int64_t number);

  // Cuts a chunk of several rows in two, with ids of their own. Other chunks stay as they are.
  Result<> halve(Share share, const Waiting& waiting);
  Result<std::pair<StoredRow, Place>> take_out(std::int64_t number);
  Result<std::shared_ptr<arrow::RecordBatch>> decode(const StoredRow& row);
  Result<bool> has_route(std::int64_t route);

  // Gives every chunk another id.
  Result<> relabel();

  Result<bool> holds_an_undo(Share share);
  // Removes all but undos.
  Result<> remove_writes(Share share);

 private:
  Result<std::shared_ptr<arrow::Schema>> schema_of(std::int64_t shape);

  Database& database_;
};

}  // namespace penstock::sinks::outbox
