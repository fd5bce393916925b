#include "engine/planner.h"

#include <algorithm>
#include <map>
#include <utility>

#include <arrow/type.h>
#include <fmt/format.h>
#include <fmt/ranges.h>

#include "base/text.h"
#include "config/pipeline_file.h"
#include "engine/board.h"
#include "engine/functions.h"
#include "engine/graph.h"
#include "engine/group/worker.h"
#include "engine/key_deletes.h"
#include "engine/lineage.h"
#include "engine/node_keys.h"
#include "engine/table_rules.h"
#include "lookup/table_node.h"
#include "sql/ast.h"
#include "sql/canonical_text.h"
#include "sql/constant_budget.h"
#include "sql/types.h"
#include "sql/wrong_case.h"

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

    for (const Node& node : file_.sources) make_source(node);
    for (const Node& node : file_.transforms) read_transform(node);
    for (const Node& node : file_.transforms) make_table(node);
    const evm::FunctionOptions evm_options{.log = options_.log,
                                           .named_params = reads_named_params(file_),
                                           .offline = options_.offline,
                                           .folder = options_.folder};
    plan_.decode_tally = evm_options.tally;
    functions_ = make_functions(evm_options, tables_);
    for (SourceNode& source : plan_.sources) plan_filter(source);
    for (const auto& name : graph_.order_transforms()) plan_transform(name);
    finish_tables();
    enforce_group_rules(plan_, settings_, diagnostics_);
    refuse_wrong_case();
    for (const Node& node : file_.sinks) plan_sink(node);
    graph_.report_unread_nodes();
    plan_.edges = graph_.edges();
    return std::move(plan_);
  }

  std::shared_ptr<lookup::DynamicTable> build_table(const Node& node) && {
    const Settings settings = read_settings(node, "dynamic table", lookup::table_keys());
    return lookup::make_table(context(node, settings), {});
  }

 private:
  Settings read_settings(const Node& node, std::string_view role, std::span<const config::Key> own,
                         std::span<const config::Key> shared = {}) {
    std::vector<config::Key> all(keys::kEveryNode.begin(), keys::kEveryNode.end());
    all.append_range(own);
    all.append_range(shared);
    return Settings::read(node.body, all, fmt::format("{} '{}'", role, node.name.value),
                          node.name.span, diagnostics_);
  }

  NodeContext context(const Node& node, const Settings& settings) {
    return {file_.name,           node.name.value, file_.job,
            options_.offline,     settings,        options_.environment,
            options_.log,         diagnostics_,    options_.folder.string(),
            options_.clear_state, file_.resources};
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

  std::optional<sql::Query> bind(const std::string& node, const sql::ParsedQuery& parsed,
                                 const config::Text& text, sql::BindOptions options = {}) {
    Diagnostics in_sql;
    auto query = sql::bind_query(parsed, catalog_, functions_, in_sql, options, constants_);
    text.relay(in_sql, diagnostics_);
    if (!query) return std::nullopt;
    for (lookup::Check& check : lookup::checks_in(*query)) {
      graph_.add_check(node, check.table);
      check.span = text.locate(check.span);
      checks_.push_back({node, std::move(check)});
    }
    return query;
  }

  void read_transform(const Node& node) {
    const std::string& name = node.name.value;
    if (has_type(node, "sql")) {
      settings_[name] = read_settings(node, "transform", keys::kSqlTransform);
      return parse_sql(name);
    }
    if (has_type(node, "dynamic_table")) {
      settings_[name] = read_settings(node, "dynamic table", lookup::table_keys());
      if (node.body.find("sql") != nullptr) parse_sql(name);
      return;
    }
    refuse_type(node, "transform", kTurboTransforms, {"sql", "dynamic_table"});
    graph_.mark_incomplete();
  }

  void parse_sql(const std::string& node) {
    const config::Text* text = settings_.at(node).text("sql");
    if (text == nullptr) return graph_.mark_incomplete();
    Diagnostics in_sql;
    auto query = sql::parse_query(text->value, in_sql);
    text->relay(in_sql, diagnostics_);
    if (!query) return graph_.mark_incomplete();

    bool all_known = true;
    for (const auto& [name, span] : query->tables()) {
      all_known &= graph_.add_input(node, {name, text->locate(span)}).has_value();
    }
    definitions_[node] = sql::canonical_text(*query);
    if (all_known) parsed_.emplace(node, *std::move(query));
  }

  void make_source(const Node& node) {
    const auto* type = find_type(node, options_.connectors.sources, "source", kTurboSources);
    if (type == nullptr) return;
    const std::string& name = node.name.value;
    const Settings& settings = settings_[name] =
        read_settings(node, "source", type->keys, keys::kSource);
    SourceNode source{name, type->make(context(node, settings))};
    if (!source.source) return;

    const SourceShape& shape = source.source->shape();
    catalog_.tables[name] = {shape.schema, shape.column_aliases};
    const auto key = read_key(settings, shape.schema.get());
    keys_[name] = key.empty() ? shape.primary_key : key;
    definitions_[name] = shape.definition + ' ';
    source.range.last_unit = shape.range.last_unit;
    source.batch_rows = settings.integer("batch_size");
    plan_.sources.push_back(std::move(source));
  }

  void make_table(const Node& node) {
    if (!has_type(node, "dynamic_table")) return;
    const std::string& name = node.name.value;
    const std::set<std::string> upstream = graph_.upstream_of(name);
    lookup::Feeders feeders;
    for (const SourceNode& source : plan_.sources) {
      if (!upstream.contains(source.name)) {
        feeders.other_sources.push_back(source.name);
        continue;
      }
      feeders.sources.push_back(source.name);
      feeders.have_blocks &= source.source->shape().has_blocks;
    }
    const Settings& settings = settings_.at(name);
    tables_[name] = lookup::make_table(context(node, settings), feeders);
    plan_.tables.push_back({.name = name,
                            .table = tables_[name],
                            .upstream = upstream,
                            .is_local = settings.text_or("backend_type", "") == "InMemory"});
    declared_.push_back({name, settings.span("backend_entity_name"), lookup::place_of(settings)});
  }

  void plan_filter(SourceNode& source) {
    const config::Text* filter = settings_.at(source.name).text("filter");
    if (filter == nullptr) return;
    const config::Text& text = *filter;
    Diagnostics in_sql;
    const auto parsed = sql::parse_filter(text.value, source.name, in_sql);
    text.relay(in_sql, diagnostics_);
    if (!parsed) return;
    source.filter = bind(source.name, *parsed, text);
    const SourceShape& shape = source.source->shape();
    definitions_[source.name] += sql::canonical_filter(*parsed, shape.unit_column);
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
    const Settings& settings = settings_.at(name);
    const config::Text& text = *settings.text("sql");
    if (tables_.contains(name)) return plan_population(name, parsed->second, text);
    auto query = bind(name, parsed->second, text);
    if (!query) return;
    catalog_.tables[name] = {query->schema(), query->column_aliases()};
    keys_[name] = read_key(settings, query->schema().get());
    plan_.transforms.push_back({name, *std::move(query)});
  }

  void plan_population(const std::string& name, const sql::ParsedQuery& parsed,
                       const config::Text& text) {
    auto query = bind(name, parsed, text, {.carry_operation = false, .ignore_distinct = true});
    if (!query) return;
    const arrow::FieldVector& columns = query->schema()->fields();
    const auto& items = parsed.statement().blocks.back().branches.front().items;
    if (columns.size() != 1) {
      diagnostics_.error(
          text.locate(items[items.size() > 1 ? 1 : 0].span),
          fmt::format("the query of dynamic table '{}' gives {} columns", name, columns.size()),
          "select only the key; to take several from a row, write unnest([a, b])");
    } else if (const sql::Type& type = columns.front()->type(); !sql::is_text(type)) {
      diagnostics_.error(text.locate(items.front().span),
                         fmt::format("keys are text, and this is {}", sql::type_name(type)),
                         "convert it with CAST(... AS TEXT), here and where it is checked");
    }
    plan_.transforms.push_back({name, *std::move(query)});
  }

  void finish_tables() {
    enforce_table_rules(graph_, tables_, declared_, checks_, diagnostics_);
    for (TableNode& node : plan_.tables) {
      node.checked = graph_.tables_needed_by(node.name);
      if (parsed_.contains(node.name)) node.definition = definition_of(node);
    }
    // Whatever a node needs has fewer prerequisites than it has.
    std::map<std::string, std::size_t> depth;
    for (const auto& [name, query] : plan_.transforms) {
      depth[name] = graph_.prerequisites_of(name).size();
    }
    std::ranges::stable_sort(plan_.transforms, {},
                             [&](const TransformNode& node) { return depth.at(node.name); });
  }

  void refuse_wrong_case() {
    sql::WrongCaseFinder finder;
    const auto check = [&](const std::string& node, const sql::Query& query, std::string_view key) {
      for (const auto& [constant, span] : finder.add(node, query)) {
        diagnostics_.error(
            settings_.at(node).text(key)->locate(span),
            fmt::format("no row can match '{:.200}': chain data is in lower case", constant),
            "write it in lower case, or inside lower(...); only a whole address equals itself in "
            "any case");
      }
    };
    for (const SourceNode& source : plan_.sources) {
      const SourceShape& shape = source.source->shape();
      if (shape.has_blocks) finder.add_lower_case_table(source.name, *shape.schema);
      if (source.filter) check(source.name, *source.filter, "filter");
    }
    for (const auto& [name, query] : plan_.transforms) check(name, query, "sql");
  }

  std::string definition_of(const TableNode& node) {
    std::string text = node.table->options().ignore_case ? "ignore_case " : "";
    std::vector<sql::ParsedQuery> feeders;
    for (const std::string& name : node.upstream) {
      if (parsed_.contains(name)) {
        feeders.push_back(parsed_.at(name));
      } else {
        text += definitions_[name];
      }
    }
    return digest(text + sql::canonical_lineage(parsed_.at(node.name), feeders));
  }

  Definitions definitions_of(const std::set<std::string>& nodes) {
    Definitions digests;
    for (const std::string& name : nodes) digests[name] = digest(definitions_[name]);
    return digests;
  }

  // Other nodes stand in its text as their own lineage, so that no name is part of it.
  const std::string& lineage_of(const std::string& node) {
    if (const auto known = lineages_.find(node); known != lineages_.end()) return known->second;
    std::map<std::string, std::string> words;
    for (const std::string& input : graph_.inputs_of(node)) {
      words[ascii_lower(input)] = lineage_of(input);
    }
    for (const auto& [user, check] : checks_) {
      if (user != node) continue;
      words[fmt::format("'{}:{}", check.table.size(), ascii_lower(check.table))] =
          lineage_of(check.table);
    }
    std::string text = tables_.contains(node) ? lookup::place_of(settings_.at(node)) : "";
    const auto source = std::ranges::find(plan_.sources, node, &SourceNode::name);
    if (source != plan_.sources.end()) text = source->source->shape().location;
    for (const std::string_view word : split(definitions_[node], ' ')) {
      const auto found = words.find(ascii_lower(word));
      (text += ' ') += found == words.end() ? word : found->second;
    }
    return lineages_[node] = digest(text);
  }

  void plan_sink(const Node& node) {
    const auto* type = find_type(node, options_.connectors.sinks, "sink", kTurboSinks);
    if (type == nullptr) return graph_.mark_incomplete();
    const Settings settings = read_settings(node, "sink", type->keys, keys::kSink);
    SinkNode sink{.name = node.name.value, .batching = type->batching};
    if (const config::Text* from = settings.text("from")) {
      sink.from = graph_.add_input(sink.name, {from->value, from->span}).value_or("");
    } else {
      graph_.mark_incomplete();
    }
    sink.upstream = graph_.upstream_of(sink.name);
    sink.checked = graph_.tables_needed_by(sink.name);
    sink.definitions = definitions_of(sink.upstream);

    SinkInput input;
    if (const auto table = catalog_.tables.find(sink.from); table != catalog_.tables.end()) {
      input = {.schema = table->second.schema,
               .upstream_key = keys_.at(sink.from),
               .block_columns = block_columns_of(plan_, sink.from),
               .definitions = sink.definitions};
      sink.columns = column_facts_of(plan_, sink.from);
      // A mistake may be a cycle.
      if (!diagnostics_.has_errors()) sink.lineage = lineage_of(sink.from);
    }
    for (const auto& [name, column] : sink.columns) {
      if (!column.volatile_call.empty()) input.volatile_columns.insert(name);
    }
    for (const TableUse& table : declared_) {
      if (sink.checked.contains(table.name)) sink.lists[table.name] = digest(table.place);
    }
    input.has_blocks = std::ranges::any_of(plan_.sources, [&](const SourceNode& source) {
      return sink.upstream.contains(source.name) && source.source->shape().has_blocks;
    });
    input.primary_key = read_key(settings, input.schema.get());
    if (const auto sound = check_key_deletes(plan_, sink.from, input.own_or_upstream_key());
        !sound) {
      diagnostics_.error(settings.span("from"), sound.error().message, sound.error().hint);
    }
    sink.sink = type->make(context(node, settings), input);

    sink.writers = static_cast<std::size_t>(settings.integer("parallelism").value_or(1));
    if (const auto rows = settings.integer("batch_size")) {
      sink.batching.max_rows = *rows;
      sink.batching.enough_rows.reset();
    }
    sink.batching.queue_bytes = file_.resources.scaled(sink.batching.queue_bytes);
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
  Plan plan_{.name = file_.name,
             .file = options_.file,
             .is_applied = options_.is_applied,
             .name_may_vary = std::ranges::any_of(
                 std::views::values(file_.variables),
                 [&](const std::string& value) { return file_.name.contains(value); }),
             .job = file_.job,
             .resources = file_.resources,
             .board = std::make_shared<Board>()};
  sql::FunctionRegistry functions_;
  sql::ConstantBudget constants_;
  sql::Catalog catalog_;  // Only the nodes whose columns are known.
  lookup::Tables tables_;
  std::vector<TableUse> declared_;
  std::vector<CheckUse> checks_;
  // These are by node.
  std::map<std::string, Settings> settings_;
  std::map<std::string, sql::ParsedQuery> parsed_;
  std::map<std::string, std::string> definitions_;
  std::map<std::string, std::string> lineages_;
  std::map<std::string, std::vector<std::string>> keys_;
};

}  // namespace

