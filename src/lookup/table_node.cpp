#include "lookup/table_node.h"

#include <array>
#include <utility>

#include <fmt/format.h>

#include "base/text/text.h"
#include "config/secrets.h"
#include "lookup/backfill/backfill.h"
#include "lookup/local/local_store.h"
#include "lookup/postgres/postgres_store.h"

namespace penstock::lookup {
namespace {

using config::Key;
using config::Kind;
using config::NodeContext;
using config::Use;
using std::chrono::milliseconds;

constexpr milliseconds kUsualRefreshInterval{1000};
constexpr std::int64_t kLongestRefreshMs = 86'400'000;
constexpr std::int64_t kMaxConnections = 1000;

constexpr std::array kKeys{
    Key{"backend_type", Kind::kChoice, Use::kRequired,
        "where the keys are kept: Postgres or InMemory", "Postgres InMemory"},
    Key{"backend_entity_name", Kind::kText, Use::kRequired, "the table's name in the database"},
    Key{"secret_name", Kind::kText, Use::kOptional,
        "the secret that names the database, which Postgres needs"},
    Key{"schema", Kind::kText, Use::kOptional, "the table's schema; streamling by default"},
    Key{"column", Kind::kText, Use::kOptional, "the column of keys; value by default"},
    Key{"time_column", Kind::kText, Use::kOptional, "the insertion time; updated_at by default"},
    Key{"columns", Kind::kMap, Use::kOptional,
        "further columns that a JOIN can read, each with its type in Postgres"},
    Key{"sql", Kind::kText, Use::kOptional, "a SELECT of the keys, and then of any `columns`"},
    Key{"visible_from", Kind::kChoice, Use::kOptional,
        "the first row for which a key that 'sql' found counts; same_block by default",
        "same_block next_row"},
    Key{"ignore_case", Kind::kBoolean, Use::kOptional,
        "whether A to Z match their lower case in every key, not only in addresses; false by "
        "default"},
    Key{"cache", Kind::kBoolean, Use::kOptional,
        "whether lookups are served from memory; false by default"},
    Key{"cache_refresh_debounce_ms", Kind::kInteger, Use::kOptional,
        "how long an edit may take to count, even for new blocks; 0 refreshes before each batch",
        "", 0, kLongestRefreshMs},
    Key{"cache_sync", Kind::kChoice, Use::kOptional,
        "how the cache learns of changes; auto by default", "auto triggers poll"},
    Key{"max_connections", Kind::kInteger, Use::kOptional,
        "how many lookups may run at once; 4 by default", "", 1, kMaxConnections},
    Key{"backfill", Kind::kBoolean, Use::kOptional,
        "whether a key's earlier rows are fetched when it is added; false by default"},
    Key{"backfill_from", Kind::kText, Use::kOptional,
        "where a key's history begins: earliest or a block number; by default, where the source "
        "first started"},
    Key{"backfill_from_column", Kind::kText, Use::kOptional,
        "a BIGINT column with each key's first block, in which NULL means backfill_from"},
    Key{"primary_key", Kind::kAny, Use::kStray, "'column' names the column of keys"},
};

bool is_in_memory(const config::Settings& settings) {
  return settings.text_or("backend_type", "") == "InMemory";
}

bool wants_backfill(const config::Settings& settings) {
  return settings.boolean("backfill").value_or(false);
}

void warn_of_idle_keys(const NodeContext& node, std::initializer_list<std::string_view> keys,
                       std::string_view reason) {
  for (const std::string_view key : keys) {
    if (node.settings.yaml(key) == nullptr) continue;
    node.diagnostics.warning(node.settings.span(key), fmt::format("'{}' has no effect", key),
                             std::string(reason));
  }
}

Columns read_columns(const NodeContext& node, std::string_view key_column) {
  const config::Yaml* map = node.settings.yaml("columns");
  if (map == nullptr) return {};
  if (map->entries.size() > kMaxColumns) {
    node.diagnostics.error(node.settings.span("columns"),
                           fmt::format("a dynamic table can have at most {} columns", kMaxColumns));
  }
  Columns columns;
  for (const auto& [name, type] : map->entries) {
    postgres::check_name(name.value, name.span, node.diagnostics);
    auto column = Column::of(name.value, type.text.value);
    if (name.value == key_column || name.value == kOperationColumn)
      column = fail(fmt::format("'{}' is taken", name.value),
                    "'columns' lists only those besides the key");
    if (!column) node.diagnostics.error(name.span, column.error().message, column.error().hint);
    if (column) columns.push_back(*std::move(column));
  }
  return columns;
}

pg::Layout read_layout(const NodeContext& node, const DynamicTable::Options& options) {
  const config::Settings& settings = node.settings;
  const auto name = [&](std::string_view key, std::string_view fallback) {
    std::string value = settings.text_or(key, fallback);
    postgres::check_name(value, settings.span(key), node.diagnostics);
    return value;
  };
  pg::Layout layout{{name("schema", "streamling"), name("backend_entity_name", "")},
                    name("column", "value"),
                    name("time_column", "updated_at"),
                    options.ignore_case};
  layout.columns = options.columns;
  if (layout.column == layout.time_column) {
    node.diagnostics.error(settings.span(settings.text("column") ? "column" : "time_column"),
                           fmt::format("'column' and 'time_column' are both '{}'", layout.column),
                           "give them different names");
  }
  if (wants_backfill(settings) && settings.text("backfill_from_column") != nullptr) {
    layout.from_column = name("backfill_from_column", "");
    if (layout.from_column == layout.column || layout.from_column == layout.time_column) {
      node.diagnostics.error(settings.span("backfill_from_column"),
                             fmt::format("'{}' cannot hold block numbers too", layout.from_column),
                             "name a column of its own, such as from_block");
    }
  }
  return layout;
}

std::optional<pg::BackfillSettings> read_backfill(const NodeContext& node) {
  const config::Settings& settings = node.settings;
  if (!wants_backfill(settings)) return std::nullopt;
  pg::BackfillSettings backfill{.names_blocks = settings.text("backfill_from_column") != nullptr};
  if (settings.text("backfill_from") == nullptr) return backfill;
  const std::string from = settings.text_or("backfill_from", "");
  backfill.from = equals_ignoring_case(from, "earliest") ? 0 : parse_int64(from).value_or(-1);
  backfill.names_blocks |= backfill.from > 0;
  if (backfill.from < 0 || backfill.from > Interval::kEndless) {
    node.diagnostics.error(
        settings.span("backfill_from"),
        fmt::format("backfill_from must be earliest or a block number, not '{}'", from),
        "write the number in digits alone; leave it out to begin where the source first started");
  }
  return backfill;
}

pg::TableSettings read_postgres_table(const NodeContext& node, const Feeders& feeders,
                                      const DynamicTable::Options& options) {
  const config::Settings& settings = node.settings;
  if (settings.text("secret_name") == nullptr) {
    node.diagnostics.error(settings.where(),
                           fmt::format("{} needs the key 'secret_name'", settings.owner()),
                           "add 'secret_name': the secret that names the database");
  }
  if (!options.refresh_interval) {
    warn_of_idle_keys(node, {"cache_refresh_debounce_ms", "cache_sync"},
                      "it applies only with 'cache: true'");
  }
  pg::TableSettings table{
      .target = config::read_secret<postgres::Target>(node).value_or(postgres::Target{}),
      .layout = read_layout(node, options),
      .refresh_interval = options.refresh_interval,
      .pipeline = node.pipeline,
      .sources = feeders.sources,
      .other_sources = feeders.other_sources,
      .deduplicates = options.visible_from == VisibleFrom::kNextRow,
      .backfill = read_backfill(node)};
  if (const auto most = settings.integer("max_connections")) {
    table.connections = static_cast<std::size_t>(*most);
  }
  if (const std::string sync = settings.text_or("cache_sync", "auto"); sync != "auto") {
    table.sync = sync == "poll" ? pg::Sync::kPoll : pg::Sync::kTriggers;
  }
  return table;
}

std::unique_ptr<Store> make_local_store(const NodeContext& node, const Feeders& feeders,
                                        const Columns& columns) {
  const config::Settings& settings = node.settings;
  if (columns.empty())
    warn_of_idle_keys(node, {"column"}, "it applies only with 'backend_type: Postgres'");
  warn_of_idle_keys(node, {"secret_name", "schema", "time_column", "cache_sync", "max_connections"},
                    "it applies only with 'backend_type: Postgres'");
  if (wants_backfill(settings)) {
    node.diagnostics.error(settings.span("backfill"),
                           "an InMemory table has no place to record its keys' backfills",
                           "use 'backend_type: Postgres'");
  }
  if (feeders.sources.size() > 1) {
    node.diagnostics.error(settings.span("backend_type"),
                           "nothing could check an InMemory table that several sources fill",
                           "give each source a table of its own");
  }
  return local::make_store(state::home_of(node), node.pipeline, node.name, columns);
}

}  // namespace

std::span<const config::Key> table_keys() { return kKeys; }

std::shared_ptr<DynamicTable> make_table(const NodeContext& node, const Feeders& feeders) {
  const config::Settings& settings = node.settings;
  DynamicTable::Options options{.ignore_case = settings.boolean("ignore_case").value_or(false)};
  options.key_column = settings.text_or("column", "value");
  options.columns = read_columns(node, options.key_column);
  if (settings.text_or("visible_from", "") == "next_row") {
    options.visible_from = VisibleFrom::kNextRow;
  } else if (!feeders.have_blocks) {
    options.visible_from = VisibleFrom::kSameRow;
  }
  if (settings.text("sql") == nullptr) {
    warn_of_idle_keys(node, {"visible_from"}, "it applies only to keys that 'sql' finds");
  }
  if (is_in_memory(settings) || settings.boolean("cache").value_or(false)) {
    const auto debounce = settings.integer("cache_refresh_debounce_ms");
    options.refresh_interval = milliseconds(debounce.value_or(kUsualRefreshInterval.count()));
    options.may_lag = debounce > 0;
  }
  if (!wants_backfill(settings)) {
    warn_of_idle_keys(node, {"backfill_from", "backfill_from_column"},
                      "it applies only with 'backfill: true'");
  } else if (options.visible_from == VisibleFrom::kNextRow) {
    node.diagnostics.error(settings.span("backfill"),
                           "history cannot be exact for a table that passes first sightings",
                           "take out 'backfill' or 'visible_from: next_row'");
  }
  if (is_in_memory(settings))
    return std::make_shared<DynamicTable>(
        node.name, make_local_store(node, feeders, options.columns), options, node.log);
  const pg::TableSettings table = read_postgres_table(node, feeders, options);
  return std::make_shared<DynamicTable>(
      node.name, pg::make_store(table, node.log), options, node.log,
      table.backfill ? std::make_shared<Backfill>(table, node.log) : nullptr);
}

std::string place_of(const config::Settings& settings) {
  if (is_in_memory(settings)) return settings.owner();
  return fmt::format("{:?} {:?} {:?}", settings.text_or("secret_name", ""),
                     settings.text_or("schema", "streamling"),
                     settings.text_or("backend_entity_name", ""));
}

}  // namespace penstock::lookup
