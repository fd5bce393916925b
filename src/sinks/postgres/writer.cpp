#include "sinks/postgres/writer.h"

#include <utility>

#include <fmt/format.h>

#include "postgres/errors.h"

namespace penstock::sinks::pg {
namespace {

// Small enough for the server to work on one piece while the next is encoded.
constexpr std::size_t kCopyPieceBytes = std::size_t{128} << 10U;

std::vector<postgres::Parameter> as_arrays(const std::vector<Table::Column>& columns,
                                           std::span<const Batch> batches,
                                           std::span<const RowRef> rows) {
  std::vector<postgres::Parameter> arrays;
  for (const Table::Column& column : columns) {
    arrow::ArrayVector values;
    for (const Batch& batch : batches) values.push_back(batch.rows->column(column.input_index));
    postgres::ArrayParameter array(column.type);
    for (const auto [batch, row] : rows) array.append(*values[batch], row);
    arrays.push_back(std::move(array).finish());
  }
  return arrays;
}

}  // namespace

Writer::Writer(postgres::Target target, Table table, Positions positions, std::size_t index,
               Log log)
    : connection_(std::move(target), log),
      table_(std::move(table)),
      positions_(std::move(positions)),
      index_(index),
      log_(std::move(log)) {}

Result<> Writer::commit(const engine::Commit& commit, std::stop_token stop) {
  engine::Commit clean = commit;
  std::int64_t replaced = 0;
  for (Batch& batch : clean.batches) {
    TRY(refuse_null_keys(batch, table_.key));
    replaced += TRY(replace_nul_characters(batch));
  }

  auto written = write(clean, stop);
  if (!written && written.error().code == postgres::kUniqueViolation && !table_.key.empty() &&
      upserts_left_ == 0) {
    upserts_left_ = kCleanUpsertsBeforeCopy;
    written = write(clean, stop);
  }
  if (written && replaced > 0) {
    log_.warn("{}: replaced NUL characters with U+FFFD in {} values", table_.name.quoted(),
              replaced);
  }
  return written;
}

Result<std::optional<engine::Checkpoint>> Writer::recover(std::stop_token stop) {
  return positions_.settled(connection_, index_, stop);
}

Result<> Writer::write(const engine::Commit& commit, std::stop_token stop) {
  return connection_.transaction(stop, [&]() -> Result<> {
    TRY(positions_.advance(connection_, index_, commit, stop));
    const auto& batches = commit.batches;
    if (batches.empty()) return {};
    const bool can_copy =
        upserts_left_ == 0 && table_.same_types && table_.accepts_copy && !has_deletes(batches);
    return during(can_copy ? copy(batches, stop) : upsert(batches, stop), [&] {
      return fmt::format("writing the rows of '{}' from {} to {} into {}", batches.front().stream,
                         batches.front().positions.front().unit,
                         batches.back().positions.back().unit, table_.name.quoted());
    });
  });
}

Result<> Writer::copy(std::span<const Batch> batches, std::stop_token stop) {
  TRY(connection_.execute(table_.copy_statement(), {}, stop));
  std::vector<postgres::ColumnType> types;
  types.reserve(table_.columns.size());
  for (const Table::Column& column : table_.columns) types.push_back(column.type);

  std::string piece(postgres::kCopyHeader);
  for (const Batch& batch : batches) {
    arrow::ArrayVector values;
    for (const auto& column : table_.columns)
      values.push_back(batch.rows->column(column.input_index));
    for (std::int64_t row = 0; row < batch.size(); ++row) {
      postgres::append_copy_row(piece, types, values, row);
      if (piece.size() < kCopyPieceBytes) continue;
      TRY(connection_.send_copy_data(piece, stop));
      piece.clear();
    }
  }
  TRY(connection_.send_copy_data(piece += postgres::kCopyTrailer, stop));
  return connection_.finish_copy(stop);
}

Result<> Writer::upsert(std::span<const Batch> batches, std::stop_token stop) {
  const Changes changes = net_changes(batches, table_.key, table_.on_conflict);
  if (!changes.deletes.empty()) {
    if (table_.key.empty()) {
      return fail("a row has _gs_op = 'd', and a sink without a key cannot delete",
                  "give the sink a 'primary_key', or filter such rows out in SQL");
    }
    TRY(connection_.execute(table_.delete_statement(),
                            as_arrays(table_.key_columns(), batches, changes.deletes), stop));
  }
  const postgres::Reply reply = TRY(connection_.execute(
      table_.insert_statement(), as_arrays(table_.columns, batches, changes.writes), stop));
  if (upserts_left_ == 0) return {};

  std::int64_t rows = 0;
  for (const Batch& batch : batches) rows += batch.size();
  const bool conflicted = reply.boolean(0, 0) || std::ssize(changes.writes) < rows;
  upserts_left_ = conflicted ? kCleanUpsertsBeforeCopy : upserts_left_ - 1;
  return {};
}

}  // namespace penstock::sinks::pg
