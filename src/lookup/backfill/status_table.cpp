#include "lookup/backfill/status_table.h"

#include <vector>

#include <fmt/format.h>

#include "postgres/binary_format.h"

namespace penstock::lookup::pg {
namespace {

using postgres::ArrayParameter;
using postgres::Reply;

// Follows a query `changed` that returns rows of the table.
constexpr std::string_view kAnnouncement = R"(
    SELECT count(pg_notify('penstock_backfill', json_build_object(
             'pipeline', pipeline, 'target', target, 'key', key, 'state', state)::text))
    FROM changed WHERE state IN ('done', 'failed'))";

// OFFSET keeps the search on the index, whatever the statistics say.
constexpr std::string_view kRowsOfKeys = R"(
    ctid = ANY (ARRAY(SELECT s.ctid FROM unnest((SELECT $1)) k (key), LATERAL (
      SELECT ctid FROM {status} s WHERE s.key = k.key AND {mine} OFFSET 0) s)))";

}  // namespace

Result<> StatusTable::enter(std::span<const Entry> entries) const {
  std::vector<std::string_view> gone;
  std::vector<std::string_view> keys;
  std::vector<std::int64_t> serials;
  std::vector<std::int64_t> asked;
  std::vector<std::int64_t> firsts;
  std::vector<std::int64_t> lasts;
  for (const auto& [edit, serial, blocks] : entries) {
    (edit->is_present ? keys : gone).emplace_back(edit->key);
    if (!edit->is_present) continue;
    serials.push_back(serial);
    asked.push_back(edit->asked.value_or(-1));
    firsts.push_back(blocks.first);
    lasts.push_back(blocks.last);
  }
  if (!gone.empty()) {
    TRY(records.execute(connection, fmt::format("DELETE FROM {{status}} WHERE {}", kRowsOfKeys),
                        {ArrayParameter::of_texts(gone)}, stop));
  }
  if (keys.empty()) return {};
  TRY(records.execute(connection, R"(
      INSERT INTO {status} (pipeline, target, state, key, serial, asked_from, from_block, to_block)
      SELECT $1, $2, 'waiting', key, serial, nullif(asked, -1), first, last
      FROM unnest($3, $4, $5, $6, $7) n (key, serial, asked, first, last)
      ON CONFLICT (key, pipeline, target) DO UPDATE
      SET (state, serial, asked_from, from_block, to_block, done_through, error, updated_at) =
          ('waiting', excluded.serial, excluded.asked_from, excluded.from_block, excluded.to_block,
           NULL, NULL, now()))",
                      {records.settings().pipeline, records.settings().layout.name.table,
                       ArrayParameter::of_texts(keys), ArrayParameter::of_integers(serials),
                       ArrayParameter::of_integers(asked), ArrayParameter::of_integers(firsts),
                       ArrayParameter::of_integers(lasts)},
                      stop));
  return {};
}

// No key asks for block -1, so it counts as edited, and no report reaches this serial.
constexpr std::string_view kRetry = R"(
    UPDATE {status} SET state = 'waiting', asked_from = -1, serial = 9223372036854775807,
                        error = NULL, updated_at = now())";

Result<> StatusTable::retry_all() const {
  TRY(records.execute(connection, fmt::format("{} WHERE {{mine}}", kRetry), {}, stop));
  return {};
}

Result<> StatusTable::retry_failed(std::optional<Keys> keys) const {
  Parameters parameters;
  if (keys) parameters.push_back(ArrayParameter::of_texts(*keys));
  TRY(records.execute(
      connection,
      fmt::format("{} WHERE state = 'failed' AND {}", kRetry, keys ? kRowsOfKeys : "{mine}"),
      parameters, stop));
  return {};
}

Result<bool> StatusTable::has_retries() const {
  return TRY(records.execute(connection,
                             "SELECT FROM {status} WHERE state <> 'done' AND serial = $1 AND "
                             "{mine} ORDER BY serial LIMIT 1",
                             {std::int64_t{INT64_MAX}}, stop))
             .size() > 0;
}

Result<> StatusTable::fail_keys(Keys keys, const std::string& error) const {
  TRY(records.execute(connection,
                      fmt::format(R"(
      WITH changed AS (
        UPDATE {{status}} SET state = 'failed', error = $2, updated_at = now()
        WHERE state <> 'failed' AND {} RETURNING *) {})",
                                  kRowsOfKeys, kAnnouncement),
                      {ArrayParameter::of_texts(keys), error}, stop));
  return {};
}

Result<Interval> StatusTable::reopen(const RegionsByChain& owed) const {
  Parameters parameters;
  const std::string strips = strips_of(owed, parameters);
  TRY(records.execute(connection, R"(
      WITH owed AS MATERIALIZED ({part})
      UPDATE {status} s SET state = 'waiting', done_through = NULL, updated_at = now()
      WHERE {mine} AND state = 'done' AND to_block >= (SELECT min(lower(blocks)) FROM owed)
        AND to_block >= (
          SELECT min(lower(r.blocks * o.blocks)) FROM owed o, (
            SELECT * FROM {ranges} r WHERE r.key = s.key AND list + 0 = {list} OFFSET 0) r
          WHERE r.chain = o.chain AND r.serial BETWEEN first AND last))",
                      parameters, stop, strips));
  const Reply ends = TRY(records.execute(connection, R"(
      SELECT coalesce(min(least(s.serial, r.serial)), 1),
             coalesce(max(greatest(CASE WHEN s.serial <= {newest} THEN s.serial END, r.serial)), 0)
      FROM {status} s LEFT JOIN {ranges} r ON r.key = s.key AND list = {list}
      WHERE {mine} AND state <> 'done')",
                                         {}, stop));
  return Interval{ends.integer(0, 0), ends.integer(0, 1)};
}

