#include "state/postgres_database.h"

#include <random>
#include <ranges>
#include <utility>
#include <vector>

#include <fmt/format.h>

#include "base/retry.h"
#include "base/text/hex.h"
#include "postgres/durability.h"
#include "state/dialect.h"

namespace penstock::state {
namespace {

constexpr std::size_t kMostQueuedBytes = std::size_t{1} << 20U;

// They lead every message, since a pooler keeps nothing between transactions. These tables fill and
// empty faster than their statistics follow, so the planner is held to the indexes.
constexpr std::string_view kSettings =
    "SET LOCAL search_path = penstock_state; SET LOCAL bytea_output = hex; SET LOCAL jit = off; "
    "SET LOCAL enable_seqscan = off; SET LOCAL enable_bitmapscan = off; ";

std::int64_t random_id() {
  std::random_device entropy;
  return std::uniform_int_distribution<std::int64_t>(1)(entropy);
}

// `bytes` keeps what the value points to.
Database::Value value_in(const postgres::Reply& reply, int row, int column, std::string& bytes) {
  if (reply.is_null(row, column)) return {};
  const std::string_view text = reply.text(row, column);
  if (!text.starts_with("\\x")) return reply.integer(row, column);
  bytes.resize((text.size() / 2) - 1);
  decode_hex(text.substr(2), {reinterpret_cast<std::uint8_t*>(bytes.data()), bytes.size()});
  return Database::Blob{bytes};
}

}  // namespace

PostgresDatabase::PostgresDatabase(postgres::Target target, const Log& log, std::int64_t id,
                                   std::string place, std::string_view if_damaged)
    : Database(std::move(place), if_damaged),
      connection_(std::move(target), log, std::string(kSchema)),
      log_(log),
      id_(id),
      prefix_(fmt::format("_penstock_{}_", id)) {}

Result<std::int64_t> PostgresDatabase::run(std::string_view sql, Values parameters,
                                           const VisitWhile& visit) {
  close_inserts();
  append_in_postgres(queued_, sql, parameters, prefix_);
  const postgres::Reply reply = TRY(send());
  if (reply.columns() == 0) return reply.affected_rows();
  std::vector<Value> values(reply.columns());
  std::vector<std::string> bytes(values.size());
  for (int row = 0; row < reply.size(); ++row) {
    for (int column = 0; column < reply.columns(); ++column)
      values[column] = value_in(reply, row, column, bytes[column]);
    if (!visit(Row{values})) return row + 1;
  }
  return reply.size();
}

Result<> PostgresDatabase::queue(std::string_view sql, Values parameters) {
  constexpr std::string_view kValues = " VALUES ";
  const std::size_t values = sql.find(kValues);
  if (values != std::string_view::npos && sql.ends_with("?)") && !sql.contains("ON CONFLICT")) {
    std::string& statement = inserts_[std::string(sql)];
    const std::size_t before = statement.size();
    if (before > 0) statement += ',';
    append_in_postgres(statement, before > 0 ? sql.substr(values + kValues.size()) : sql,
                       parameters, prefix_);
    insert_bytes_ += statement.size() - before;
  } else {
    close_inserts();
    append_in_postgres(queued_, sql, parameters, prefix_);
    queued_ += ';';
  }
  if (!is_in_transaction_ || queued_.size() + insert_bytes_ > kMostQueuedBytes) TRY(send());
  return {};
}

void PostgresDatabase::close_inserts() {
  for (const std::string& statement : std::views::values(inserts_)) (queued_ += statement) += ';';
  inserts_.clear();
  insert_bytes_ = 0;
}

Result<postgres::Reply> PostgresDatabase::send() {
  close_inserts();
  auto reply = connection_.execute(std::string(kSettings) + std::exchange(queued_, {}), {}, stop_);
  return during(std::move(reply), [&] { return place(); });
}

Result<bool> PostgresDatabase::has_table(std::string_view name) {
  return TRY(execute(fmt::format("SELECT 1 WHERE to_regclass('@{}') IS NOT NULL", name))) > 0;
}

Result<std::int64_t> PostgresDatabase::user_version() {
  return integer(fmt::format("SELECT user_version FROM {} WHERE id = ?", kStores), {id_});
}

Result<> PostgresDatabase::set_user_version(std::int64_t version) {
  return write(fmt::format("UPDATE {} SET user_version = ? WHERE id = ?", kStores), {version, id_});
}

Result<bool> PostgresDatabase::is_at(const Address& address) {
  const auto found =
      TRY(connection_.execute(fmt::format("SELECT FROM {} WHERE id = $1 AND path = $2", kStores),
                              {id_, address.path().string()}, stop_));
  return found.size() > 0;
}

Result<> PostgresDatabase::readdress(const Address& address, bool was_moved) {
  TRY(connection_.execute(
      fmt::format("UPDATE {} SET pipeline = $2, path = $3, name = $4, shard = $5, was_moved = $6 "
                  "WHERE id = $1",
                  kStores),
      {id_, address.pipeline, address.path().string(), address.name, address.shard,
       std::string(was_moved ? "t" : "f")},
      stop_));
  return {};
}

Result<> PostgresDatabase::within(Access access, const std::function<Result<>()>& body) {
  if (is_in_transaction_) return body();
  if (lost_) return std::unexpected(*lost_);
  Signature attempt;
  bool is_committing = false;
  const auto work = [&]() -> Result<> {
    const Signature stored = TRY(lock());
    if (stored.revision <= confirmed_.revision && stored != confirmed_)
      return lose_track("has lost commits that it had confirmed");
    attempt = {stored.revision + 1, random_id()};
    // A request is sent, or a file deleted, on the strength of this commit.
    TRY(write(fmt::format("SELECT {}", postgres::kCommitDurably)));
    TRY(body());
    TRY(execute(fmt::format("UPDATE {} SET revision = ?, commit_id = ? WHERE id = ?", kStores),
                {attempt.revision, attempt.commit_id, id_}));
    is_committing = true;
    return {};
  };
  is_in_transaction_ = true;
  auto done = access == Access::kRead ? connection_.snapshot(stop_, body)
                                      : connection_.transaction(stop_, work);
  is_in_transaction_ = false;
  close_inserts();
  queued_.clear();
  if (!is_committing) return done;
  if (!done) TRY(settle(attempt, std::move(done).error()));
  confirmed_ = attempt;
  return {};
}

Result<PostgresDatabase::Signature> PostgresDatabase::lock() {
  Signature stored;
  const std::int64_t rows = TRY(
      execute(fmt::format("SELECT revision, commit_id FROM {} WHERE id = ? FOR UPDATE", kStores),
              {id_}, [&](const Row& row) { stored = {row.integer(0), row.integer(1)}; }));
  if (rows == 0) return lose_track("has been removed");
  return stored;
}

// Succeeds if the commit happened. The lock waits for one that is still under way.
Result<> PostgresDatabase::settle(Signature attempt, Error failure) {
  const auto stored = retry("finding out whether a commit arrived", log_, stop_,
                            [&] { return connection_.transaction(stop_, [&] { return lock(); }); });
  if (stored && *stored == attempt) return {};
  if (stored && stored->revision < attempt.revision) return std::unexpected(std::move(failure));
  auto unknown = lose_track("may or may not have taken a commit");
  return stored ? unknown : std::unexpected(stored.error());
}

std::unexpected<Error> PostgresDatabase::lose_track(std::string_view cause) {
  lost_ = {.message = fmt::format("{} {}", place(), cause), .retry = Retry::kResume};
  return std::unexpected(*lost_);
}

}  // namespace penstock::state
