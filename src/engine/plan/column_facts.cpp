#include "engine/plan/column_facts.h"

#include <algorithm>
#include <functional>
#include <map>
#include <ranges>
#include <vector>

#include <arrow/type.h>
#include <fmt/format.h>

#include "base/text/json.h"
#include "base/text/text.h"
#include "connector/digest.h"
#include "lookup/check_function.h"
#include "sql/plan.h"
#include "sql/types.h"

namespace penstock::engine {
namespace {

constexpr std::size_t kMostValues = 1000;  // Of a list; their digests are stored.

// A `Fact` says what is known of a column. It has `of(expr, inputs)`, `merge(branch)` for a union,
// `narrow(filter, inputs)`, and `unknown(node)` for a transform that is not SQL.
template <class Fact>
using Facts = std::map<std::string, std::vector<Fact>>;  // By node, for each column.

// A hash still tells its block inside longer text; a number does not: '1' || '23' is '12' || '3'.
struct Block {
  enum class Tells : std::uint8_t { kNothing, kByNumber, kByHash };
  Tells tells = Tells::kNothing;

  static Block of(const sql::Expr& expr, const std::vector<Block>& arguments) {
    const auto is_called = [&](std::string_view name) { return expr.is_call(name); };
    constexpr std::array kKeepText{"||", "concat", "concat_ws", "lower", "upper", "CAST"};
    const bool keeps_hash = sql::is_text(expr.type) && std::ranges::any_of(kKeepText, is_called) &&
                            std::ranges::contains(arguments, Tells::kByHash, &Block::tells);
    return {keeps_hash ? Tells::kByHash : Tells::kNothing};
  }
  static Block unknown(const TransformNode& /*node*/) { return {}; }
  void merge(const Block& branch) { tells = std::min(tells, branch.tells); }
  static void narrow(const sql::Expr& /*filter*/, std::vector<Block>& /*inputs*/) {}
};

// In lower case, since an address equals itself in any.
std::string digest_of_constant(const sql::Expr& constant) {
  std::string text;
  append_json_value(text, *constant.value.array(), constant.value.slot(0));
  return digest(ascii_lower(text));
}

std::string digest_of_operation(char operation) {
  return digest(fmt::format(R"("{}")", operation));
}

struct Value {
  ColumnFacts facts;

  static Value of(const sql::Expr& expr, const std::vector<Value>& arguments) {
    if (expr.is_constant()) {
      return {{.is_constant = true,
               .values = {digest_of_constant(expr)},
               .formula = digest_of_constant(expr)}};
    }
    ColumnFacts made{.varies = expr.kind == sql::Expr::Kind::kCall && expr.name.empty()};
    std::string formula = fmt::format("{} {}", std::to_underlying(expr.kind), expr.name);
    for (const auto& [argument] : arguments) {
      formula += ' ' + argument.formula;
      made.varies |= argument.varies;
      if (made.volatile_call.empty()) made.volatile_call = argument.volatile_call;
    }
    if (made.volatile_call.empty() && expr.is_volatile) made.volatile_call = expr.name + "()";
    made.formula = digest(formula);
    return {std::move(made)};
  }

  static Value unknown(const TransformNode& node) {
    return {{.varies = true,
             .volatile_call = node.label(),
             .formula = digest(node.transform->definition())}};
  }

  void merge(const Value& branch) {
    if (facts.volatile_call.empty()) facts.volatile_call = branch.facts.volatile_call;
    facts.is_constant &= facts.formula == branch.facts.formula;
    facts.varies |= branch.facts.varies || facts.formula != branch.facts.formula;
    if (facts.formula != branch.facts.formula)
      facts.formula = digest(facts.formula + branch.facts.formula);
    if (branch.facts.values.empty()) facts.values.clear();
    if (!facts.values.empty()) facts.values.insert_range(branch.facts.values);
  }

