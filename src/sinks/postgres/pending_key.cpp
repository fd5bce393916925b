#include "sinks/postgres/pending_key.h"

#include <algorithm>
#include <utility>

#include <fmt/format.h>

#include "postgres/errors.h"

namespace penstock::sinks::pg {
namespace {

// With smaller commits Postgres has time to spare, and nothing is gained.
constexpr std::int64_t kFloodRows = 20'000;
// Their index takes well under the default `socket_timeout`.
constexpr std::int64_t kMostRowsWithoutKey = 20'000'000;
constexpr std::chrono::seconds kBetweenAttempts{10};
// New readers queue behind an ALTER TABLE that waits for an old one.
constexpr std::string_view kGiveWayToReaders = "SET LOCAL lock_timeout = '200ms'";

// Nothing else may count on the key, and nothing may keep it from being built again.
constexpr std::string_view kMayDoWithoutKey = R"(
    SELECT FROM pg_catalog.pg_class c JOIN pg_catalog.pg_constraint k ON conrelid = c.oid
    WHERE c.oid = $1::oid AND contype = 'p' AND conname = relname || '_pkey' AND relkind = 'r'
      AND pg_has_role(relowner, 'USAGE') AND NOT relhastriggers AND relreplident = 'd'
      AND (SELECT count(*) FROM pg_catalog.pg_index WHERE indrelid = c.oid) = 1
      AND NOT EXISTS (SELECT FROM pg_catalog.pg_publication)
      AND current_setting('statement_timeout') = '0' AND current_setting('temp_file_limit') = '-1'
      AND coalesce(current_setting('transaction_timeout', true), '0') = '0'
      AND (SELECT count(*) FROM {positions} WHERE target_oid = c.oid) = 1
      AND NOT EXISTS (SELECT FROM {table}))";

bool has_only_final_rows(const connector::Commit& commit) {
  return !commit.rewind && !commit.revision &&
         std::ranges::all_of(commit.batches, [&](const Batch& batch) {
           return batch.positions.back() <= commit.checkpoint.at(batch.stream).final_through;
         });
}

std::string key_name(const TableName& table) { return quote_name(table.table + "_pkey"); }

}  // namespace

PendingKey::PendingKey(const Destination& to, Connection& connection, bool may_be_pending)
    : to_(to),
      connection_(connection),
      stage_(may_be_pending ? Stage::kNeedsIndex : Stage::kWhole) {}

Result<> PendingKey::prepare_for(const connector::Commit& commit, std::stop_token stop) {
  std::int64_t rows = 0;
  for (const Batch& batch : commit.batches) rows += batch.size();
  const bool is_first = std::exchange(rows_, rows_ + rows) == 0;
  const bool is_flood =
      rows >= kFloodRows && rows_ <= kMostRowsWithoutKey && has_only_final_rows(commit);
  if (is_flood && is_first && stage_ == Stage::kWhole && sink_allows_it()) {
    const auto is_put_off = connection_.transaction(stop, [&] { return put_off(stop); });
    // A failure is left for the commit to meet. But only the reply may have been lost.
    stage_ = !is_put_off ? Stage::kNeedsIndex : *is_put_off ? Stage::kPutOff : Stage::kWhole;
    if (stage_ == Stage::kPutOff) {
      to_.log.info("{} gets its primary key after its first fill, which is faster",
                   to_.table.name.quoted());
    }
  }
  return is_flood && stage_ == Stage::kPutOff ? Result<>() : build(stop);
}

// Any further column of the key could hold a value that is too long for an index.
bool PendingKey::sink_allows_it() const {
  const Table& table = to_.table;
  const bool only_copies = table.same_types && table.accepts_copy && !to_.keeps_dead_letters;
  return only_copies && to_.table_is_new && !to_.aggregate && to_.positions.shard().empty() &&
         table.key.size() == 1 && to_.input.unique_columns.contains(table.key.front());
}

