#include "engine/planner.h"

#include <algorithm>
#include <map>
#include <utility>

#include <arrow/type.h>
#include <fmt/format.h>
#include <fmt/ranges.h>

#include "base/text.h"
#include "config/pipeline_file.h"
#include "engine/functions.h"
#include "engine/graph.h"
#include "engine/node_keys.h"

namespace penstock::engine {
namespace {

using config::Node;
using config::Settings;
using Role = Graph::Role;

// Turbo's node types. One that no connector provides is refused by name, not as a misspelling.
constexpr std::string_view kTurboSources = "dataset kafka file clickhouse hybrid";
constexpr std::string_view kTurboTransforms = "handler script throttle";
constexpr std::string_view kTurboSinks =
    "postgres postgres_aggregate clickhouse kafka webhook s3_sink mysql sqs_sink pubsub s2_sink";

bool has_type(const Node& node, std::string_view type) {
  return node.type && node.type->value == type;
}

bool reads_named_params(const config::PipelineFile& file) {
  const auto in_key = [](std::string_view key) {
    return [key](const Node& node) {
      const config::YamlEntry* entry = node.body.find(key);
      return entry != nullptr && evm::reads_named_params(entry->value.text.value);
    };
  };
  return std::ranges::any_of(file.transforms, in_key("sql")) ||
         std::ranges::any_of(file.sources, in_key("filter"));
}

class Planner {
 public:
  Planner(const config::PipelineFile& file, const PlanOptions& options, Diagnostics& diagnostics)
      : file_(file), options_(options), diagnostics_(diagnostics), graph_(diagnostics) {}

  Plan build() && {
    const auto declare = [&](const Node& node, Role role) {
      graph_.add_node({node.name.value, node.name.span}, role);
    };
    for (const Node& node : file_.sources) declare(node, Role::kSource);
    for (const Node& node : file_.transforms) {
      declare(node, has_type(node, "dynamic_table") ? Role::kDynamicTable : Role::kTransform);
    }
    for (const Node& node : file_.sinks) declare(node, Role::kSink);
    if (file_.sinks.empty()) graph_.mark_incomplete();

    for (const Node& node : file_.transforms) read_transform(node);
    const evm::FunctionOptions evm_options{.log = options_.log,
                                           .named_params = reads_named_params(file_),
                                           .offline = options_.offline,
                                           .folder = options_.folder};
    plan_.decode_tally = evm_options.tally;
    functions_ = make_functions(evm_options, tables_);
    for (const Node& node : file_.sources) plan_source(node);
    for (const auto& name : graph_.order_transforms()) plan_transform(name);
    for (const Node& node : file_.sinks) plan_sink(node);
    graph_.report_unread_nodes();
    return std::move(plan_);
  }

 private:
  struct ParsedTransform {
    Settings settings;
    sql::ParsedQuery query;
  };

  Settings read_settings(const Node& node, std::string_view role, std::span<const config::Key> own,
                         std::span<const config::Key> shared = {}) {
    std::vector<config::Key> all(keys::kEveryNode.begin(), keys::kEveryNode.end());
    all.append_range(own);
    all.append_range(shared);
    return Settings::read(node.body, all, fmt::format("{} '{}'", role, node.name.value),
                          node.name.span, diagnostics_);
  }

  NodeContext context(const Node& node, const Settings& settings) {
    return {file_.name, node.name.value,      file_.job,    options_.offline,
            settings,   options_.environment, options_.log, diagnostics_};
  }

  void refuse_type(const Node& node, std::string_view role, std::string_view turbo_types,
                   const std::vector<std::string>& ours) {
    if (!node.type) return;
    const std::string& type = node.type->value;
    if (std::ranges::contains(split(turbo_types, ' '), type)) {
      diagnostics_.error(node.type->span, fmt::format("`{}` {}s are not supported", type, role),
                         fmt::format("the {} types are: {}", role, fmt::join(ours, ", ")));
    } else {
      diagnostics_.error(node.type->span, fmt::format("unknown {} type '{}'", role, type),
                         suggest(type, ours));
    }
  }

  template <class Type>
  const Type* find_type(const Node& node, const std::vector<Type>& types, std::string_view role,
                        std::string_view turbo_types) {
    std::vector<std::string> names;
    for (const Type& type : types) {
      if (has_type(node, type.name)) return &type;
      names.emplace_back(type.name);
    }
    refuse_type(node, role, turbo_types, names);
    return nullptr;
  }

  // The node's `primary_key`, checked against its columns if those are known.
  std::vector<std::string> read_key(const Settings& settings, const arrow::Schema* schema) {
    std::vector<std::string> key;
    for (const auto& [column, span] : settings.list("primary_key")) {
      if (std::ranges::contains(key, column)) {
        diagnostics_.error(span, fmt::format("'{}' is in the primary key twice", column),
                           "name each column once");
      } else if (schema != nullptr && schema->GetFieldIndex(column) < 0) {
        diagnostics_.error(
            span,
            fmt::format("{} has no column '{}' for its primary key", settings.owner(), column),
            suggest(column, schema->field_names()));
      } else {
        key.push_back(column);
      }
    }
    return key;
  }

  std::optional<sql::Query> bind(const sql::ParsedQuery& parsed, const config::Text& text) {
    Diagnostics in_sql;
    auto query = sql::bind_query(parsed, catalog_, functions_, in_sql);
    text.relay(in_sql, diagnostics_);
    return query;
  }