  static void narrow(const sql::Expr& filter, std::vector<Value>& inputs) {
    if (filter.kind == sql::Expr::Kind::kAnd) {
      for (const auto& term : filter.arguments) narrow(*term, inputs);
    }
    const bool excludes = filter.is_call("<>");
    if (!excludes && !filter.is_call("=") && !filter.is_call("IN")) return;
    auto operands = filter.arguments;
    if (!filter.is_call("IN") && operands[0]->is_constant()) std::swap(operands[0], operands[1]);
    const sql::Expr& column = *operands[0];
    if (column.kind != sql::Expr::Kind::kColumn || column.column >= std::ssize(inputs)) return;
    // Other columns' digests stand for a value in any letter case.
    if (excludes && column.name != kOperationColumn) return;
    std::set<std::string> values;
    for (const auto& operand : operands | std::views::drop(1)) {
      if (!operand->is_constant()) return;
      values.insert(digest_of_constant(*operand));
    }
    std::set<std::string>& known = inputs[column.column].facts.values;
    if (!excludes && values.size() <= kMostValues)
      known = std::move(values);
    else if (excludes && known.size() > 1)
      known.erase(*values.begin());
  }
};

template <class Fact>
Fact fact_of(const sql::Expr& expr, const std::vector<Fact>& inputs);

struct Place {
  using Order = PlaceFacts::Order;

  PlaceFacts facts;

  static bool is_backfilled_check(const sql::Expr& expr) {
    const lookup::DynamicTable* table = lookup::table_checked_by(expr);
    return table != nullptr && table->backfill() != nullptr;
  }

  static Order order_of(const sql::Expr& expr, const std::vector<Place>& arguments) {
    const auto has = [&](Order order) {
      return std::ranges::any_of(arguments,
                                 [&](const Place& one) { return one.facts.order == order; });
    };
    if (expr.is_call("CAST") && !sql::is_text(expr.type)) return arguments[0].facts.order;
    if (expr.is_call("*") && has(Order::kBlock) &&
        std::ranges::any_of(expr.arguments, &sql::Expr::is_constant)) {
      return Order::kScaledBlock;
    }
    return expr.is_call("+") && has(Order::kScaledBlock) && has(Order::kIndex) ? Order::kRow
                                                                               : Order::kNone;
  }

  static Place of(const sql::Expr& expr, const std::vector<Place>& arguments) {
    constexpr std::array kKeepApart{"||", "concat", "concat_ws", "lower", "upper", "CAST", "md5"};
    if (expr.is_call("lower")) return arguments[0];
    PlaceFacts made{.order = order_of(expr, arguments), .follows_keys = is_backfilled_check(expr)};
    const bool keeps =
        made.order != Order::kNone ||
        std::ranges::any_of(kKeepApart, [&](auto name) { return expr.is_call(name); });
    for (const auto& [argument] : arguments) {
      made.follows_keys |= argument.follows_keys;
      made.tells_block |= keeps && argument.tells_block;
      made.tells_index |= keeps && argument.tells_index;
    }
    // A revision has to find its row by a value that stays.
    if (made.follows_keys) return {{.follows_keys = true}};
    return {made};
  }

  static Place unknown(const TransformNode& /*node*/) { return {{.follows_keys = true}}; }

  void merge(const Place& branch) {
    if (facts.order != branch.facts.order) facts.order = Order::kNone;
    facts.tells_block &= branch.facts.tells_block;
    facts.tells_index &= branch.facts.tells_index;
    facts.follows_keys |= branch.facts.follows_keys;
    facts.is_checked &= branch.facts.is_checked;
    facts.has_other_checks |= branch.facts.has_other_checks;
  }

