#include "sinks/outbox/outbox.h"

#include <algorithm>
#include <random>
#include <vector>

#include <arrow/array/builder_binary.h>
#include <fmt/format.h>

#include "base/batch.h"
#include "sinks/outbox/row_codec.h"

namespace penstock::sinks::outbox {
namespace {

using Blob = Database::Blob;

constexpr std::int64_t kFirstPageRows = 256;

std::string random_token() {
  std::random_device random;
  return fmt::format("{:08x}{:08x}{:08x}{:08x}", random(), random(), random(), random());
}

}  // namespace

Result<std::shared_ptr<arrow::RecordBatch>> with_operations(
    const arrow::RecordBatch& rows, const std::vector<std::string>& operations) {
  arrow::StringBuilder column;
  TRY(column.AppendValues(operations));
  const auto field = arrow::field(std::string(kOperationColumn), arrow::utf8());
  const int place = rows.schema()->GetFieldIndex(field->name());
  if (place < 0) return TRY(rows.AddColumn(rows.num_columns(), field, TRY(column.Finish())));
  return TRY(rows.SetColumn(place, field, TRY(column.Finish())));
}

Stamp Stamp::at(std::chrono::sys_seconds time) { return {random_token(), time}; }

std::string Stamp::chunk_id(std::int64_t first, std::int64_t count) const {
  return fmt::format("{}-{}-{}", token, first, count);
}

Result<> Outbox::create() {
  TRY(database_.write("CREATE TABLE @shapes (id INTEGER PRIMARY KEY, schema BLOB UNIQUE)"));
  return database_.write(
      "CREATE TABLE @outbox (number INTEGER PRIMARY KEY, route INTEGER, shape INTEGER, token TEXT,"
      " time INTEGER, operation TEXT, row BLOB)");
}

Result<> Outbox::add_places() {
  for (const std::string_view column : {"stream TEXT", "unit INTEGER", "unit_index INTEGER"}) {
    TRY(database_.write(fmt::format("ALTER TABLE @outbox ADD {}", column)));
  }
  TRY(database_.write("UPDATE @outbox SET stream = '', unit = -1, unit_index = 0"));
  return database_.write(
      "UPDATE @outbox SET (stream, unit, unit_index) = (SELECT stream, unit, unit_index FROM"
      " @journal WHERE number = @outbox.number) WHERE number IN (SELECT number FROM @journal)");
}

Result<std::int64_t> Outbox::shape_of(const arrow::Schema& schema) {
  const std::string bytes = TRY(encode_schema(schema));
  TRY(database_.write(
      "INSERT INTO @shapes SELECT (SELECT coalesce(max(id), 0) + 1 FROM @shapes), ?1"
      " WHERE NOT EXISTS (SELECT 1 FROM @shapes WHERE schema = ?1)",
      {Blob{bytes}}));
  return database_.integer("SELECT id FROM @shapes WHERE schema = ?", {Blob{bytes}});
}

Result<std::shared_ptr<arrow::Schema>> Outbox::schema_of(std::int64_t shape) {
  std::string bytes;
  TRY(database_.execute("SELECT schema FROM @shapes WHERE id = ?", {shape},
                        [&](const Database::Row& row) { bytes = row.text(0); }));
  return decode_schema(bytes);
}

Result<> Outbox::add(std::int64_t number, const StoredRow& row, const Stamp& stamp,
                     const Place& place, std::string_view operation) {
  return database_.write(
      "INSERT INTO @outbox VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?)",
      {number, row.route, row.shape, stamp.token, stamp.time.time_since_epoch().count(), operation,
       Blob{row.bytes}, place.stream, place.position.unit, place.position.index});
}

Result<std::optional<Outbox::Waiting>> Outbox::next(Share share, std::int64_t after,
                                                    ChunkLimits limits) {
  std::vector<std::string> rows;
  std::vector<std::string> operations;
  Stamp stamp;
  std::int64_t shape = 0;
  std::int64_t first = 0;
  std::int64_t last = after;
  std::size_t bytes = 0;
  bool is_whole = false;
  const auto gather = [&](const Database::Row& row) {
    bytes += row.text(5).size();
    if (rows.empty()) {
      first = row.integer(0);
      shape = row.integer(1);
      stamp = {std::string(row.text(2)),
               std::chrono::sys_seconds(std::chrono::seconds(row.integer(3)))};
    } else if (row.integer(1) != shape || row.text(2) != stamp.token || bytes > limits.bytes) {
      is_whole = true;
      return false;
    }
    last = row.integer(0);
    operations.emplace_back(row.text(4));
    rows.emplace_back(row.text(5));
    return true;
  };
  // A server sends all that is asked for, and a chunk that was halved has few of the outbox's rows.
  for (std::int64_t page = kFirstPageRows; !is_whole && std::ssize(rows) < limits.rows; page *= 8) {
    const std::int64_t most = std::min(page, limits.rows - std::ssize(rows));
    const std::int64_t read =
        TRY(database_.read_while("SELECT number, shape, token, time, operation, row FROM @outbox"
                                 " WHERE number > ? AND route % ? = ? ORDER BY number LIMIT ?",
                                 {last, share.count, share.index, most}, gather));
    is_whole |= read < most;
  }
  if (rows.empty()) return std::nullopt;

  Chunk chunk{TRY(decode_rows(TRY(schema_of(shape)), rows)),
              stamp.chunk_id(first, std::ssize(rows)), stamp.time, !operations.front().empty()};
  chunk.number = first;
  if (chunk.undoes) chunk.rows = TRY(with_operations(*chunk.rows, operations));
  return Waiting{std::move(chunk), first, last};
}

Result<> Outbox::remove_through(Share share, std::int64_t number) {
  return database_.write("DELETE FROM @outbox WHERE number <= ? AND route % ? = ?",
                         {number, share.count, share.index});
}

Result<> Outbox::halve(Share share, const Waiting& waiting) {
  const std::int64_t middle = TRY(database_.integer(
      "SELECT number FROM @outbox WHERE number >= ? AND route % ? = ? ORDER BY number"
      " LIMIT 1 OFFSET ?",
      {waiting.first_number, share.count, share.index, waiting.chunk.rows->num_rows() / 2}));
  for (const auto& [first, last] :
       {std::pair(waiting.first_number, middle - 1), std::pair(middle, waiting.last_number)}) {
    TRY(database_.write(
        "UPDATE @outbox SET token = ? WHERE number >= ? AND number <= ? AND route % ? = ?",
        {random_token(), first, last, share.count, share.index}));
  }
  return {};
}

Result<std::pair<StoredRow, Outbox::Place>> Outbox::take_out(std::int64_t number) {
  std::pair<StoredRow, Place> taken;
  TRY(database_.execute(
      "SELECT route, shape, row, stream, unit, unit_index FROM @outbox WHERE number = ?", {number},
      [&](const Database::Row& row) {
        taken.first = {row.integer(0), row.integer(1), std::string(row.text(2))};
        taken.second = {std::string(row.text(3)), {row.integer(4), row.integer(5)}};
      }));
  TRY(database_.write("DELETE FROM @outbox WHERE number = ?", {number}));
  return taken;
}

Result<std::shared_ptr<arrow::RecordBatch>> Outbox::decode(const StoredRow& row) {
  return decode_rows(TRY(schema_of(row.shape)), {&row.bytes, 1});
}

Result<bool> Outbox::has_route(std::int64_t route) {
  return TRY(database_.execute("SELECT 1 FROM @outbox WHERE route = ? LIMIT 1", {route})) > 0;
}

// Half of each token stays, so that the rows of two commits are still told apart.
Result<> Outbox::relabel() {
  return database_.write("UPDATE @outbox SET token = substr(token, 1, 16) || substr(?, 17)",
                         {random_token()});
}

Result<bool> Outbox::holds_an_undo(Share share) {
  return TRY(database_.execute(
             "SELECT 1 FROM @outbox WHERE operation <> '' AND route % ? = ? LIMIT 1",
             {share.count, share.index})) > 0;
}

Result<> Outbox::remove_writes(Share share) {
  return database_.write("DELETE FROM @outbox WHERE operation = '' AND route % ? = ?",
                         {share.count, share.index});
}

}  // namespace penstock::sinks::outbox
