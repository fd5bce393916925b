#include "lookup/backfill/records.h"

#include <algorithm>
#include <array>
#include <utility>

#include <fmt/format.h>

#include "lookup/store.h"
#include "postgres/binary_format.h"
#include "postgres/catalog.h"
#include "postgres/durability.h"
#include "postgres/errors.h"

namespace penstock::lookup::pg {
namespace {

using postgres::ArrayParameter;
using postgres::Connection;
using postgres::quote_literal;
using postgres::Reply;

constexpr std::int64_t kBackfillVersion = 1;

// Ends the `defaults` of a list that a rebuild has made.
constexpr std::string_view kRebuildMark = " rebuild";

struct OwnTable {
  std::string_view suffix;
  std::string_view definition;
  std::string_view index;
};

constexpr OwnTable kLists{"backfill_lists", R"(
    id bigint PRIMARY KEY,
    pipeline text NOT NULL,
    target text NOT NULL,
    format_version integer NOT NULL,
    epoch bigint NOT NULL,
    newest bigint NOT NULL DEFAULT 0,
    defaults text NOT NULL,
    UNIQUE (pipeline, target))"};

constexpr OwnTable kRanges{"backfill_ranges", R"(
    list bigint NOT NULL,
    serial bigint NOT NULL,
    chain text COLLATE "C" NOT NULL,
    key text COLLATE "C" NOT NULL,
    blocks int8multirange NOT NULL,
    PRIMARY KEY (list, serial, chain))",
                           "(key)"};

constexpr OwnTable kStatus{"backfills", R"(
    pipeline text NOT NULL,
    target text NOT NULL,
    key text COLLATE "C" NOT NULL,
    state text NOT NULL,
    from_block bigint NOT NULL,
    to_block bigint NOT NULL,
    done_through bigint,
    error text,
    updated_at timestamptz NOT NULL DEFAULT now(),
    asked_from bigint,
    serial bigint NOT NULL,
    PRIMARY KEY (key, pipeline, target))",
                           "(serial) WHERE state <> 'done'"};

constexpr OwnTable kValues{"backfill_values", R"(
    list bigint NOT NULL,
    key text COLLATE "C" NOT NULL,
    columns jsonb NOT NULL,
    PRIMARY KEY (list, key))"};

std::vector<OwnTable> own_tables(const Layout& layout) {
  if (layout.columns.empty()) return {kLists, kRanges, kStatus};
  return {kLists, kRanges, kStatus, kValues};
}

// A writer may commit a receipt for a serial even after a crash, which must not have taken it back.
using postgres::kCommitDurably;

}  // namespace

Result<bool> Records::exist(Connection& connection, std::stop_token stop) const {
  return postgres::exists(connection, settings_.layout.beside(kStatus.suffix), stop);
}

Result<> Records::check(Connection& connection, std::stop_token stop) const {
  for (const OwnTable& table : own_tables(settings_.layout)) {
    const postgres::TableName name = settings_.layout.beside(table.suffix);
    if (!TRY(postgres::exists(connection, name, stop)))
      return postgres::check_can_create(connection, name, stop);
    TRY(postgres::check_privileges(connection, name, {"SELECT", "INSERT", "UPDATE", "DELETE"},
                                   stop));
  }
  const Reply newer = TRY(execute(connection, "SELECT FROM {lists} WHERE format_version > $1",
                                  {kBackfillVersion}, stop));
  if (newer.size() == 0) return {};
  return fail("its backfills were stored by a newer Penstock", "upgrade Penstock");
}

Result<> Records::adopt(Connection& connection, const std::string& pipeline,
                        std::stop_token stop) const {
  if (!TRY(exist(connection, stop))) return {};
  TRY(execute(connection, R"(
      WITH renamed AS (
        UPDATE {lists} SET pipeline = $1
        WHERE {part} AND NOT EXISTS (SELECT FROM {lists} WHERE {mine}) RETURNING 1)
      UPDATE {status} SET pipeline = $1 WHERE {part} AND EXISTS (TABLE renamed))",
              {settings_.pipeline}, stop, mine(pipeline)));
  return {};
}

