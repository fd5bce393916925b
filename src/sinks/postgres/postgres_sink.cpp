#include "sinks/postgres/postgres_sink.h"

#include <algorithm>
#include <array>
#include <random>
#include <utility>

#include <fmt/format.h>

#include "base/text/text.h"
#include "config/secrets.h"
#include "connector/digest.h"
#include "sinks/postgres/letters/letter_store.h"
#include "sinks/postgres/preview.h"
#include "sinks/postgres/rebuild/rebuild.h"
#include "sinks/postgres/rebuild/shadow_table.h"
#include "sinks/postgres/rewind_other.h"
#include "sinks/postgres/setup/shards.h"
#include "sinks/postgres/setup/sink_setup.h"
#include "sinks/postgres/setup/survey.h"
#include "sinks/postgres/writer.h"

namespace penstock::sinks {
namespace {

class PostgresSink final : public connector::Sink, public connector::Rebuildable {
 public:
  PostgresSink(pg::Request request, pg::Destination destination)
      : request_(std::move(request)), destination_(std::move(destination)) {}

  std::unique_ptr<Sink> for_shard(const connector::Shard& shard) const override {
    pg::Destination destination = destination_;
    destination.positions = destination_.positions.for_shard(shard.name);
    return std::make_unique<PostgresSink>(request_, std::move(destination));
  }

  void expect_only_final_rows() override { request_.gets_orphans = false; }

  Result<std::optional<connector::SinkState>> check(bool clear_state,
                                                    std::stop_token stop) override {
    starts_over_ = clear_state;
    return pg::check_sink(request_, destination_, clear_state, stop);
  }

  Result<connector::Survey> survey(std::stop_token stop) override {
    return pg::survey(destination_, starts_over_, stop);
  }

  Result<> adopt(const connector::Adoption& adoption, std::stop_token stop) override {
    return pg::adopt_position(request_, destination_, adoption, stop);
  }

  Result<connector::OverlappingShards> overlapping(std::stop_token stop) override {
    return pg::find_overlapping(destination_, stop);
  }

  Result<> merge_shards(const connector::ShardMerge& merge, std::stop_token stop) override {
    return pg::merge_shards(request_, destination_, merge, stop);
  }

  Result<std::optional<connector::SinkState>> open(
      const std::optional<connector::Clearing>& clearing, std::stop_token stop) override {
    // Starting over empties the dynamic tables, by whose keys a rebuild would go on judging rows.
    if (clearing && TRY(cancel_rebuild(stop)))
      destination_.log.warn("dropped the unfinished rebuild of {}", request_.table.name.quoted());
    return pg::open_sink(request_, destination_, clearing, stop);
  }

  Result<> store(const connector::SinkState& state, std::stop_token stop) override {
    postgres::Connection connection(destination_.target, destination_.log);
    pg::Positions& positions = destination_.positions;
    TRY(connection.transaction(stop, [&] { return positions.store(connection, state, stop); }));
    positions.set_routing(state.routing);
    return {};
  }

  Result<bool> rewind_other(const connector::StoredSink& other, const connector::Cursor& from,
                            const connector::Rewind& rewind, std::stop_token stop) override {
    return pg::rewind_other(destination_, other, from, rewind, stop);
  }

  std::vector<std::string> key() const override { return destination_.routing_key(); }
  connector::Overwriting overwriting() const override {
    if (const auto& totals = destination_.aggregate) {
      return {.keeps_rows = true,
              .reads_rows = totals->keeps == pg::aggregate::Keeps::kRows,
              .adds_up = true};
    }
    const pg::Table& table = destination_.table;
    return {.keeps_rows = true,
            .reads_rows = true,
            .replaces = table.rule.updates,
            .conditions = table.rule.conditions,
            .way_to_order = table.rule.updates
                                ? "`update_where: {{{}: '>='}}`"
                                : "`update_where: {{{}: '<'}}` in place of `on_conflict: nothing`"};
  }

  Result<std::shared_ptr<arrow::RecordBatch>> preview(const Batch& rows) const override {
    return request_.aggregate ? pg::preview_totals(*request_.aggregate, rows)
                              : pg::preview_rows(destination_.table, rows);
  }

  Result<connector::Arrival> look_for(const Batch& rows, std::stop_token stop) override {
    if (request_.aggregate) return connector::Arrival::kUnknown;
    return pg::look_for_rows(request_, destination_.target, rows, stop);
  }

  Result<std::vector<std::shared_ptr<connector::DeadLetterStore>>> dead_letters(
      std::stop_token stop) override {
    return pg::dead_letter_stores(request_, destination_, stop);
  }

