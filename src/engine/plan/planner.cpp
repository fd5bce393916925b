#include "engine/plan/planner.h"

#include <algorithm>
#include <map>
#include <utility>

#include <arrow/type.h>
#include <fmt/format.h>
#include <fmt/ranges.h>

#include "base/text/text.h"
#include "config/pipeline_file.h"
#include "connector/dead_letters.h"
#include "connector/digest.h"
#include "engine/execute/pacer.h"
#include "engine/group/worker.h"
#include "engine/history/rules.h"
#include "engine/monitor/run_stats.h"
#include "engine/plan/column_facts.h"
#include "engine/plan/definitions.h"
#include "engine/plan/functions.h"
#include "engine/plan/graph.h"
#include "engine/plan/key_deletes.h"
#include "engine/plan/node_keys.h"
#include "engine/plan/node_reader.h"
#include "engine/plan/table_rules.h"
#include "lookup/join.h"
#include "lookup/table_node.h"
#include "sql/analyze/calls.h"
#include "sql/analyze/wrong_case.h"
#include "sql/bind/constant_budget.h"
#include "sql/parse/canonical_text.h"

namespace penstock::engine {
namespace {

using config::Node;
using config::Settings;
using Role = Graph::Role;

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
                                           .offline = options_.offline && !options_.read_only,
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
    enforce_history_rules(plan_, graph_, {checks_, volatile_calls_, places_}, diagnostics_);
    plan_.edges = graph_.edges();
    return std::move(plan_);
  }

 private:
  void refuse_without_chain(const sql::CallSite& site, Span span) {
    for (const SourceNode& source : plan_.sources) {
      const auto feeds = [&](const std::string& input) {
        return graph_.sources_of(input).contains(source.name);
      };
      if (source.source->shape().has_blocks || std::ranges::none_of(site.tables, feeds)) continue;
      return diagnostics_.error(span,
                                fmt::format("{}() reads the chain of its row, and {} has none",
                                            site.call->name, source.label()),
                                "for such rows, _gs_eth_call takes a node's address and a block");
    }
  }

  void note_checks(const std::string& node, const sql::Query& query, const config::Text& text) {
    for (lookup::Check& check : lookup::checks_in(query)) {
      graph_.add_check(node, check.table);
      definitions_[node].checks.insert(check.table);
      check.span = text.locate(check.span);
      checks_.push_back({node, std::move(check)});
    }
    for (const sql::CallSite& site : sql::remote_calls(query)) {
      if (evm::needs_own_chain(*site.call))
        refuse_without_chain(site, text.locate(site.call->span));
    }
    for (const sql::CallSite& site : sql::volatile_calls(query)) {
      // The others are volatile only by their arguments.
      if (lookup::table_checked_by(*site.call) == nullptr &&
          !site.call->is_call(sql::kJoinedValue) &&
          std::ranges::none_of(site.call->arguments, &sql::Expr::is_volatile)) {
        volatile_calls_.push_back({node, site.call->name, text.locate(site.call->span)});
      }
    }
  }

  void read_transform(const Node& node) {
    const std::string& name = node.name.value;
    const auto& types = options_.connectors.transforms;
    const bool is_table = has_type(node, "dynamic_table");
    const auto* type = is_table ? &types.front() : reader_.find_type(node, types, "transform");
    if (type == nullptr) return graph_.mark_incomplete();
    const Settings& settings = settings_[name] =
        is_table ? reader_.settings(node, "dynamic table", lookup::table_keys())
                 : reader_.settings(node, "transform", type->keys);
    if (is_table && node.body.find("sql") == nullptr) return;
    auto transform = type->make(reader_.context(node, settings));
    if (!transform) return graph_.mark_incomplete();

    bool all_known = true;
    for (const auto& input : transform->inputs())
      all_known &= graph_.add_input(name, input).has_value();
    definitions_[name].text = transform->definition();
    if (!all_known) return;
    if (const SqlText* text = transform->sql()) definitions_[name].query = text->parsed;
    unbound_[name] = std::move(transform);
  }

  void make_source(const Node& node) {
    const auto* type = reader_.find_type(node, options_.connectors.sources, "source");
    if (type == nullptr) return;
    const std::string& name = node.name.value;
    const Settings& settings = settings_[name] =
        reader_.settings(node, "source", type->keys, keys::kSource);
    SourceNode source{name, type->make(reader_.context(node, settings))};
    if (!source.source) return;

    const SourceShape& shape = source.source->shape();
    catalog_.tables[name] = {shape.schema, shape.column_aliases};
    const auto key = reader_.key(settings, shape.schema.get());
    keys_[name] = key.empty() ? shape.primary_key : key;
    definitions_[name] = {shape.definition + ' ', shape.location};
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
    tables_[name] = options_.make_table(reader_.context(node, settings), feeders);
    catalog_.lookups[name] = lookup::lookup_in(tables_[name]);
    plan_.tables.push_back({.name = name,
                            .table = tables_[name],
                            .upstream = upstream,
                            .is_local = settings.text_or("backend_type", "") == "InMemory"});
    places_[name] = settings.span("backfill");
    definitions_[name].place = lookup::place_of(settings);
    declared_.push_back({name, settings.span("backend_entity_name"), lookup::place_of(settings)});
  }

