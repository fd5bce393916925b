#include "lookup/backfill/last_values.h"

#include <ranges>

#include <fmt/format.h>

#include "lookup/key_text.h"
#include "lookup/postgres/values.h"
#include "postgres/binary_format.h"

namespace penstock::lookup::pg {
namespace {

// {part} selects `key` and `columns`.
constexpr std::string_view kRemember = R"(
    WITH seen AS ({part}), stored AS (
      INSERT INTO {values} (list, key, columns) SELECT {list}, key, columns FROM seen
      WHERE NOT EXISTS (
        SELECT FROM {values} v WHERE list = {list} AND v.key = seen.key AND v.columns = seen.columns)
      ON CONFLICT (list, key) DO UPDATE SET columns = excluded.columns))";

// By name, so that they outlast a change of `columns`.
std::string select_seen(const Layout& layout, std::string_view key, std::string_view from) {
  std::string pairs;
  for (const Column& column : layout.columns) {
    pairs += fmt::format("{}{}, {}", pairs.empty() ? "" : ", ",
                         postgres::quote_literal(column.name), layout.text_of(column));
  }
  return fmt::format(
      "SELECT DISTINCT ON (1) {} AS key, jsonb_build_object({}) AS columns FROM {} "
      "WHERE octet_length({}) <= {} ORDER BY 1, 2",
      key, pairs, from, layout.stored_key(), kMaxKeyBytes);
}

}  // namespace

Result<std::vector<std::string>> remember_values(postgres::Connection& connection,
                                                 const Records& records, const KeySearch& search,
                                                 Keys keys, std::stop_token stop) {
  const Layout& layout = records.settings().layout;
  std::vector<std::string> found;
  for (const Keys some : keys | std::views::chunk(kKeysPerLookup)) {
    Parameters parameters;
    const std::string seen =
        select_seen(layout, "f.key", rows_of(layout, search, some, parameters));
    const postgres::Reply rows = TRY(records.execute(
        connection, fmt::format("{} SELECT key FROM seen", kRemember), parameters, stop, seen));
    for (int row = 0; row < rows.size(); ++row) found.emplace_back(rows.text(row, 0));
  }
  return found;
}

Result<> remember_all_values(postgres::Connection& connection, const Records& records,
                             std::stop_token stop) {
  const Layout& layout = records.settings().layout;
  TRY(records.execute(connection, fmt::format("{} SELECT", kRemember), {}, stop,
                      select_seen(layout, KeySearch::normal_form(layout), layout.from())));
  return {};
}

Result<> recall_values(postgres::Connection& connection, const Records& records,
                       std::span<const std::string_view> keys, const TakeValues& take,
                       std::stop_token stop) {
  const Columns& columns = records.settings().layout.columns;
  std::string values;
  for (const Column& column : columns)
    values += ", columns ->> " + postgres::quote_literal(column.name);
  const postgres::Reply rows =
      TRY(records.execute(connection, R"(
      SELECT place - 1{part} FROM unnest($1) WITH ORDINALITY k (key, place),
      LATERAL (SELECT columns FROM {values} v WHERE list = {list} AND v.key = k.key OFFSET 0) v)",
                          {postgres::ArrayParameter::of_texts(keys)}, stop, values));
  for (int row = 0; row < rows.size(); ++row)
    take(rows.integer(row, 0), values_in(rows, row, 1, columns.size()));
  return {};
}

}  // namespace penstock::lookup::pg