  static void narrow(const sql::Expr& filter, std::vector<Place>& inputs) {
    if (filter.kind == sql::Expr::Kind::kAnd) {
      for (const auto& term : filter.arguments) narrow(*term, inputs);
      return;
    }
    if (!fact_of(filter, inputs).facts.follows_keys) return;
    const sql::Expr* value = is_backfilled_check(filter) ? filter.arguments.back().get() : &filter;
    if (value->is_call("lower")) value = value->arguments[0].get();
    for (auto&& [column, input] : std::views::enumerate(inputs)) {
      const bool is_it =
          value != &filter && value->kind == sql::Expr::Kind::kColumn && value->column == column;
      (is_it ? input.facts.is_checked : input.facts.has_other_checks) = true;
    }
  }
};

template <class Fact>
Fact fact_of(const sql::Expr& expr, const std::vector<Fact>& inputs) {
  if (expr.kind == sql::Expr::Kind::kColumn) {
    return expr.column < std::ssize(inputs) ? inputs[expr.column] : Fact();
  }
  std::vector<Fact> arguments;
  arguments.reserve(expr.arguments.size());
  for (const auto& argument : expr.arguments) arguments.push_back(fact_of(*argument, inputs));
  return Fact::of(expr, arguments);
}

template <class Fact>
std::vector<Fact> through(const sql::Query& query, Facts<Fact>& nodes, auto visit_filter) {
  std::vector<std::vector<Fact>> by_step;
  for (const sql::Step& step : query.plan().steps) {
    std::vector<Fact> columns;
    if (const auto* scan = std::get_if<sql::Scan>(&step.action)) {
      columns = nodes[scan->table];
    } else if (const auto* project = std::get_if<sql::Project>(&step.action)) {
      std::vector<Fact> inputs = by_step[project->input];
      if (project->filter) visit_filter(*project->filter, inputs);
      if (project->filter) Fact::narrow(*project->filter, inputs);
      // The elements of an unnested list follow the input's columns, as a call without a name.
      for (const auto& list : project->unnested) {
        inputs.push_back(Fact::of({.kind = sql::Expr::Kind::kCall, .type = list->type},
                                  {fact_of(*list, inputs)}));
      }
      for (const auto& column : project->columns) columns.push_back(fact_of(*column, inputs));
    } else if (const auto* merged = std::get_if<sql::Union>(&step.action)) {
      columns = by_step[merged->inputs.front()];
      for (const sql::StepId input : merged->inputs) {
        for (auto [column, branch] : std::views::zip(columns, by_step[input])) column.merge(branch);
      }
    }
    columns.resize(step.schema->num_fields());
    by_step.push_back(std::move(columns));
  }
  return by_step.back();
}

// `of_source` gives the fact of a source's column. `visit_filter` gets each filter of the plan,
// after its node's name and before the facts of its inputs.
template <class OfSource, class VisitFilter = decltype([](const auto&... /*ignored*/) {})>
auto facts_of(const Plan& plan, const std::string& node, OfSource of_source,
              VisitFilter visit_filter = {}) {
  using Fact = std::invoke_result_t<OfSource&, const SourceShape&, const std::string&>;
  Facts<Fact> nodes;
  std::map<std::string, const arrow::Schema*> schemas;
  const auto operation_of = [&](const std::string& name) {
    return schemas.contains(name) ? schemas[name]->GetFieldIndex(std::string(kOperationColumn))
                                  : -1;
  };
  for (const SourceNode& source : plan.sources) {
    const SourceShape& shape = source.source->shape();
    schemas[source.name] = shape.schema.get();
    for (const std::string& name : shape.schema->field_names()) {
      nodes[source.name].push_back(of_source(shape, name));
    }
    if (source.filter)
      nodes[source.name] =
          through(*source.filter, nodes, std::bind_front(visit_filter, source.name));
  }
  for (const TransformNode& each : plan.transforms) {
    const sql::Query* query = each.query();
    schemas[each.name] = each.schema.get();
    nodes[each.name] = query != nullptr
                           ? through(*query, nodes, std::bind_front(visit_filter, each.name))
                           : std::vector(each.schema->num_fields(), Fact::unknown(each));
    if (query != nullptr || each.inputs.size() != 1) continue;
    const int own = operation_of(each.name);
    const int given = operation_of(each.inputs.front());
    if (own >= 0 && given >= 0) nodes[each.name][own] = nodes[each.inputs.front()][given];
  }
  std::vector<std::string> names;
  if (schemas.contains(node)) names = schemas.at(node)->field_names();
  return std::map<std::string, Fact>(std::from_range, std::views::zip(names, nodes[node]));
}

bool looks_up_volatile(const sql::Expr& expr, const std::vector<Value>& inputs) {
  if (Place::is_backfilled_check(expr))
    return !fact_of(*expr.arguments.back(), inputs).facts.volatile_call.empty();
  return std::ranges::any_of(expr.arguments,
                             [&](const auto& one) { return looks_up_volatile(*one, inputs); });
}

std::set<std::string> those_that_tell(const std::map<std::string, Block>& columns) {
  std::set<std::string> found;
  for (const auto& [name, column] : columns) {
    if (column.tells != Block::Tells::kNothing) found.insert(name);
  }
  return found;
}

}  // namespace

std::set<std::string> block_columns_of(const Plan& plan, const std::string& node, Among blocks) {
  return those_that_tell(facts_of(plan, node, [&](const SourceShape& shape, const auto& name) {
    const bool moves =
        blocks == Among::kAllForks && std::ranges::contains(shape.transaction_columns, name);
    if (!moves && std::ranges::contains(shape.hash_columns, name))
      return Block{Block::Tells::kByHash};
    return name == shape.unit_column ? Block{Block::Tells::kByNumber} : Block();
  }));
}

std::map<std::string, ColumnFacts> column_facts_of(const Plan& plan, const std::string& node) {
  const auto holding_hashes = [&](std::string_view except) {
    return those_that_tell(facts_of(plan, node, [&](const SourceShape& shape, const auto& name) {
      const bool is_hash = name != except && std::ranges::contains(shape.hash_columns, name);
      return is_hash ? Block{Block::Tells::kByHash} : Block();
    }));
  };
  const auto of_blocks = block_columns_of(plan, node);
  // Only where a transaction is the row itself does its hash stand for one row on every fork.
  const auto of_forks = holding_hashes(/*except=*/"transaction_hash");
  const auto of_chains = holding_hashes(/*except=*/"");
  const auto of_source = [](const SourceShape& shape, const std::string& name) {
    Value value{{.formula = name}};
    if (name != kOperationColumn) return value;
    // A chain takes rows back by rewinds.
    for (const char operation : std::string_view(shape.has_blocks ? "i" : "iud"))
      value.facts.values.insert(digest_of_operation(operation));
    return value;
  };
  std::map<std::string, ColumnFacts> columns;
  for (auto [name, value] : facts_of(plan, node, of_source)) {
    value.facts.names_block = of_blocks.contains(name);
    value.facts.names_chain = of_chains.contains(name);
    value.facts.names_fork = of_forks.contains(name);
    columns.emplace(name, std::move(value.facts));
  }
  return columns;
}

std::string retractions_in(const ColumnFacts& operation) {
  std::string found = "ud";
  if (operation.values.empty()) return found;
  std::erase_if(found,
                [&](char each) { return !operation.values.contains(digest_of_operation(each)); });
  return found;
}

std::set<std::string> unique_columns_of(const Plan& plan, const SinkNode& sink) {
  const auto multiplies = [](const sql::Step& step) {
    const auto* project = std::get_if<sql::Project>(&step.action);
    return std::holds_alternative<sql::Union>(step.action) ||
           (project != nullptr && !project->unnested.empty());
  };
  const auto may_repeat_rows = [&](const TransformNode& node) {
    return sink.upstream.contains(node.name) &&
           (node.query() == nullptr || std::ranges::any_of(node.query()->plan().steps, multiplies));
  };
  std::set<std::string> found;
  if (std::ranges::any_of(plan.transforms, may_repeat_rows)) return found;
  // Some chains have one transaction's hash in several blocks.
  found = block_columns_of(plan, sink.from, Among::kAllForks);
  std::erase_if(found, [&](const auto& name) { return sink.columns.at(name).formula != "id"; });
  return found;
}

bool may_drop_rows(const Plan& plan, const std::set<std::string>& nodes) {
  const auto drops = [](const sql::Step& step) {
    const auto* project = std::get_if<sql::Project>(&step.action);
    return project != nullptr && (project->filter || !project->unnested.empty());
  };
  return std::ranges::any_of(
             plan.sources,
             [&](const SourceNode& node) { return node.filter && nodes.contains(node.name); }) ||
         std::ranges::any_of(plan.transforms, [&](const TransformNode& node) {
           return nodes.contains(node.name) &&
                  (node.query() == nullptr ||
                   std::ranges::any_of(node.query()->plan().steps, drops));
         });
}

bool checks_volatile_value(const Plan& plan, const std::set<std::string>& nodes) {
  bool does = false;
  const auto visit = [&](const std::string& node, const sql::Expr& filter,
                         const std::vector<Value>& inputs) {
    does |= nodes.contains(node) && looks_up_volatile(filter, inputs);
  };
  facts_of(
      plan, {}, [](const SourceShape& /*shape*/, const std::string& /*name*/) { return Value(); },
      visit);
  return does;
}

std::map<std::string, PlaceFacts> place_facts_of(const Plan& plan, const std::string& node) {
  const auto of_source = [](const SourceShape& shape, const std::string& name) {
    using enum PlaceFacts::Order;
    const bool is_index = name == "log_index";
    return Place{{.order = name == shape.unit_column ? kBlock
                           : is_index                ? kIndex
                                                     : kNone,
                  .tells_block =
                      name == shape.unit_column || std::ranges::contains(shape.hash_columns, name),
                  .tells_index = is_index || name == "hash" ||
                                 std::ranges::contains(shape.primary_key, name)}};
  };
  std::map<std::string, PlaceFacts> columns;
  for (const auto& [name, place] : facts_of(plan, node, of_source))
    columns.emplace(name, place.facts);
  return columns;
}

}  // namespace penstock::engine
