#include "lookup/backfill/edits.h"

#include <ranges>
#include <set>
#include <utility>

#include <absl/container/flat_hash_map.h>
#include <fmt/format.h>

#include "base/text/text.h"
#include "lookup/key_text.h"
#include "postgres/binary_format.h"
#include "postgres/catalog.h"

namespace penstock::lookup::pg {
namespace {

using postgres::Connection;
using postgres::Reply;

std::string asked_from(const Layout& layout) {
  if (layout.from_column.empty()) return "NULL::bigint";
  return fmt::format("CASE WHEN t.{0} < 0 THEN 0 WHEN t.{0} > {1} THEN {1} ELSE t.{0} END::bigint",
                     postgres::quote_name(layout.from_column), Interval::kEndless);
}

// Edit::asked, of a group of rows.
std::string asked_by_all(const Layout& layout) {
  return fmt::format("CASE WHEN count({0}) = count(*) THEN min({0}) ELSE -2 - min({0}) END",
                     asked_from(layout));
}

// A condition on `t`.
std::string is_users_key(const TableSettings& settings) {
  const Layout& layout = settings.layout;
  std::string condition = fmt::format("octet_length({}) <= {}", layout.stored_key(), kMaxKeyBytes);
  if (settings.sources.empty()) return condition;
  return fmt::format(
      "{} AND NOT EXISTS (SELECT FROM {} l WHERE l.key = {} AND NOT was_there AND population = ANY "
      "(ARRAY(SELECT id FROM {} WHERE target = {} AND pipeline = {})))",
      condition, layout.beside("ledger").quoted(), layout.stored_key(),
      layout.beside("populations").quoted(), postgres::quote_literal(layout.name.table),
      postgres::quote_literal(settings.pipeline));
}

}  // namespace

Result<std::vector<Edit>> look_up_edits(Connection& connection, const Records& records,
                                        const KeySearch& search, Keys keys, std::stop_token stop) {
  const Layout& layout = records.settings().layout;
  std::vector<Edit> edits;
  for (const Keys some : keys | std::views::chunk(kKeysPerLookup)) {
    Parameters parameters;
    const std::string found = search.rows(some, parameters);
    const Reply rows = TRY(connection.execute(
        fmt::format("SELECT f.key, {} FROM ({}) f JOIN {} ON {} WHERE {} GROUP BY f.key",
                    asked_by_all(layout), found, layout.from(), layout.has_exactly("f.stored"),
                    is_users_key(records.settings())),
        parameters, stop));
    absl::flat_hash_map<std::string_view, std::optional<std::int64_t>> present;
    for (int row = 0; row < rows.size(); ++row)
      present.emplace(rows.text(row, 0), parse_int64(rows.text(row, 1)));
    for (const std::string_view key : some) {
      const bool is_present = present.contains(key);
      edits.push_back({std::string(key), is_present, is_present ? present.at(key) : std::nullopt});
    }
  }
  return edits;
}

Result<std::vector<Edit>> without_known(Connection& connection, const Records& records,
                                        std::vector<Edit> edits, std::stop_token stop) {
  if (edits.empty()) return edits;
  const std::vector<std::string_view> keys(std::from_range,
                                           edits | std::views::transform(&Edit::key));
  const Reply rows = TRY(records.execute(connection, R"(
      SELECT known.* FROM unnest($1) k (key), LATERAL (
        SELECT key, asked_from FROM {status} s WHERE s.key = k.key AND {mine} OFFSET 0) known)",
                                         {postgres::ArrayParameter::of_texts(keys)}, stop));
  absl::flat_hash_map<std::string_view, std::optional<std::int64_t>> known;
  for (int row = 0; row < rows.size(); ++row)
    known.emplace(rows.text(row, 0), parse_int64(rows.text(row, 1)));
  std::erase_if(edits, [&](const Edit& edit) {
    const auto row = known.find(edit.key);
    return row == known.end() ? !edit.is_present : edit.is_present && row->second == edit.asked;
  });
  return edits;
}

Result<std::vector<Edit>> find_edits(Connection& connection, const Records& records,
                                     std::size_t most, std::stop_token stop) {
  const Layout& layout = records.settings().layout;
  const Reply rows = TRY(
      records.execute(connection, R"(
      SELECT key, listed.key IS NOT NULL, listed.asked_from FROM ({part}) listed
      FULL JOIN (SELECT key, asked_from FROM {status} WHERE {mine}) known USING (key)
      WHERE listed.key IS NULL OR known.key IS NULL
         OR listed.asked_from IS DISTINCT FROM known.asked_from LIMIT $1)",
                      {static_cast<std::int64_t>(most)}, stop,
                      fmt::format("SELECT {} AS key, {} AS asked_from FROM {} WHERE {} GROUP BY 1",
                                  KeySearch::normal_form(layout), asked_by_all(layout),
                                  layout.from(), is_users_key(records.settings()))));
  std::vector<Edit> edits;
  edits.reserve(rows.size());
  for (int row = 0; row < rows.size(); ++row) {
    edits.push_back(
        {std::string(rows.text(row, 0)), rows.boolean(row, 1), parse_int64(rows.text(row, 2))});
  }
  return edits;
}

Result<EditWatch::News> EditWatch::look(Connection& connection, const Records& records,
                                        std::stop_token stop) {
  constexpr int kMostNewKeys = 5000;
  const Layout& layout = records.settings().layout;
  if (!confirmed_) {
    const auto table = TRY(postgres::describe(connection, layout.name, stop));
    const auto* time = table ? table->find(layout.time_column) : nullptr;
    seen_.newest.reset();
    if (time != nullptr && time->type_name.starts_with("timestamp")) seen_.newest = "infinity";
  }
  // One statement, so that its parts see the same rows.
  const std::string time =
      seen_.newest ? "t." + postgres::quote_name(layout.time_column) : "NULL::timestamptz";
  auto reply = connection.execute(
      fmt::format(
          "SELECT NULL, sum({0})::text, coalesce(max({1}), '-infinity')::text FROM {2} WHERE {3} "
          "UNION ALL (SELECT {4}, {0}::text, NULL FROM {2} WHERE {3} AND {1} > $1 LIMIT {5})",
          fmt::format("hashtextextended({}, coalesce({}, -1))", layout.row_text(),
                      asked_from(layout)),
          time, layout.from(), is_users_key(records.settings()), layout.stored_key(), kMostNewKeys),
      {(confirmed_ ? *confirmed_ : seen_).newest.value_or("infinity")}, stop);
  // The time column may be gone.
  if (!reply) confirmed_.reset();
  const Reply rows = TRY(std::move(reply));

  std::set<std::string> keys;
  std::uint64_t expected = confirmed_ ? confirmed_->checksum : 0;
  for (int row = 0; row < rows.size(); ++row) {
    if (rows.text(row, 2).empty()) {
      keys.insert(normalized(rows.text(row, 0), layout.ignore_case));
      expected += parse_hash(rows.text(row, 1));
      continue;
    }
    seen_.checksum = parse_hash(rows.text(row, 1));
    if (seen_.newest) seen_.newest = rows.text(row, 2);
  }
  if (!confirmed_ || expected != seen_.checksum) return News{.needs_comparing = true};
  return News{.new_keys = {keys.begin(), keys.end()}};
}

}  // namespace penstock::lookup::pg