Result<> StatusTable::report(Interval serials, const Report& report,
                             const RegionsByChain& owed) const {
  Parameters parameters{serials.first, serials.last, report.newest, report.running.text()};
  const std::string owed_strips = strips_of(owed, parameters);
  const std::string due_strips = strips_of({{"", report.due}}, parameters);
  TRY(records.execute(connection,
                      fmt::format(R"(
      WITH owed AS MATERIALIZED ({}), due AS MATERIALIZED ({}),
      concerned AS (
        SELECT key FROM {{ranges}} WHERE list = {{list}} AND serial BETWEEN $1 AND $2 UNION
        SELECT key FROM {{status}} WHERE {{mine}} AND state <> 'done' AND serial BETWEEN $1 AND $2),
      found AS MATERIALIZED (
        SELECT s.*, (SELECT min(lower(r.blocks * o.blocks)) FROM owed o, (
                       SELECT * FROM {{ranges}} r
                       WHERE r.key = c.key AND list + 0 = {{list}} OFFSET 0) r
                     WHERE r.chain = o.chain AND r.serial BETWEEN first AND last) AS next,
               coalesce((SELECT upper(blocks) - 1 FROM due WHERE s.serial BETWEEN first AND last),
                        s.to_block) AS last
        FROM concerned c, LATERAL (
          SELECT ctid AS address, * FROM {{status}} s WHERE s.key = c.key AND {{mine}} OFFSET 0) s
        WHERE state IN ('waiting', 'running') AND s.serial <= $3),
      judged AS MATERIALIZED (
        SELECT address, last,
               CASE WHEN next IS NULL THEN 'done'
                    WHEN next > from_block OR serial <@ $4::int8multirange THEN 'running'
                    ELSE 'waiting' END AS state,
               CASE WHEN next IS NULL THEN last WHEN next > from_block THEN next - 1 END AS through
        FROM found),
      changed AS (
        UPDATE {{status}} s
        SET state = j.state, to_block = j.last, done_through = j.through, updated_at = now()
        FROM judged j WHERE s.ctid = j.address AND s.ctid = ANY (ARRAY(SELECT address FROM judged))
          AND (s.state, to_block, done_through) IS DISTINCT FROM (j.state, j.last, j.through)
        RETURNING s.*) {})",
                                  owed_strips, due_strips, kAnnouncement),
                      parameters, stop));
  return {};
}

Result<Backlog> StatusTable::backlog(std::optional<Keys> keys) const {
  Parameters parameters;
  if (keys) parameters.push_back(ArrayParameter::of_texts(*keys));
  const Reply sums =
      TRY(records.execute(connection,
                          fmt::format(R"(
      SELECT count(blocks_left), count(*) FILTER (WHERE state = 'failed'), max(blocks_left),
             least(coalesce(sum(blocks_left), 0), 9e18)::bigint, count(*),
             min(format('for %L, %s', key, error)) FILTER (WHERE state = 'failed')
      FROM (SELECT key, state, error, CASE WHEN state IN ('waiting', 'running') THEN
                     greatest(to_block - coalesce(done_through, from_block - 1), 0) END AS blocks_left
            FROM {{status}} WHERE {}) keys)",
                                      keys ? kRowsOfKeys : "{mine} AND state <> 'done'"),
                          parameters, stop));
  return Backlog{.waiting = sums.integer(0, 0),
                 .failed = sums.integer(0, 1),
                 .blocks_left = sums.integer(0, 2),
                 .work_left = static_cast<double>(sums.integer(0, 3)),
                 .error = std::string(sums.text(0, 5)),
                 .unseen = keys ? std::ssize(*keys) - sums.integer(0, 4) : 0};
}

Result<std::int64_t> StatusTable::count_outdated(std::span<const Edit> edits,
                                                 std::optional<std::int64_t> by_default) const {
  std::vector<std::string_view> keys;
  std::vector<std::int64_t> asked;
  for (const Edit& edit : edits) {
    keys.emplace_back(edit.key);
    asked.push_back(edit.asked.value_or(-1));
  }
  const Reply count =
      TRY(records.execute(connection, R"(
      SELECT count(*) FROM {status} JOIN unnest($1, $2) n (key, asked) USING (key)
      WHERE {mine} AND (coalesce(asked_from, -1) <> asked OR asked < 0 AND from_block > $3))",
                          {ArrayParameter::of_texts(keys), ArrayParameter::of_integers(asked),
                           by_default.value_or(Interval::kEndless)},
                          stop));
  return count.integer(0, 0);
}

}  // namespace penstock::lookup::pg