  void read_transform(const Node& node) {
    if (has_type(node, "sql")) return parse_sql(node);
    if (has_type(node, "dynamic_table")) {
      const Settings settings = read_settings(node, "dynamic table", lookup::table_keys());
      const auto& table = tables_[node.name.value] = lookup::make_table(context(node, settings));
      plan_.tables.push_back({node.name.value, table});
      if (node.body.find("sql") != nullptr) graph_.mark_incomplete();
      return;
    }
    refuse_type(node, "transform", kTurboTransforms, {"sql", "dynamic_table"});
    graph_.mark_incomplete();
  }

  void parse_sql(const Node& node) {
    Settings settings = read_settings(node, "transform", keys::kSqlTransform);
    const config::Text* text = settings.text("sql");
    if (text == nullptr) return graph_.mark_incomplete();
    Diagnostics in_sql;
    auto query = sql::parse_query(text->value, in_sql);
    text->relay(in_sql, diagnostics_);
    if (!query) return graph_.mark_incomplete();

    bool all_known = true;
    for (const auto& [name, span] : query->tables()) {
      all_known &= graph_.add_input(node.name.value, {name, text->locate(span)}).has_value();
    }
    if (all_known) {
      parsed_.emplace(node.name.value, ParsedTransform{std::move(settings), *std::move(query)});
    }
  }

  void plan_source(const Node& node) {
    const auto* type = find_type(node, options_.connectors.sources, "source", kTurboSources);
    if (type == nullptr) return;
    const Settings settings = read_settings(node, "source", type->keys, keys::kSource);
    SourceNode source{node.name.value, type->make(context(node, settings))};
    if (!source.source) return;

    const SourceShape& shape = source.source->shape();
    catalog_.tables[source.name] = {shape.schema, shape.column_aliases};
    const auto key = read_key(settings, shape.schema.get());
    keys_[source.name] = key.empty() ? shape.primary_key : key;
    source.range.last_unit = shape.range.last_unit;
    if (const config::Text* text = settings.text("filter")) plan_filter(source, *text);
    plan_.sources.push_back(std::move(source));
  }

  void plan_filter(SourceNode& source, const config::Text& text) {
    Diagnostics in_sql;
    const auto parsed = sql::parse_filter(text.value, source.name, in_sql);
    text.relay(in_sql, diagnostics_);
    if (parsed) source.filter = bind(*parsed, text);
    const SourceShape& shape = source.source->shape();
    if (!source.filter || shape.unit_column.empty()) return;

    auto& [first, last] = source.range;
    const auto [min, max] = source.filter->integer_bounds(shape.unit_column);
    if (min) first = std::max<std::int64_t>(*min, 0);
    if (max) last = std::min(*max, last.value_or(*max));
    if (last && *last < std::max(first.value_or(0), shape.range.first_unit.value_or(0))) {
      diagnostics_.error(
          text.span, fmt::format("no {} of source '{}' can pass", shape.unit_name, source.name),
          fmt::format("check the bounds on {}, and the source's own range", shape.unit_column));
    }
  }

  void plan_transform(const std::string& name) {
    const auto parsed = parsed_.find(name);
    const auto is_planned = [&](const auto& input) { return catalog_.tables.contains(input); };
    if (parsed == parsed_.end() || !std::ranges::all_of(graph_.inputs_of(name), is_planned)) return;
    const auto& [settings, syntax] = parsed->second;
    auto query = bind(syntax, *settings.text("sql"));
    if (!query) return;
    catalog_.tables[name] = {query->schema(), query->column_aliases()};
    keys_[name] = read_key(settings, query->schema().get());
    plan_.transforms.push_back({name, *std::move(query)});
  }

  void plan_sink(const Node& node) {
    const auto* type = find_type(node, options_.connectors.sinks, "sink", kTurboSinks);
    if (type == nullptr) return graph_.mark_incomplete();
    const Settings settings = read_settings(node, "sink", type->keys, keys::kSink);
    SinkNode sink{.name = node.name.value};
    if (const config::Text* from = settings.text("from")) {
      sink.from = graph_.add_input(sink.name, {from->value, from->span}).value_or("");
    } else {
      graph_.mark_incomplete();
    }
    sink.upstream = graph_.upstream_of(sink.name);

    SinkInput input;
    if (const auto table = catalog_.tables.find(sink.from); table != catalog_.tables.end()) {
      input = {.schema = table->second.schema, .upstream_key = keys_.at(sink.from)};
    }
    input.primary_key = read_key(settings, input.schema.get());
    sink.sink = type->make(context(node, settings), input);

    sink.writers = static_cast<std::size_t>(settings.integer("parallelism").value_or(1));
    sink.batching.max_rows = settings.integer("batch_size").value_or(sink.batching.max_rows);
    if (const auto interval = settings.duration("batch_flush_interval")) {
      sink.batching.max_delay = *interval;
      sink.batching.flush_when_caught_up = false;
    }
    plan_.sinks.push_back(std::move(sink));
  }

  const config::PipelineFile& file_;
  const PlanOptions& options_;
  Diagnostics& diagnostics_;
  Graph graph_;
  Plan plan_{.name = file_.name, .job = file_.job};
  sql::FunctionRegistry functions_;
  sql::Catalog catalog_;  // Only the nodes whose columns are known.
  lookup::Tables tables_;
  std::map<std::string, ParsedTransform> parsed_;
  std::map<std::string, std::vector<std::string>> keys_;
};

}  // namespace

std::optional<Plan> make_plan(std::string_view text, const PlanOptions& options,
                              Diagnostics& diagnostics) {
  const config::PipelineFile file = config::parse_pipeline_file(text, diagnostics);
  Plan plan = Planner(file, options, diagnostics).build();
  if (diagnostics.has_errors()) return std::nullopt;
  return plan;
}

}  // namespace penstock::engine