  void plan_filter(SourceNode& source) {
    const config::Text* filter = settings_.at(source.name).text("filter");
    if (filter == nullptr) return;
    const config::Text& text = *filter;
    Diagnostics in_sql;
    const auto parsed = sql::parse_filter(text.value, source.name, in_sql);
    if (parsed)
      source.filter = sql::bind_query(*parsed, catalog_, functions_, in_sql, {}, constants_);
    text.relay(in_sql, diagnostics_);
    if (!parsed) return;
    if (source.filter) note_checks(source.name, *source.filter, text);
    const SourceShape& shape = source.source->shape();
    definitions_[source.name].text += sql::canonical_filter(*parsed, shape.unit_column);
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
    const std::shared_ptr<Transform> transform = std::move(unbound_[name]);
    const std::vector<std::string> inputs = graph_.inputs_of(name);
    const auto is_planned = [&](const auto& input) { return catalog_.tables.contains(input); };
    if (!transform || !std::ranges::all_of(inputs, is_planned)) return;
    const bool is_table = tables_.contains(name);
    const auto output =
        transform->bind({catalog_,
                         inputs,
                         functions_,
                         constants_,
                         diagnostics_,
                         {.carry_operation = !is_table, .ignore_distinct = is_table}});
    if (!output) return;
    if (const SqlText* text = transform->sql()) note_checks(name, *text->query, text->text);
    if (is_table) {
      check_filling(*tables_.at(name), *transform->sql(), diagnostics_);
    } else {
      catalog_.tables[name] = *output;
      const Settings& settings = settings_.at(name);
      keys_[name] = settings.text("primary_key") != nullptr || inputs.empty()
                        ? reader_.key(settings, output->schema.get())
                        : keys_[inputs.front()];
    }
    TransformNode& node = plan_.transforms.emplace_back(name, transform, inputs, output->schema);
    node.key = keys_[name];
    const TransformTraits traits = transform->traits();
    const sql::Query* query = node.query();
    const bool needs_no_context = query != nullptr && sql::volatile_calls(*query).empty() &&
                                  sql::remote_calls(*query).empty();
    node.threads = traits.threads.value_or(needs_no_context ? file_.resources.cores() : 1);
    if (traits.pace) node.pacer = std::make_shared<Pacer>(*traits.pace);
  }

  std::set<std::string> pacers_of(const std::string& name) const {
    const std::set<std::string> needed = graph_.prerequisites_of(name);
    std::set<std::string> found;
    for (const TransformNode& node : plan_.transforms) {
      if (node.pacer && needed.contains(node.name)) found.insert(node.name);
    }
    return found;
  }