Result<bool> PendingKey::put_off(std::stop_token stop) {
  const Table& table = to_.table;
  // No other sink can open meanwhile, and no newer copy has taken over.
  TRY(postgres::lock_schema(connection_, table.name.schema, stop));
  TRY(to_.positions.lock(connection_, /*writer=*/0, stop));
  const Reply allowed =
      TRY(connection_.execute(fmt::format(kMayDoWithoutKey, fmt::arg("table", table.name.quoted()),
                                          fmt::arg("positions", to_.positions.table().quoted())),
                              {table.oid}, stop));
  if (allowed.size() == 0) return false;
  TRY(connection_.execute(
      fmt::format("{}; ALTER TABLE {} DROP CONSTRAINT {}, ADD CONSTRAINT {} CHECK ({} IS NOT NULL)",
                  kGiveWayToReaders, table.name.quoted(), key_name(table.name),
                  postgres::kPendingKey, quote_name(table.key.front())),
      {}, stop));
  return true;
}

Result<> PendingKey::build(std::stop_token stop) {
  using Clock = std::chrono::steady_clock;
  const std::string table = to_.table.name.quoted();
  if (stage_ == Stage::kWhole || Clock::now() < next_attempt_) return {};
  is_unconfirmed_ = true;
  if (stage_ != Stage::kNeedsConstraint) {
    stage_ = Stage::kNeedsIndex;
    TRY(during(connection_.transaction(stop, [&] { return create_index(stop); }),
               [&] { return "building the primary key of " + table; }));
    stage_ = Stage::kNeedsConstraint;
  }
  // The index is all that the sink needs, so a failure from here on does not hold that up.
  const auto added = connection_.transaction(stop, [&] { return add_constraint(stop); });
  if (added) {
    stage_ = Stage::kWhole;
    return {};
  }
  if (!next_attempt_) {
    to_.log.warn("{} has a unique index, which becomes its primary key later: {}", table,
                 added.error().message);
  }
  const bool may_pass = added.error().retry == Retry::kBackoff;
  next_attempt_ = may_pass ? Clock::now() + kBetweenAttempts : Clock::time_point::max();
  return {};
}

Result<> PendingKey::check_in_commit(std::stop_token stop) const {
  if (!is_unconfirmed_) return {};
  const auto owed = TRY(postgres::owed_key(connection_, to_.table.name, stop));
  if (owed && (stage_ == Stage::kWhole || owed->index.empty())) return went_back_in_time();
  return {};
}

Result<> PendingKey::create_index(std::stop_token stop) {
  const TableName& name = to_.table.name;
  // This also waits for the outcome of a `put_off` that is in doubt.
  TRY(connection_.execute(fmt::format("LOCK {} IN SHARE ROW EXCLUSIVE MODE", name.quoted()), {},
                          stop));
  const auto owed = TRY(postgres::owed_key(connection_, name, stop));
  if (!owed || !owed->index.empty()) return {};
  auto created = connection_.execute(
      fmt::format("CREATE UNIQUE INDEX ON {} ({})", name.quoted(), quote_name(owed->column)), {},
      stop);
  if (created) return {};
  Error error = std::move(created).error();
  if (error.code == postgres::kUniqueViolation)
    error.hint = "delete the row that another program has added with that key";
  if (error.code == postgres::kLacksRights)
    error.hint = "run the pipeline once under the role that owns the table";
  return std::unexpected(std::move(error));
}

Result<> PendingKey::add_constraint(std::stop_token stop) {
  const TableName& name = to_.table.name;
  const auto owed = TRY(postgres::owed_key(connection_, name, stop));
  if (!owed) return {};
  const std::string addition = owed->has_primary_key
                                   ? ""
                                   : fmt::format("ADD CONSTRAINT {} PRIMARY KEY USING INDEX {}, ",
                                                 key_name(name), quote_name(owed->index));
  TRY(connection_.execute(fmt::format("{}; ALTER TABLE {} {}DROP CONSTRAINT {}", kGiveWayToReaders,
                                      name.quoted(), addition, postgres::kPendingKey),
                          {}, stop));
  return {};
}

}  // namespace penstock::sinks::pg