  bool needs_one_writer() const override {
    const auto& totals = destination_.aggregate;
    return totals ? totals->merges_groups || key().empty() : destination_.table.merges_keys();
  }

  std::unique_ptr<connector::SinkWriter> writer(std::size_t index) override {
    return std::make_unique<pg::Writer>(destination_, index);
  }

  std::string columns_note() const override { return pg::columns_note(request_.table); }

  Result<Stage> stage(std::stop_token stop) const override {
    return pg::stage_of({request_, destination_}, stop);
  }

  Result<bool> cancel_rebuild(std::stop_token stop) const override {
    return pg::cancel_rebuild({request_, destination_}, stop);
  }

  Result<std::unique_ptr<connector::Rebuild>> rebuild(
      std::span<Rebuildable* const> sinks) const override {
    std::vector<pg::RebuiltSink> all;
    for (const Rebuildable* each : sinks) {
      const auto* sink = dynamic_cast<const PostgresSink*>(each);
      if (sink == nullptr) return fail("one rebuild cannot swap tables of several kinds");
      all.push_back({sink->request_, sink->destination_});
    }
    return pg::make_rebuild(std::move(all), [](pg::Request request, pg::Destination destination) {
      return std::make_unique<PostgresSink>(std::move(request), std::move(destination));
    });
  }

