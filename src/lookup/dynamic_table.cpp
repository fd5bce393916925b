#include "lookup/dynamic_table.h"

#include <array>

#include <fmt/format.h>

#include "config/secrets.h"
#include "lookup/postgres_table.h"

namespace penstock::lookup {
namespace {

using config::Key;
using config::Kind;
using config::Use;

constexpr std::array kKeys{
    Key{"backend_type", Kind::kChoice, Use::kRequired, "where the keys are kept: Postgres",
        "Postgres InMemory"},
    Key{"backend_entity_name", Kind::kText, Use::kRequired, "the table's name in the database"},
    Key{"secret_name", Kind::kText, Use::kOptional, "the secret that names the database"},
    Key{"schema", Kind::kText, Use::kOptional, "the table's schema; streamling by default"},
    Key{"column", Kind::kText, Use::kOptional, "the column of keys; value by default"},
    Key{"time_column", Kind::kText, Use::kOptional, "the insertion time; updated_at by default"},
    Key{"cache", Kind::kBoolean, Use::kOptional, "whether lookups are served from memory"},
    Key{"cache_refresh_debounce_ms", Kind::kAny, Use::kStray, "it applies only to a cache"},
    Key{"max_connections", Kind::kAny, Use::kStray, "a dynamic table uses one connection"},
    Key{"primary_key", Kind::kAny, Use::kStray, "'column' names the column of keys"},
    Key{"sql", Kind::kText, Use::kUnsupported, "fill the table with INSERT statements instead"},
};

}  // namespace

std::span<const config::Key> table_keys() { return kKeys; }

std::shared_ptr<DynamicTable> make_table(const config::NodeContext& node) {
  const config::Settings& settings = node.settings;
  if (settings.text_or("backend_type", "") == "InMemory") {
    node.diagnostics.error(settings.span("backend_type"),
                           "`InMemory` dynamic tables are not supported",
                           "use 'backend_type: Postgres'");
    return nullptr;
  }
  if (settings.boolean("cache").value_or(false)) {
    node.diagnostics.error(settings.span("cache"), "cached dynamic tables are not supported",
                           "remove 'cache'; lookups then go to Postgres, a batch at a time");
  }
  if (settings.text("secret_name") == nullptr) {
    node.diagnostics.error(settings.where(),
                           fmt::format("{} needs the key 'secret_name'", settings.owner()),
                           "add 'secret_name': the secret that names the database");
  }

  const auto name = [&](std::string_view key, std::string_view fallback) {
    std::string value = settings.text_or(key, fallback);
    postgres::check_name(value, settings.span(key), node.diagnostics);
    return value;
  };
  PostgresTable::Layout layout{{name("schema", "streamling"), name("backend_entity_name", "")},
                               name("column", "value"),
                               name("time_column", "updated_at")};
  if (layout.column == layout.time_column) {
    node.diagnostics.error(settings.span(settings.text("column") ? "column" : "time_column"),
                           fmt::format("'column' and 'time_column' are both '{}'", layout.column),
                           "give them different names");
  }
  return std::make_shared<PostgresTable>(
      config::read_secret<postgres::Target>(node).value_or(postgres::Target{}), std::move(layout),
      node.log);
}

}  // namespace penstock::lookup
