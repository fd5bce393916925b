#include "sinks/postgres/letters/row_keys.h"

#include <map>
#include <utility>

#include <fmt/format.h>

#include "sinks/postgres/rows/rejection.h"
#include "sinks/postgres/undo/journal.h"

namespace penstock::sinks::pg {

std::string RowKeys::prefix() const { return stored_key(columns()) + '='; }

// Totals keep each stream's keys apart.
std::string RowKeys::named(std::int64_t hash, const Change& change) const {
  return fmt::format("{}{:x}{}", prefix(), hash,
                     to_.aggregate ? " in " + change.batch->stream : "");
}

Result<std::vector<std::string>> RowKeys::of(Connection& connection, Changes changes,
                                             std::stop_token stop) const {
  const std::vector<std::int64_t> hashes =
      to_.aggregate ? routes_of(changes, columns())
                    : TRY(Journal(to_.table, {}).routes(connection, changes, stop));
  std::vector<std::string> keys;
  keys.reserve(hashes.size());
  for (std::size_t i = 0; i < hashes.size(); ++i) keys.push_back(named(hashes[i], changes[i]));
  return keys;
}

Result<std::optional<std::string>> RowKeys::of_rejected(Connection& connection,
                                                        const Change& change,
                                                        std::stop_token stop) const {
  if (columns().empty()) return std::nullopt;
  std::string as_given = named(routes_of({&change, 1}, columns()).front(), change);
  if (to_.aggregate || !to_.table.merges_keys()) return as_given;
  TRY(connection.execute("SAVEPOINT row_key", {}, stop));
  auto keys = of(connection, {&change, 1}, stop);
  if (!keys && !is_rejection(keys.error())) return std::unexpected(std::move(keys).error());
  TRY(connection.execute("ROLLBACK TO row_key; RELEASE row_key", {}, stop));
  return keys ? keys->front() : as_given;
}

Result<> RowKeys::overtake(Connection& connection, Changes changes,
                           std::span<const Rejected> rejected, std::int64_t step,
                           std::stop_token stop) const {
  if (columns().empty()) return {};
  std::vector<Change> taken;
  std::vector<std::int64_t> follows;
  for (const Change& change : changes) {
    if (!rejected.empty() && rejected.front().change.batch == change.batch &&
        rejected.front().change.row == change.row) {
      rejected = rejected.subspan(1);
      ++step;
    } else {
      taken.push_back(change);
      follows.push_back(step);
    }
  }
  if (taken.empty()) return {};
  std::vector<std::string> keys = TRY(of(connection, taken, stop));
  std::map<std::string, std::vector<Overtaker>> by_stream;
  for (std::size_t i = 0; i < taken.size(); ++i) {
    Position position = taken[i].position();
    // A revision gives what its whole block leaves. In totals, the rows of one position all count.
    if (taken[i].revises) position = Position::end_of(position.unit);
    if (to_.aggregate && !taken[i].deletes) --position.index;
    by_stream[taken[i].batch->stream].push_back({std::move(keys[i]), position, follows[i]});
  }
  for (const auto& [stream, rows] : by_stream) {
    TRY(to_.dead_letters.note_overtakers(connection, scope_, stream, rows, stop));
  }
  return {};
}

Result<> RowKeys::forget_others(Connection& connection, std::stop_token stop) const {
  if (!TRY(to_.dead_letters.follows_keys(connection, stop))) return {};
  return to_.dead_letters.amend(
      connection,
      fmt::format("{} AND NOT starts_with(row_key, {})", scope_.all(), quote_literal(prefix())),
      JsonObject().add("row_key", std::optional<std::string>()), stop);
}

}  // namespace penstock::sinks::pg