Result<bool> Records::attach(Connection& connection, std::stop_token stop) {
  if (!TRY(exist(connection, stop))) return false;
  const Reply row = TRY(execute(connection, "SELECT id FROM {lists} WHERE {mine}", {}, stop));
  if (row.size() > 0) id_ = row.integer(0, 0);
  return row.size() > 0;
}

Result<bool> Records::take_over(Connection& connection, const std::string& defaults, bool clear,
                                std::stop_token stop) {
  TRY(postgres::lock_schema(connection, settings_.layout.name.schema, stop));
  for (const auto& [suffix, definition, index] : own_tables(settings_.layout)) {
    const postgres::TableName name = settings_.layout.beside(suffix);
    if (!TRY(postgres::ensure_table(connection, name, definition, suffix, stop))) continue;
    if (!index.empty())
      TRY(connection.execute(fmt::format("CREATE INDEX ON {} {}", name.quoted(), index), {}, stop));
    // Without its ranges a list would say that no key has ever counted.
    if (suffix == kRanges.suffix) TRY(execute(connection, "DELETE FROM {lists}", {}, stop));
  }

  // As with a sink's, the epoch comes from the clock, and a copy that resumes keeps it.
  const Reply before = TRY(execute(connection, R"(
      SELECT id, epoch, defaults, (extract(epoch FROM clock_timestamp()) * 1000000)::bigint, {part}
      FROM (SELECT) AS one LEFT JOIN (SELECT * FROM {lists} WHERE {mine} FOR UPDATE) l ON true)",
                                   {}, stop, kCommitDurably));
  const std::int64_t now = before.integer(0, 3);
  if (epoch_ != 0 && before.integer(0, 1) > epoch_) return taken_over();
  if (epoch_ == 0) epoch_ = std::max(now, before.integer(0, 1) + 1);
  id_ = before.integer(0, 0);
  if (clear || id_ == 0) {
    TRY(execute(connection, R"(
        DELETE FROM {ranges} WHERE list IN ({list}, -{list});
        DELETE FROM {status} WHERE {mine};
        DELETE FROM {lists} WHERE {mine})",
                {}, stop));
    if (!settings_.layout.columns.empty())
      TRY(execute(connection, "DELETE FROM {values} WHERE list = {list}", {}, stop));
    id_ = now;
  }
  newest_ = TRY(execute(connection, R"(
      INSERT INTO {lists} (id, pipeline, target, format_version, epoch, defaults)
      VALUES ({list}, $1, $2, $3, $4, $5)
      ON CONFLICT (pipeline, target) DO UPDATE SET epoch = $4, defaults = $5 RETURNING newest)",
                        {settings_.pipeline, settings_.layout.name.table, kBackfillVersion,
                         epoch_.load(), defaults},
                        stop))
                .integer(0, 0);
  return before.text(0, 2) != defaults && before.text(0, 2) != defaults + std::string(kRebuildMark);
}

Result<bool> Records::follow_or_take_over(Connection& connection, const std::string& defaults,
                                          std::stop_token stop) {
  TRY(postgres::lock_schema(connection, settings_.layout.name.schema, stop));
  if (TRY(exist(connection, stop))) {
    const Reply live = TRY(execute(
        connection, "SELECT id, newest, defaults, {part} FROM {lists} WHERE {mine} FOR UPDATE", {},
        stop, kCommitDurably));
    if (live.size() > 0 && !live.text(0, 2).ends_with(kRebuildMark)) {
      id_ = live.integer(0, 0);
      newest_ = live.integer(0, 1);
      return true;
    }
  }
  TRY(take_over(connection, defaults + std::string(kRebuildMark), /*clear=*/false, stop));
  return false;
}

