#include "sinks/postgres/rows/dead_letters.h"

#include <utility>

#include <fmt/format.h>

#include "base/text/json.h"
#include "sinks/postgres/rows/statements.h"

namespace penstock::sinks::pg {
namespace {

constexpr std::string_view kDefinition = R"(
    pipeline text NOT NULL,
    sink text NOT NULL,
    target text NOT NULL,
    source text NOT NULL,
    unit bigint NOT NULL,
    unit_index bigint NOT NULL,
    sqlstate text NOT NULL,
    reason text NOT NULL,
    data jsonb NOT NULL,
    created_at timestamptz NOT NULL DEFAULT now(),
    format_version integer NOT NULL DEFAULT 1,
    sink_id bigint NOT NULL,
    route bigint NOT NULL,
    number bigint NOT NULL,
    PRIMARY KEY (sink_id, source, unit, route, number))";

std::string json_of(const Change& change) {
  const arrow::RecordBatch& rows = *change.batch->rows;
  std::string json = "{";
  for (int i = 0; i < rows.num_columns(); ++i) {
    if (i > 0) json += ',';
    append_json_string(json, rows.column_name(i));
    append_json_value(json += ':', *rows.column(i), change.row, JsonNul::kReplace);
  }
  return json += '}';
}

}  // namespace

DeadLetters::DeadLetters(std::string pipeline, std::string sink, TableName target)
    : pipeline_(std::move(pipeline)),
      sink_(std::move(sink)),
      target_(std::move(target.table)),
      table_{std::move(target.schema), fmt::format("{}dead_letters", postgres::kOwnTablePrefix)} {}

Result<> DeadLetters::create(Connection& connection, std::stop_token stop) const {
  TRY(postgres::ensure_table(connection, table_, kDefinition, "dead letters", stop));
  return {};
}

Result<> DeadLetters::add(Connection& connection, std::span<const DeadLetter> letters,
                          std::int64_t sink_id, std::int64_t step,
                          const std::vector<std::string>& key, std::stop_token stop) const {
  if (letters.empty()) return {};
  std::vector<Change> changes;
  std::vector<std::string_view> states;
  std::vector<std::string_view> reasons;
  std::vector<std::string> data;
  for (const auto& [change, reason] : letters) {
    changes.push_back(change);
    states.emplace_back(reason.code);
    reasons.emplace_back(reason.message);
    data.push_back(json_of(change));
  }
  Incoming rows;
  rows.add_places(changes, routes_of(changes, key)).add("sqlstate", states).add("reason", reasons);
  rows.add("data", std::vector<std::string_view>(data.begin(), data.end()));
  TRY(connection.execute(
      fmt::format(R"(
          INSERT INTO {} (pipeline, sink, target, sink_id, number,
                          source, unit, unit_index, route, sqlstate, reason, data)
          SELECT {}, {}, {}, {}, {} + ordinal,
                 source, unit, unit_index, route, sqlstate, reason, data::jsonb FROM {})",
                  table_.quoted(), quote_literal(pipeline_), quote_literal(sink_),
                  quote_literal(target_), sink_id, step, rows.relation()),
      rows.parameters(), stop));
  return {};
}

Result<bool> DeadLetters::is_usable(Connection& connection, std::stop_token stop) const {
  const Reply usable =
      TRY(connection.execute("SELECT has_table_privilege(to_regclass($1), 'SELECT') AND "
                             "has_table_privilege(to_regclass($1), 'DELETE')",
                             {table_.quoted()}, stop));
  return usable.boolean(0, 0);
}

Result<> DeadLetters::remove(Connection& connection, const std::string& condition,
                             std::stop_token stop) const {
  if (!TRY(is_usable(connection, stop))) return {};
  TRY(connection.execute(fmt::format("DELETE FROM {} WHERE {}", table_.quoted(), condition), {},
                         stop));
  return {};
}

}  // namespace penstock::sinks::pg