 private:
  pg::Request request_;
  pg::Destination destination_;
  bool starts_over_ = false;
};

pg::ConflictRule read_rule(const connector::NodeContext& node, const pg::Table& table) {
  const config::Settings& settings = node.settings;
  pg::ConflictRule rule{.updates = settings.text_or("on_conflict", "") != "nothing"};
  for (const std::string_view key : {"on_conflict", "update_where"}) {
    if (settings.yaml(key) == nullptr || settings.text("primary_key") != nullptr) continue;
    node.diagnostics.warning(settings.span(key), fmt::format("'{}' needs a key", key),
                             "add 'primary_key', unless the table exists and has one");
  }
  const config::Yaml* conditions = settings.yaml("update_where");
  if (conditions == nullptr) return rule;
  if (!rule.updates) {
    node.diagnostics.warning(settings.span("update_where"),
                             "'update_where' has no effect with 'on_conflict: nothing'",
                             "remove one of the two");
    return rule;
  }

  constexpr std::array<std::string_view, 7> kComparisons{"=", ">", ">=", "<", "<=", "!=", "<>"};
  std::vector<std::string> names;
  names.reserve(table.columns.size());
  for (const auto& column : table.columns) names.push_back(column.name);
  for (const auto& [column, value] : conditions->entries) {
    if (!names.empty() && !std::ranges::contains(names, column.value)) {
      node.diagnostics.error(column.span,
                             fmt::format("these rows have no column '{}'", column.value),
                             suggest(column.value, names));
    }
    const std::string_view comparison = trim(value.text.value);
    if (!std::ranges::contains(kComparisons, comparison)) {
      node.diagnostics.error(
          column.span, fmt::format("'update_where' needs a comparison for '{}'", column.value),
          "write one of '=', '>', '>=', '<', '<=', '!=' or '<>', in quotes");
    }
    rule.conditions.push_back({column.value, std::string(comparison == "!=" ? "<>" : comparison)});
  }
  return rule;
}

pg::Table named_table(const connector::NodeContext& node, std::string_view key) {
  const config::Settings& settings = node.settings;
  pg::Table table{.name = {settings.text_or("schema", ""), settings.text_or(key, "")}};
  postgres::check_name(table.name.schema, settings.span("schema"), node.diagnostics);
  postgres::check_name(table.name.table, settings.span(key), node.diagnostics);
  return table;
}

std::unique_ptr<connector::Sink> sink_for(const connector::NodeContext& node,
                                          const connector::SinkInput& input, pg::Request request,
                                          std::int64_t copy_id) {
  request.identities = {input.lineage, connector::digest(pg::definitions_json(input.definitions))};
  request.extent = input.extent;
  const pg::Table& table = request.table;
  pg::Destination destination{
      .target = config::read_secret<postgres::Target>(node).value_or(postgres::Target{}),
      .log = node.log,
      .table = table,
      .positions = pg::Positions(node.pipeline, copy_id, node.name, table.name),
      .dead_letters = pg::DeadLetters(node.pipeline, node.name, table.name),
      .keeps_dead_letters = keeps_dead_letters(node.settings),
      .aggregate = request.aggregate,
      .input = input};
  return std::make_unique<PostgresSink>(std::move(request), std::move(destination));
}

pg::Request totals_request(const connector::NodeContext& node, const connector::SinkInput& input) {
  pg::Request request{.table = named_table(node, "agg_table"), .has_blocks = input.has_blocks};
  request.aggregate = pg::aggregate::read_spec(node, input, request.table);
  return request;
}

pg::Request rows_request(const connector::NodeContext& node, const connector::SinkInput& input) {
  const config::Settings& settings = node.settings;
  pg::Table table = named_table(node, "table");
  table.key = input.primary_key;
  if (input.schema) {
    table.columns = pg::Table::columns_of(*input.schema);
    if (table.columns.empty()) {
      node.diagnostics.error(settings.span("from"), "these rows have no column to store",
                             "select at least one besides _gs_op");
    }
  }
  for (const auto& column : table.columns) {
    postgres::check_name(column.name, settings.span("from"), node.diagnostics);
  }
  if (std::ranges::contains(table.key, kOperationColumn)) {
    node.diagnostics.error(settings.span("primary_key"), "_gs_op cannot be in the primary key",
                           "it is not stored; select it under another name to keep it");
  }
  table.rule = read_rule(node, table);
  // Postgres has to see every row for the dead letters not to depend on where batches end.
  table.deduplicate = settings.boolean("deduplicate").value_or(!keeps_dead_letters(settings));
  return {std::move(table),
          input.upstream_key,
          settings.text_or("on_schema_change", "") == "add_columns",
          input.has_blocks,
          input.has_blocks,
          input.gets_history && !input.volatile_columns.empty()};
}

using config::Key;
using config::Kind;
using config::Use;

constexpr Key kSchemaKey{"schema", Kind::kText, Use::kRequired,
                         "the table's schema, such as public"};
constexpr Key kSecretKey{"secret_name", Kind::kText, Use::kRequired,
                         "the secret that names the database"};

connector::SinkType aggregate_type(std::int64_t copy_id) {
  return {
      .name = "postgres_aggregate",
      .keys = {kSchemaKey,
               {"agg_table", Kind::kText, Use::kRequired,
                "the table of totals, which is created if missing"},
               kSecretKey,
               {"group_by", Kind::kMap, Use::kOptional,
                "for each column of the key, its `from` and `type`; one row for all by default"},
               {"aggregate", Kind::kMap, Use::kRequired,
                "for each column of totals, its `fn`, `from` and `type`"},
               {"landing_table", Kind::kText, Use::kOptional,
                "Turbo's table of rows, which Penstock neither creates nor touches"},
               {"deduplicate", Kind::kAny, Use::kStray, "no row is ever counted twice"}},
      .make =
          [copy_id](const auto& node, const auto& input) {
            return sink_for(node, input, totals_request(node, input), copy_id);
          },
      // The more rows a commit has, the more of them share a group.
      .batching = {.max_rows = 250'000,
                   .max_bytes = std::size_t{64} << 20U,
                   .queue_bytes = std::size_t{16} << 20U}};
}

connector::SinkType rows_type(std::int64_t copy_id) {
  return {
      .name = "postgres",
      .keys = {kSchemaKey,
               {"table", Kind::kText, Use::kRequired, "the table, which is created if missing"},
               kSecretKey,
               {"on_conflict", Kind::kChoice, Use::kOptional,
                "what happens to a stored row with the same key; update by default",
                "update nothing"},
               {"update_where", Kind::kMap, Use::kOptional,
                "for each column, how a new value must compare with the stored one to replace it"},
               {"deduplicate", Kind::kBoolean, Use::kOptional,
                "whether only the outcome of a key's rows in a batch is sent; true (false with "
                "dead_letter) by default"},
               {"on_schema_change", Kind::kChoice, Use::kOptional,
                "what happens if the table lacks columns; stop by default", "stop add_columns"}},
      .make =
          [copy_id](const auto& node, const auto& input) {
            return sink_for(node, input, rows_request(node, input), copy_id);
          },
      // The server idles while each commit is flushed, so a backlog is written in larger ones.
      .batching = {
          .max_rows = 50'000, .enough_rows = 20'000, .queue_bytes = std::size_t{16} << 20U}};
}

}  // namespace

PostgresSinks postgres_sinks() {
  std::random_device random;
  const std::int64_t copy_id = std::uniform_int_distribution<std::int64_t>()(random);
  return {rows_type(copy_id), aggregate_type(copy_id)};
}

}  // namespace penstock::sinks