  void finish_tables() {
    enforce_table_rules(graph_, tables_, declared_, checks_, diagnostics_);
    for (TableNode& node : plan_.tables) {
      node.checked = graph_.tables_needed_by(node.name);
      node.paced_by = pacers_of(node.name);
      if (definitions_[node.name].query) node.definition = definitions_.digest_of(node);
    }
    // Whatever a node needs has fewer prerequisites than it has.
    std::map<std::string, std::size_t> depth;
    for (const TransformNode& node : plan_.transforms) {
      depth[node.name] = graph_.prerequisites_of(node.name).size();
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
    for (const TransformNode& node : plan_.transforms) {
      if (const sql::Query* query = node.query()) check(node.name, *query, "sql");
    }
  }

  std::optional<LostChanges> lost_changes_of(const SinkNode& sink, const SinkInput& input) const {
    if (!input.may_retract || !may_drop_rows(plan_, sink.upstream)) return std::nullopt;
    LostChanges lost{
        input.schema, {}, retractions_in(sink.columns.at(std::string(kOperationColumn)))};
    for (const std::string& name : input.own_or_upstream_key()) {
      if (sink.columns.contains(name)) lost.key[name] = sink.columns.at(name).formula;
    }
    return lost;
  }

  void plan_sink(const Node& node) {
    const auto* type = reader_.find_type(node, options_.connectors.sinks, "sink");
    if (type == nullptr) return graph_.mark_incomplete();
    const Settings settings = reader_.settings(node, "sink", type->keys, keys::kSink);
    SinkNode sink{.name = node.name.value,
                  .batching = type->batching,
                  .type = std::string(type->name),
                  .keeps_dead_letters = keeps_dead_letters(settings)};
    if (const config::Text* from = settings.text("from")) {
      sink.from = graph_.add_input(sink.name, {from->value, from->span}).value_or("");
    } else {
      graph_.mark_incomplete();
    }
    places_[sink.name] =
        settings.span(settings.text("primary_key") != nullptr ? "primary_key" : "from");
    sink.upstream = graph_.upstream_of(sink.name);
    sink.checked = graph_.tables_needed_by(sink.name);
    sink.paced_by = pacers_of(sink.name);
    sink.definitions = definitions_.digests_of(sink.upstream);

    SinkInput input;
    if (const auto table = catalog_.tables.find(sink.from); table != catalog_.tables.end()) {
      input = {.schema = table->second.schema,
               .upstream_key = keys_.at(sink.from),
               .block_columns = block_columns_of(plan_, sink.from),
               .definitions = sink.definitions};
      sink.columns = column_facts_of(plan_, sink.from);
      // A mistake may be a cycle.
      if (!diagnostics_.has_errors()) sink.lineage = definitions_.lineage_of(sink.from, graph_);
    }
    for (const auto& [name, column] : sink.columns) {
      if (!column.volatile_call.empty()) input.volatile_columns.insert(name);
      if (name == kOperationColumn) input.may_retract = !retractions_in(column).empty();
      input.shares_positions |= column.varies;
    }
    for (const TableUse& table : declared_) {
      if (sink.checked.contains(table.name)) sink.lists[table.name] = digest(table.place);
    }
    judge_history_of(plan_, checks_, sink, input);
    if (input.schema && !input.gets_history && !input.may_retract)
      input.unique_columns = unique_columns_of(plan_, sink);
    input.has_blocks = std::ranges::any_of(plan_.sources, [&](const SourceNode& source) {
      return sink.upstream.contains(source.name) && source.source->shape().has_blocks;
    });
    const bool takes_usual_emit = input.has_blocks && settings.text("emit") == nullptr;
    sink.emit = takes_usual_emit ? type->emit : reader_.emit(settings);
    if (sink.emit.is_delayed() && input.schema) check_emit(sink, input, settings.span("emit"));
    input.lineage = sink.lineage;
    input.extent = sink.extent = extent_of(sink);
    input.primary_key = reader_.key(settings, input.schema.get());
    if (const auto sound = check_key_deletes(plan_, sink.from, input.own_or_upstream_key());
        !sound) {
      diagnostics_.error(settings.span("from"), sound.error().message, sound.error().hint);
    }
    sink.sink = type->make(reader_.context(node, settings), input);
    if (!diagnostics_.has_errors() && sink.sink && sink.sink->overwriting().adds_up)
      sink.lost_changes = lost_changes_of(sink, input);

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

  std::string extent_of(const SinkNode& sink) const {
    std::multiset<std::string> parts;
    if (sink.emit.is_delayed()) parts.insert(sink.emit.text());
    for (const SourceNode& source : plan_.sources) {
      const auto& [first, last] = source.range;
      if (sink.upstream.contains(source.name) && (first > 0 || last))
        parts.insert(fmt::format("{}-{}", first.value_or(0), last ? fmt::to_string(*last) : ""));
    }
    return fmt::to_string(fmt::join(parts, ","));
  }

  // A topic may carry another pipeline's retractions, and nothing tells when those are over.
  void check_emit(const SinkNode& sink, const SinkInput& input, Span span) {
    for (const SourceNode& source : plan_.sources) {
      if (!sink.upstream.contains(source.name) || source.source->shape().has_blocks ||
          (input.has_blocks && !input.may_retract)) {
        continue;
      }
      return diagnostics_.error(
          span,
          fmt::format("{} cannot wait for the rows of {}, which has no blocks", sink.label(),
                      source.label()),
          "give it `emit: latest`, and let the sink that writes those rows wait");
    }
  }

  const config::PipelineFile& file_;
  const PlanOptions& options_;
  Diagnostics& diagnostics_;
  NodeReader reader_{file_, options_, diagnostics_};
  Graph graph_;
  NodeDefinitions definitions_;
  Plan plan_{.name = file_.name,
             .file = options_.file,
             .is_applied = options_.is_applied,
             .name_may_vary = file_.name_has_variable,
             .job = file_.job,
             .has_state_secret = file_.top.text(config::kStateSecretKey) != nullptr,
             .resources = file_.resources,
             .run_stats = std::make_shared<RunStats>()};
  sql::FunctionRegistry functions_;
  sql::ConstantBudget constants_;
  sql::Catalog catalog_;  // Only the nodes whose columns are known.
  lookup::Tables tables_;
  std::vector<TableUse> declared_;
  std::vector<CheckUse> checks_;
  std::vector<VolatileUse> volatile_calls_;
  // These are by node.
  std::map<std::string, Settings> settings_;
  std::map<std::string, Span> places_;  // For what is wrong with its history.
  std::map<std::string, std::unique_ptr<Transform>> unbound_;
  std::map<std::string, std::vector<std::string>> keys_;
};

}  // namespace

std::optional<Plan> make_plan(std::string_view text, const PlanOptions& options,
                              Diagnostics& diagnostics) {
  const config::PipelineFile file = config::parse_pipeline_file(
      text, options.variables.value_or(options.environment), diagnostics);
  Plan plan = Planner(file, options, diagnostics).build();
  if (diagnostics.has_errors()) return std::nullopt;
  plan.max_lag = file.max_lag;
  plan.variable_mask.emplace(text, options.variables.value_or(options.environment));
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
  const NodeReader reader{file, options, diagnostics};
  const Settings settings = reader.settings(node, "dynamic table", lookup::table_keys());
  auto table = lookup::make_table(reader.context(node, settings), {});
  return diagnostics.has_errors() ? nullptr : table;
}

}  // namespace penstock::engine