// It is stored as a range of the negative list. Once the tables are swapped their sinks have all
// of it, so it may stay.
Result<> Records::reserve(Connection& connection, const std::string& chain, std::int64_t last_block,
                          std::stop_token stop) const {
  const Reply before = TRY(
      execute(connection,
              "DELETE FROM {ranges} WHERE list = -{list} AND chain = $1 RETURNING upper(blocks)",
              {chain}, stop));
  const std::int64_t end = std::max(last_block + 1, before.size() > 0 ? before.integer(0, 0) : 0);
  TRY(execute(connection, R"(
      INSERT INTO {ranges} (list, serial, chain, key, blocks)
      VALUES (-{list}, {newest}, $1, '', int8multirange(int8range(0, $2))))",
              {chain, end}, stop));
  return {};
}

Result<RegionsByChain> Records::reserved(Connection& connection, std::stop_token stop) const {
  const Reply rows = TRY(
      execute(connection, "SELECT chain, serial, upper(blocks) FROM {ranges} WHERE list = -{list}",
              {}, stop));
  RegionsByChain regions;
  for (int row = 0; row < rows.size(); ++row) {
    regions[std::string(rows.text(row, 0))] =
        Region(Interval{1, rows.integer(row, 1)}, Interval{0, rows.integer(row, 2) - 1});
  }
  return regions;
}

Result<std::int64_t> Records::lock(Connection& connection, std::stop_token stop) const {
  const std::int64_t known = newest_;
  const Reply row = TRY(execute(connection, R"(
      SELECT newest, epoch, id, set_config('jit', 'off', true), {part} FROM {lists}
      WHERE id = {list} OR {mine} ORDER BY epoch DESC FOR UPDATE)",
                                {}, stop, kCommitDurably));
  if (row.size() > 0 && row.integer(0, 1) > epoch_) return taken_over();
  if (row.size() == 0 || row.integer(0, 0) < known || row.integer(0, 1) != epoch_ ||
      row.integer(0, 2) != id_) {
    return progress_lost();
  }
  return row.integer(0, 0);
}

Result<Reply> Records::execute(Connection& connection, std::string_view sql,
                               const Parameters& parameters, std::stop_token stop,
                               std::string_view part) const {
  const auto name = [&](const OwnTable& table) {
    return settings_.layout.beside(table.suffix).quoted();
  };
  auto reply = connection.execute(
      fmt::format(fmt::runtime(sql), fmt::arg("lists", name(kLists)),
                  fmt::arg("ranges", name(kRanges)), fmt::arg("status", name(kStatus)),
                  fmt::arg("values", name(kValues)), fmt::arg("list", id()),
                  fmt::arg("newest", newest()), fmt::arg("mine", mine(settings_.pipeline)),
                  fmt::arg("part", part)),
      parameters, stop);
  // Starting again creates whichever table a failover or a user has taken away.
  if (!reply && reply.error().code == postgres::kUndefinedTable)
    reply.error().retry = Retry::kResume;
  return reply;
}

std::string Records::mine(const std::string& pipeline) const {
  return fmt::format("(pipeline = {} AND target = {})", quote_literal(pipeline),
                     quote_literal(settings_.layout.name.table));
}

std::string strips_of(const RegionsByChain& regions, Parameters& parameters) {
  std::vector<std::string_view> chains;
  std::vector<std::int64_t> firsts;
  std::vector<std::int64_t> lasts;
  std::vector<std::string> blocks;
  for (const auto& [chain, region] : regions) {
    for (const Region::Strip& strip : region.strips()) {
      chains.emplace_back(chain);
      firsts.push_back(strip.serials.first);
      lasts.push_back(strip.serials.last);
      blocks.push_back(strip.blocks.text());
    }
  }
  const std::size_t before = parameters.size();
  parameters.insert(
      parameters.end(),
      {ArrayParameter::of_texts(chains), ArrayParameter::of_integers(firsts),
       ArrayParameter::of_integers(lasts),
       ArrayParameter::of_texts(std::vector<std::string_view>(blocks.begin(), blocks.end()))});
  return fmt::format(
      "SELECT chain, first, last, blocks::int8multirange FROM unnest(${}, ${}, ${}, ${}) "
      "s (chain, first, last, blocks) OFFSET 0",
      before + 1, before + 2, before + 3, before + 4);
}

}  // namespace penstock::lookup::pg
