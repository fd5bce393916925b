#include <algorithm>
#include <optional>
#include <ranges>
#include <utility>

#include <arrow/compute/initialize.h>
#include <arrow/type.h>
#include <fmt/format.h>

#include "base/text/text.h"
#include "sql/bind/bind_expression.h"
#include "sql/bind/bind_join.h"
#include "sql/bind/bind_select_list.h"
#include "sql/bind/constant_budget.h"
#include "sql/nested/lists.h"
#include "sql/optimize/trim_plan.h"
#include "sql/parse/refusals.h"
#include "sql/parse/size_limits.h"
#include "sql/plan.h"
#include "sql/query.h"

namespace penstock::sql {
namespace {

// Rows that a SELECT can read.
struct Relation {
  StepId step = 0;
  Scope scope;
  std::size_t reads = 1;  // Of nodes, with WITH queries written out.
};

// A SELECT whose columns a union may still convert.
struct Branch {
  StepId input = 0;
  ExprPtr filter;
  SelectList list;
  Span span;
  std::size_t reads = 1;

  bool is_broken() const {
    return std::ranges::contains(list.columns, nullptr, &OutputColumn::value);
  }
};

// A sink needs a type for the elements of a list such as []. DataFusion's is BIGINT.
Type with_typed_elements(const Type& type) {
  if (!nested::is_list(type) || !is_untyped_null(nested::innermost_type(type))) return type;
  const Type& element = nested::element_type(type);
  return arrow::list(is_untyped_null(element) ? arrow::int64() : with_typed_elements(element));
}

void note_unnamed(const SelectList& list, Scope& scope) {
  for (const OutputColumn& column : list.columns) {
    if (column.unnamed) scope.unnamed.emplace(column.name, *column.unnamed);
  }
}

class QueryBinder {
 public:
  QueryBinder(const Catalog& catalog, ExprBuilder& builder, BindOptions options)
      : catalog_(catalog), builder_(builder), options_(options) {}

  // The plan means nothing after a mistake.
  Plan bind(const ast::Statement& statement) {
    for (const ast::Block& block : statement.blocks) {
      in_last_block_ = &block == &statement.blocks.back();
      blocks_.push_back(bind_block(block));
    }
    if (options_.carry_operation) demand_names(blocks_.back().scope);
    return std::move(plan_);
  }

 private:
  // The name would be that of a column in the user's table, so a guess will not do.
  void demand_names(const Scope& output) {
    for (const Span span : output.unnamed | std::views::values) {
      builder_.error(span, "this column needs a name", "add AS and a name after it");
    }
  }

  std::optional<SelectList> bind_columns(const ast::Select& select, const Scope& scope) {
    // A subquery's column may prove to be unread, and then it must not fail.
    std::optional<ExprBuilder::Guard> guard;
    if (!in_last_block_) guard.emplace(builder_);
    return bind_select_list(select, scope, builder_, options_);
  }

  void type_empty_lists(Branch& branch) {
    for (OutputColumn& column : branch.list.columns) {
      if (!column.value || !nested::is_list(column.value->type)) continue;
      column.value = builder_.convert(column.value, with_typed_elements(column.value->type));
    }
  }

  Relation add(Step step) {
    Relation relation{plan_.steps.size(), {step.schema, step.column_aliases}};
    plan_.steps.push_back(std::move(step));
    return relation;
  }

  Relation scan(const Located<std::string>& written) {
    const auto names = catalog_.tables | std::views::keys | std::ranges::to<std::vector>();
    const auto name = resolve_table(written.value, names);
    if (!name) {
      builder_.error(written.span, fmt::format("unknown source or transform '{}'", written.value),
                     suggest(written.value, names));
      return {};
    }
    const TableInfo& table = catalog_.tables.at(*name);
    return add({Scan{*name}, table.schema, table.column_aliases});
  }

