#include "lookup/backfill/ranges.h"

#include <utility>

#include <fmt/format.h>

#include "postgres/binary_format.h"

namespace penstock::lookup::pg {
namespace {

using postgres::ArrayParameter;
using postgres::Connection;
using postgres::Reply;

// OFFSET keeps the search on the index, whatever the statistics say.
constexpr std::string_view kRangesInStrips = R"(
    ({part}) s, LATERAL (
      SELECT * FROM {ranges} r
      WHERE list = {list} AND serial BETWEEN s.first AND s.last AND r.chain = s.chain
        AND r.blocks && s.blocks OFFSET 0) r)";

Result<Intervals> blocks_in(std::string_view text) {
  if (auto blocks = Intervals::parse(text)) return *std::move(blocks);
  return fail("a stored range of blocks is damaged", "start over with --clear-state");
}

// Reads the columns `serial, chain, key, blocks`.
Result<KeyRange> range_in(const Reply& rows, int row) {
  Intervals blocks = TRY(blocks_in(rows.text(row, 3)));
  return KeyRange{rows.integer(row, 0), std::string(rows.text(row, 1)),
                  std::string(rows.text(row, 2)), std::move(blocks)};
}

}  // namespace

Result<RangesByKey> find_ranges(Connection& connection, const Records& records, Keys keys,
                                std::stop_token stop) {
  const Reply rows = TRY(records.execute(connection, R"(
      SELECT r.* FROM unnest((SELECT $1)) k (key), LATERAL (
        SELECT serial, chain, key, blocks FROM {ranges} r
        WHERE r.key = k.key AND list + 0 = {list} OFFSET 0) r
      UNION ALL SELECT NULL, NULL, NULL, NULL
      WHERE NOT EXISTS (SELECT FROM {lists} WHERE id = {list} AND newest >= {newest}))",
                                         {ArrayParameter::of_texts(keys)}, stop));
  RangesByKey found;
  for (int row = 0; row < rows.size(); ++row) {
    if (rows.text(row, 0).empty()) return progress_lost();
    KeyRange range = TRY(range_in(rows, row));
    found[range.key].push_back(std::move(range));
  }
  return found;
}

Result<std::vector<KeyRange>> ranges_in(Connection& connection, const Records& records,
                                        const RegionsByChain& region, std::size_t most,
                                        std::stop_token stop) {
  Parameters parameters;
  const std::string strips = strips_of(region, parameters);
  const Reply rows = TRY(records.execute(
      connection,
      fmt::format("SELECT serial, r.chain, key, r.blocks FROM {} LIMIT {}", kRangesInStrips, most),
      parameters, stop, strips));
  std::vector<KeyRange> found;
  found.reserve(rows.size());
  for (int row = 0; row < rows.size(); ++row) found.push_back(TRY(range_in(rows, row)));
  return found;
}

Result<Intervals> covered_blocks(Connection& connection, const Records& records,
                                 const RegionsByChain& region, std::stop_token stop) {
  Parameters parameters;
  const std::string strips = strips_of(region, parameters);
  const Reply all = TRY(records.execute(
      connection,
      fmt::format("SELECT coalesce(range_agg(part), int8multirange()) FROM "
                  "(SELECT DISTINCT unnest(r.blocks * s.blocks) AS part FROM {}) parts",
                  kRangesInStrips),
      parameters, stop, strips));
  return blocks_in(all.text(0, 0));
}

Result<> store_ranges(Connection& connection, const Records& records,
                      std::span<const KeyRange> ranges, std::stop_token stop) {
  if (ranges.empty()) return {};
  std::vector<std::int64_t> serials;
  std::vector<std::string_view> chains;
  std::vector<std::string_view> keys;
  std::vector<std::string> blocks;
  for (const KeyRange& range : ranges) {
    serials.push_back(range.serial);
    chains.emplace_back(range.chain);
    keys.emplace_back(range.key);
    blocks.push_back(range.blocks.text());
  }
  TRY(records.execute(
      connection, R"(
      WITH given AS (
        SELECT serial, chain, key, blocks::int8multirange
        FROM unnest($1, $2, $3, $4) g (serial, chain, key, blocks)),
      gone AS (
        DELETE FROM {ranges} WHERE ctid = ANY (ARRAY(
          SELECT r.ctid FROM given g, LATERAL (
            SELECT ctid FROM {ranges} r
            WHERE list = {list} AND r.serial = g.serial AND r.chain = g.chain OFFSET 0) r
          WHERE isempty(g.blocks))))
      INSERT INTO {ranges} (list, serial, chain, key, blocks)
      SELECT {list}, * FROM given WHERE NOT isempty(blocks)
      ON CONFLICT (list, serial, chain) DO UPDATE SET blocks = excluded.blocks)",
      {ArrayParameter::of_integers(serials), ArrayParameter::of_texts(chains),
       ArrayParameter::of_texts(keys),
       ArrayParameter::of_texts(std::vector<std::string_view>(blocks.begin(), blocks.end()))},
      stop));
  return {};
}

}  // namespace penstock::lookup::pg
