#include "lookup/postgres/poller.h"

#include <utility>

#include <absl/container/flat_hash_set.h>
#include <fmt/format.h>

#include "lookup/key_text.h"
#include "lookup/postgres/values.h"

namespace penstock::lookup::pg {
namespace {

using postgres::quote_name;
using postgres::Reply;
using std::chrono::milliseconds;

// Any more are left to the checksum.
constexpr int kMostNewRows = 100'000;
constexpr milliseconds kLongestUnpaced{50};
// A batch does not wait for a checksum that takes longer, but looks its keys up.
constexpr milliseconds kLongestAwaited{10};
constexpr int kPauseFactor = 9;

milliseconds pause_after(std::chrono::steady_clock::duration work) {
  const auto took = std::chrono::duration_cast<milliseconds>(work);
  return took > kLongestUnpaced ? took * kPauseFactor : milliseconds(0);
}

}  // namespace

Poller::Poller(Layout layout, milliseconds interval, Log log)
    : layout_(std::move(layout)), interval_(interval), log_(std::move(log)) {}

Result<> Poller::begin_reload(postgres::Connection& connection, std::stop_token stop) {
  newest_.reset();
  const Reply usable = TRY(connection.execute(R"(
      SELECT FROM pg_catalog.pg_attribute
      WHERE attrelid = $1::regclass AND attname = $2
        AND atttypid IN ('timestamptz'::regtype, 'timestamp'::regtype)
        AND has_column_privilege(attrelid, attnum, 'SELECT'))",
                                              {layout_.name.quoted(), layout_.time_column}, stop));
  if (usable.size() == 0) return {};
  const Reply newest =
      TRY(connection.execute(fmt::format("SELECT coalesce(max(t.{}), '-infinity') FROM {}",
                                         quote_name(layout_.time_column), layout_.from()),
                             {}, stop));
  newest_ = newest.text(0, 0);
  return {};
}

// One statement, so that its parts see the same rows.
std::string Poller::query(bool with_checksum) const {
  std::string no_values;
  for (std::size_t i = 0; i < layout_.columns.size(); ++i) no_values += ", NULL";
  std::string sql;
  if (newest_) {
    sql = fmt::format(
        "(SELECT 'key', {0}, {1}::text{5} FROM {2} WHERE t.{3} > $1 AND {0} IS NOT NULL LIMIT {4}) "
        "UNION ALL SELECT 'newest', max(t.{3})::text, ''{6} FROM {2} WHERE t.{3} > $1",
        layout_.stored_key(), layout_.row_hash(), layout_.from(), quote_name(layout_.time_column),
        kMostNewRows, layout_.values(), no_values);
  }
  if (!with_checksum) return sql;
  return sql + fmt::format("{}SELECT 'sum', '', sum({})::text{} FROM {} WHERE {} IS NOT NULL",
                           newest_ ? " UNION ALL " : "", layout_.row_hash(), no_values,
                           layout_.from(), layout_.stored_key());
}

Result<std::optional<ChangeFeed::Update>> Poller::changes(postgres::Connection& connection,
                                                          const Contents& cached,
                                                          std::stop_token stop) {
  began_ = Clock::now();
  const bool with_checksum = began_ >= next_checksum_;
  ChangeFeed::Update update{.is_complete = with_checksum, .is_costly = true};
  if (!with_checksum && (!newest_ || began_ < next_new_rows_)) return update;

  std::vector<postgres::Parameter> parameters;
  if (newest_) parameters.emplace_back(*newest_);
  const Reply rows = TRY(connection.transaction(stop, [&]() -> Result<Reply> {
    // Waiting for a connection or a lock is no work, and must earn no pause.
    TRY(connection.execute(fmt::format("SELECT FROM {} LIMIT 0", layout_.from()), {}, stop));
    began_ = Clock::now();
    return connection.execute(query(with_checksum), parameters, stop);
  }));
  std::uint64_t difference = -cached.checksum;
  absl::flat_hash_set<std::string> seen;
  for (int row = 0; row < rows.size(); ++row) {
    const std::string_view kind = rows.text(row, 0);
    const std::string_view text = rows.text(row, 1);
    const std::uint64_t hash = parse_hash(rows.text(row, 2));
    if (kind == "sum") {
      difference += hash;
    } else if (kind == "newest") {
      if (!text.empty()) newest_ = text;
    } else if (std::string key = normalized(text, layout_.ignore_case);
               !cached.keys.contains(key) && seen.insert(key).second) {
      update.changes.push_back({std::move(key),
                                {Presence::kAlways},
                                hash,
                                values_in(rows, row, 3, layout_.columns.size())});
      difference -= hash;
    }
  }
  if (!with_checksum) {
    next_new_rows_ = Clock::now() + pause_after(Clock::now() - began_);
  } else if (difference != 0) {
    return std::nullopt;
  } else {
    update.is_costly = Clock::now() - began_ > kLongestAwaited;
    pace_checksum();
  }
  return update;
}

void Poller::pace_checksum() {
  const milliseconds pause = pause_after(Clock::now() - began_);
  next_checksum_ = Clock::now() + pause;
  if (pause <= std::max(interval_, milliseconds(1000)) || std::exchange(has_warned_, true)) return;
  log_.warn(
      "polling {} took {} ms, so it is checked less often, and the cache can take {} s to learn "
      "of a delete or update; `cache_sync: triggers` has no such delay",
      layout_.name.quoted(), pause.count() / kPauseFactor, (pause.count() / 1000) + 1);
}

}  // namespace penstock::lookup::pg