  Relation input_of(const ast::Select& select) {
    if (!select.from) {
      if (options_.allow_missing_from) return add({OneRow{}, arrow::schema(arrow::FieldVector{})});
      builder_.error(select.span, "this SELECT has no FROM",
                     "name the source or transform to read");
      return {};
    }
    const ast::From& from = *select.from;
    Relation input = from.block ? blocks_[*from.block] : scan(from.name);
    input.scope.table = from.alias.value_or(from.name).value;
    return input;
  }

  std::optional<Branch> bind_select(const ast::Select& select) {
    if (select.distinct && !options_.ignore_distinct) {
      builder_.diagnostics().add(distinct_refusal(*select.distinct));
    }
    Relation input = input_of(select);
    std::vector<ExprPtr> terms;
    for (const ast::Join& join : select.joins)
      terms.append_range(bind_join(join, catalog_, input.scope, builder_));
    auto list = bind_columns(select, input.scope);
    if (select.where) {
      Scope scope = input.scope;
      for (const ast::SelectItem& item : select.items) {
        if (item.alias) scope.selected.insert(item.alias->value);
      }
      terms.push_back(builder_.condition(bind_expression(*select.where, scope, builder_), "WHERE"));
    }
    ExprPtr filter;
    if (!terms.empty())
      filter =
          terms.size() == 1 ? terms[0] : builder_.connective(Expr::Kind::kAnd, select.span, terms);
    if (!list) return std::nullopt;
    return Branch{input.step, std::move(filter), std::move(*list), select.span, input.reads};
  }

  Relation project(Branch& branch) {
    if (in_last_block_ && !options_.allow_missing_from) type_empty_lists(branch);
    const arrow::Schema& input = *plan_.steps[branch.input].schema;
    Project action{branch.input, branch.filter, branch.list.unnested};
    arrow::FieldVector fields;
    decltype(Scope::broken) broken;
    for (const auto& [name, value, span, unnamed] : branch.list.columns) {
      action.columns.push_back(value);
      if (!value) broken.insert(name);
      fields.push_back(value && value->kind == Expr::Kind::kColumn &&
                               value->column < input.num_fields()
                           ? input.field(value->column)->WithName(name)
                           : arrow::field(name, value ? value->type : arrow::null()));
    }
    Relation result =
        add({std::move(action), arrow::schema(std::move(fields)), branch.list.column_aliases});
    result.scope.broken = std::move(broken);
    note_unnamed(branch.list, result.scope);
    result.reads = branch.reads;
    return result;
  }

  Relation bind_block(const ast::Block& block) {
    std::vector<Branch> branches;
    for (const ast::Select& select : block.branches) {
      if (auto branch = bind_select(select)) branches.push_back(std::move(*branch));
    }
    if (branches.size() != block.branches.size()) return {};
    if (branches.size() == 1) return project(branches[0]);
    if (options_.carry_operation) supply_operation(branches);
    if (!check_shapes(branches) || std::ranges::any_of(branches, &Branch::is_broken) ||
        !unify_types(branches)) {
      return {};
    }
    return unite(branches);
  }

  Relation unite(std::vector<Branch>& branches) {
    std::size_t reads = 0;
    for (const Branch& branch : branches) reads += branch.reads;
    // Unions of WITH queries that are themselves unions multiply the rows at each level.
    if (reads > kMaxSelects) {
      builder_.error(
          branches[0].span,
          fmt::format("this union has more than {} branches once its WITH queries are written out",
                      kMaxSelects));
      return {};
    }
    Union action;
    for (Branch& branch : branches) action.inputs.push_back(project(branch).step);
    const SelectList& first = branches[0].list;
    arrow::FieldVector fields;
    for (const OutputColumn& column : first.columns) {
      fields.push_back(arrow::field(column.name, column.value->type));
    }
    Relation result =
        add({std::move(action), arrow::schema(std::move(fields)), first.column_aliases});
    note_unnamed(first, result.scope);
    result.reads = reads;
    return result;
  }