std::optional<Plan> make_plan(std::string_view text, const PlanOptions& options,
                              Diagnostics& diagnostics) {
  const config::PipelineFile file = config::parse_pipeline_file(
      text, options.variables.value_or(options.environment), diagnostics);
  Plan plan = Planner(file, options, diagnostics).build();
  if (diagnostics.has_errors()) return std::nullopt;
  return plan;
}

std::shared_ptr<lookup::DynamicTable> plan_table(std::string_view text, const std::string& name,
                                                 const PlanOptions& options,
                                                 Diagnostics& diagnostics) {
  const config::PipelineFile file = config::parse_pipeline_file(
      text, options.variables.value_or(options.environment), diagnostics);
  if (diagnostics.has_errors()) return nullptr;
  std::vector<std::string> names;
  for (const Node& node : file.transforms) {
    if (has_type(node, "dynamic_table")) names.push_back(node.name.value);
  }
  const auto meant =
      name.empty() && names.size() == 1 ? names.front() : sql::resolve_table(name, names);
  if (!meant) {
    diagnostics.error({},
                      name.empty() ? fmt::format("the pipeline has {} dynamic tables", names.size())
                                   : fmt::format("the pipeline has no dynamic table '{}'", name),
                      names.empty() ? "declare a transform with 'type: dynamic_table'"
                                    : "give the transform's name; " + suggest(name, names));
    return nullptr;
  }
  const Node& node =
      *std::ranges::find(file.transforms, *meant, [](const Node& each) { return each.name.value; });
  auto table = Planner(file, options, diagnostics).build_table(node);
  return diagnostics.has_errors() ? nullptr : table;
}

}  // namespace penstock::engine
