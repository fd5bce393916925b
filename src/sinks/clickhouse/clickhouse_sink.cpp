#include "sinks/clickhouse/clickhouse_sink.h"

#include <algorithm>
#include <utility>

#include <arrow/type.h>
#include <fmt/format.h>

#include "base/text/text.h"
#include "config/secrets.h"
#include "connector/dead_letters.h"
#include "sinks/clickhouse/receiver.h"
#include "sinks/clickhouse/syntax.h"
#include "sinks/clickhouse/table.h"
#include "sinks/outbox/outbox_sink.h"
#include "sql/types.h"

namespace penstock::sinks {
namespace {

using clickhouse::ColumnType;
using clickhouse::Design;
using clickhouse::Mode;
using connector::NodeContext;

constexpr std::int64_t kBatchRows = 100'000;

void read_mode(const NodeContext& node, Design& design) {
  const auto* version = node.settings.text("version_column_name");
  if (!node.settings.boolean("append_only_mode").value_or(true)) {
    design.mode = Mode::kMutating;
    if (version == nullptr) return;
    node.diagnostics.warning(node.settings.span("version_column_name"),
                             "version_column_name has no effect with append_only_mode: false");
  } else if (version != nullptr) {
    design.mode = Mode::kByVersion;
    design.version = node.settings.text_or("version_column_name", "");
  }
}

void read_overrides(const NodeContext& node, Design& design) {
  const config::Yaml* map = node.settings.yaml("schema_override");
  if (const config::Yaml* alias = node.settings.yaml("schema_overrides")) {
    if (map != nullptr) {
      node.diagnostics.error(node.settings.span("schema_overrides"),
                             "schema_overrides is another name for schema_override", "keep one");
    }
    map = alias;
  }
  if (map == nullptr) return;
  std::vector<std::string> names = design.input->field_names();
  for (std::string& name : design.own_columns()) names.push_back(std::move(name));
  for (const auto& [name, value] : map->entries) {
    const std::string& definition = value.text.value;
    const auto items = clickhouse::split_list(definition);
    if (!std::ranges::contains(names, name.value)) {
      node.diagnostics.error(name.span, fmt::format("the input has no column '{}'", name.value),
                             suggest(name.value, names));
    } else if (!items || items->size() != 1) {
      node.diagnostics.error(value.text.span,
                             "expected one ClickHouse type, such as Decimal(38, 0)");
    } else {
      design.overrides[name.value] = definition;
      // Only the server knows every spelling of a type, so others are checked once they exist.
      const auto type = ColumnType::parse(definition);
      const auto field = design.input->GetFieldByName(name.value);
      if (!field || type.holds(ColumnType::Kind::kUnknown)) continue;
      if (const auto fits = clickhouse::check_conversion(*field, type); !fits) {
        node.diagnostics.error(value.text.span, fits.error().message, fits.error().hint);
      }
    }
  }
}

void check_column_keys(const NodeContext& node, const Design& design) {
  for (const std::string& name : design.own_columns()) {
    if (!design.input->GetFieldByName(name)) continue;
    node.diagnostics.error(node.settings.span("from"),
                           fmt::format("the input has a column '{}', which the sink adds", name),
                           "rename it in SQL");
  }
  if (design.mode != Mode::kByVersion) return;
  const Span where = node.settings.span("version_column_name");
  const auto field = design.input->GetFieldByName(design.version);
  if (!field) {
    node.diagnostics.error(where, fmt::format("the input has no column '{}'", design.version),
                           suggest(design.version, design.input->field_names()));
    return;
  }
  using enum ColumnType::Kind;
  const auto type = ColumnType::parse(design.definition_of(design.version));
  if (std::ranges::contains(std::array{kInteger, kDate, kDateTime, kUnknown}, type.kind)) return;
  node.diagnostics.error(where,
                         fmt::format("the version '{}' is {}, not an integer, date or timestamp",
                                     design.version, sql::type_name(field->type())),
                         "convert it with CAST or schema_override");
}

std::unique_ptr<connector::Sink> make_sink(const NodeContext& node,
                                           const connector::SinkInput& input) {
  const config::Settings& settings = node.settings;
  auto account = config::read_secret<clickhouse::Account>(node).value_or(clickhouse::Account());
  if (!input.schema) return nullptr;
  Design design{account.database, settings.text_or("table", ""), input.schema,
                input.own_or_upstream_key()};
  if (design.key.empty()) {
    node.diagnostics.error(settings.where(), settings.owner() + " needs a primary_key",
                           "name the columns that identify a row, such as id");
  }
  design.key_names_a_block = std::ranges::any_of(
      design.key, [&](const std::string& name) { return input.block_columns.contains(name); });
  read_mode(node, design);
  read_overrides(node, design);
  check_column_keys(node, design);

  clickhouse::Compression compression{settings.text_or("compression", "zstd")};
  if (const auto level = settings.integer("compression_level")) {
    compression.gzip_level = static_cast<int>(*level);
    if (compression.name != "gzip") {
      node.diagnostics.warning(settings.span("compression_level"),
                               "compression_level has no effect unless compression is gzip");
    }
  }
  // A key's last row need not have its highest version; and a chunk's deletes run before its
  // inserts, which is right only if each key has one row.
  const bool deduplicates =
      design.mode == Mode::kMutating ||
      (design.mode == Mode::kByTime &&
       settings.boolean("deduplicate").value_or(!keeps_dead_letters(settings)));
  outbox::Options options{.target = design.shown_name(),
                          .address = account.address,
                          .is_table = true,
                          .version_column = design.mode == Mode::kByVersion ? design.version : "",
                          .way_to_order = "`version_column_name: {}`",
                          .chunk_rows = settings.integer("batch_size").value_or(kBatchRows),
                          .deduplicates = deduplicates,
                          .undoes_deletes = design.mode == Mode::kByVersion};
  return outbox::make_sink(
      node, input, std::move(options),
      clickhouse::make_receiver({std::move(account), std::move(compression)}, std::move(design)));
}

}  // namespace

connector::SinkType clickhouse_sink() {
  using config::Kind;
  using config::Use;
  return {
      .name = "clickhouse",
      .keys = {{"table", Kind::kText, Use::kRequired, "the table, which is created if missing"},
               {"secret_name", Kind::kText, Use::kRequired, "the secret that names the database"},
               {"append_only_mode", Kind::kBoolean, Use::kOptional,
                "whether a delete is a row with is_deleted = 1, not a mutation; true by default"},
               {"version_column_name", Kind::kText, Use::kOptional,
                "the column whose highest value wins among a key's rows, in place of insert_time"},
               {"schema_override", Kind::kMap, Use::kOptional,
                "for each column, its ClickHouse type in a table that is created"},
               {"schema_overrides", Kind::kMap, Use::kOptional, "another name for schema_override"},
               {"deduplicate", Kind::kBoolean, Use::kOptional,
                "whether only the last of a key's rows in a batch is sent; true (false with "
                "dead_letter) by default"},
               {"compression", Kind::kChoice, Use::kOptional,
                "how inserts are compressed; zstd by default", "zstd gzip lz4 none"},
               {"compression_level", Kind::kInteger, Use::kOptional,
                "how hard gzip works; 6 by default", "", 0, 9},
               {"database", Kind::kAny, Use::kStray, "the secret names the database"}},
      .make = make_sink,
      // Each insert makes a part, and ClickHouse slows down when it has many.
      .batching = {.max_rows = kBatchRows, .flush_when_caught_up = false}};
}

}  // namespace penstock::sinks