  // A branch with no operation column gives inserts. Outside a pipeline, rows need no operation.
  void supply_operation(std::vector<Branch>& branches) {
    const auto lacks = [](const Branch& branch) { return !branch.list.find(kOperationColumn); };
    if (options_.allow_missing_from && std::ranges::all_of(branches, lacks)) return;
    for (Branch& branch : branches) {
      if (!lacks(branch)) continue;
      ExprPtr insert =
          builder_.constant(make_constant(arrow::utf8(), std::string_view("i")), branch.span);
      branch.list.columns.push_back(
          {std::string(kOperationColumn), std::move(insert), branch.span});
    }
  }

  bool check_shapes(const std::vector<Branch>& branches) {
    const SelectList& first = branches[0].list;
    const auto operation = options_.carry_operation ? first.find(kOperationColumn) : std::nullopt;
    bool alike = true;
    for (const Branch& branch : branches) {
      if (branch.list.columns.size() != first.columns.size()) {
        builder_.error(
            branch.span,
            fmt::format("this branch of UNION ALL has {} columns, but the first has {}{}",
                        branch.list.columns.size(), first.columns.size(),
                        operation ? ", counting _gs_op" : ""));
        alike = false;
      } else if (operation && branch.list.find(kOperationColumn) != operation) {
        builder_.error(branch.span, "the branches of UNION ALL have _gs_op in different places",
                       "columns are matched by place: select _gs_op last in each, or in none");
        alike = false;
      }
    }
    return alike;
  }

  bool unify_types(std::vector<Branch>& branches) {
    for (std::size_t place = 0; place < branches[0].list.columns.size(); ++place) {
      Type type = arrow::null();
      for (Branch& branch : branches) {
        OutputColumn& column = branch.list.columns[place];
        if (Type common = common_type_or_text(type, column.value->type)) {
          type = std::move(common);
          continue;
        }
        column.value = builder_.error(
            column.span,
            fmt::format("UNION ALL mixes {} and {} in column '{}'", type_name(type),
                        type_name(column.value->type), branches[0].list.columns[place].name),
            "columns are matched by place; CAST them to one type");
      }
      for (Branch& branch : branches) {
        ExprPtr& value = branch.list.columns[place].value;
        value = builder_.convert(value, type);
      }
    }
    return std::ranges::none_of(branches, &Branch::is_broken);
  }

  const Catalog& catalog_;
  ExprBuilder& builder_;
  BindOptions options_;
  Plan plan_;
  std::vector<Relation> blocks_;
  bool in_last_block_ = false;
};

}  // namespace

std::optional<Query> bind_query(const ParsedQuery& parsed, const Catalog& catalog,
                                const FunctionRegistry& functions, Diagnostics& diagnostics,
                                BindOptions options) {
  ConstantBudget budget;
  return bind_query(parsed, catalog, functions, diagnostics, options, budget);
}

std::optional<Query> bind_query(const ParsedQuery& parsed, const Catalog& catalog,
                                const FunctionRegistry& functions, Diagnostics& diagnostics,
                                BindOptions options, ConstantBudget& budget) {
  static const arrow::Status kernels = arrow::compute::Initialize();
  if (!kernels.ok()) {
    diagnostics.error({}, "cannot load Arrow's kernels: " + kernels.message());
    return std::nullopt;
  }
  const std::size_t earlier_errors = diagnostics.error_count();
  ExprBuilder builder(parsed.statement().text, functions, diagnostics, budget);
  Plan plan = QueryBinder(catalog, builder, options).bind(parsed.statement());
  if (diagnostics.error_count() > earlier_errors || builder.has_unbound_call() ||
      budget.is_spent()) {
    return std::nullopt;
  }
  trim_plan(plan);
  return Query(std::make_shared<const Plan>(std::move(plan)));
}

}  // namespace penstock::sql
