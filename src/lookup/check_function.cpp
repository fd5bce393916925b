#include "lookup/check_function.h"

#include <algorithm>
#include <array>
#include <deque>
#include <ranges>
#include <utility>

#include <arrow/type.h>
#include <fmt/format.h>

#include "base/text/text.h"
#include "lookup/key_text.h"
#include "sql/analyze/calls.h"
#include "sql/exec/evaluator.h"
#include "sql/nested/lists.h"

namespace penstock::lookup {
namespace {

// The keys that some checks ask for. A list gives several for its row, and NULL none.
class Questions {
 public:
  explicit Questions(bool ignore_case) : ignore_case_(ignore_case) {}

  // Returns the row of each key added.
  std::vector<std::int32_t> add(const sql::Vector& values, std::int64_t size) {
    owners_.push_back(values.array());
    std::vector<std::int32_t> rows;
    rows.reserve(size);
    const auto ask = [&](const sql::Reader<std::string_view>& texts, std::int64_t at,
                         std::int32_t row) {
      if (texts.is_null(at)) return;
      auto normal = normal_form(texts[at], ignore_case_);
      keys_.push_back(normal ? normal_forms_.emplace_back(*std::move(normal)) : texts[at]);
      rows.push_back(row);
    };
    if (sql::nested::is_list(values.type())) {
      const sql::nested::ListReader lists(values);
      const sql::Vector elements(sql::nested::elements_of(values));
      const sql::Reader<std::string_view> texts(elements);
      for (std::int32_t row = 0; row < size; ++row) {
        for (const std::int32_t slot : lists[row]) ask(texts, slot, row);
      }
    } else {
      const sql::Reader<std::string_view> texts(values);
      keys_.reserve(keys_.size() + size);
      for (std::int32_t row = 0; row < size; ++row) ask(texts, row, row);
    }
    return rows;
  }

  std::span<const std::string_view> keys() const { return keys_; }

 private:
  bool ignore_case_;
  std::vector<std::string_view> keys_;
  std::vector<sql::ArrayPtr> owners_;
  std::deque<std::string> normal_forms_;
};

// Whether evaluating it for rows that may never reach it costs little and counts nothing.
bool is_cheap(const sql::Expr& expr) {
  constexpr auto kCheap =
      std::to_array<std::string_view>({".", "[]", "||", "ARRAY", "CAST", "concat", "lower", "right",
                                       "split_index", "split_part", "substr", "substring"});
  return (expr.kind != sql::Expr::Kind::kCall || std::ranges::contains(kCheap, expr.name)) &&
         std::ranges::all_of(expr.arguments, [](const auto& each) { return is_cheap(*each); });
}

struct CheckKernel {
  std::shared_ptr<DynamicTable> table;

  Result<sql::Vector> operator()(const sql::Invocation& call) const {
    // After a failure the batch starts again, with a new context.
    auto& view = view_in(call.context, *table);
    if (!view) {
      view = TRY(table->view(moment_of(call.context), call.context.stop()));
      const Listing* limit = call.context.scratch<const Listing*>(table.get());
      if (limit != nullptr) view = limited_to(*limit, std::move(view));
    }

    const sql::Vector& values = call.arguments[1];
    Questions questions(table->options().ignore_case);
    const std::vector<std::int32_t> rows = questions.add(values, call.size());
    if (view->would_ask_for(questions.keys())) add_neighbours(questions, call);
    const auto row_of = [&](std::size_t key) {
      return call.position(rows.empty() ? 0 : rows[key]);
    };
    const std::vector<Presence> answers =
        TRY(view->find_for_rows(questions.keys(), rows.size(), row_of, call.context.stop()));

    const sql::RawReader nulls(values);
    const VisibleFrom rule = table->options().visible_from;
    sql::Writer<bool> result(call.type, call.size());
    std::size_t next = 0;
    for (std::int64_t row = 0; row < call.size(); ++row) {
      bool found = false;
      for (; next < rows.size() && rows[next] == row; ++next) {
        found = found || answers[next].counts_for(call.position(row), rule);
      }
      nulls.is_null(row) ? result.append_null() : result.append(found);
    }
    return result.finish();
  }

  // The query's other checks of this table will then find their answers waiting.
  void add_neighbours(Questions& questions, const sql::Invocation& call) const {
    for (const sql::Expr* neighbour : sql::neighbouring_calls(call.context)) {
      const auto* other = neighbour->kernel.target<CheckKernel>();
      if (other == nullptr || other == this || other->table != table) continue;
      const sql::Expr& argument = *neighbour->arguments[1];
      if (!is_cheap(argument)) continue;
      // It may fail for rows that would never reach it.
      const auto values =
          sql::Evaluator(call.batch, call.context).evaluate(argument, call.selection);
      if (values) questions.add(*values, call.size());
    }
  }
};

std::optional<sql::Binding> bind_check(const Tables& tables, sql::Call& call) {
  const bool takes_list = call.size() == 2 && sql::nested::is_list(call.type(1));
  if (!call.expect({arrow::utf8(), takes_list ? arrow::list(arrow::utf8()) : arrow::utf8()})) {
    return std::nullopt;
  }
  const auto written = call.constant_text(0);
  if (!written) return std::nullopt;
  const auto names = tables | std::views::keys | std::ranges::to<std::vector>();
  const auto name = sql::resolve_table(*written, names);
  if (!name) {
    return call.error(call.span(0), fmt::format("unknown dynamic table '{}'", *written),
                      names.empty() ? "declare a transform of that name with 'type: dynamic_table'"
                                    : "use the transform's name; " + suggest(*written, names));
  }
  return sql::Binding{arrow::boolean(), CheckKernel{tables.at(*name)}};
}

}  // namespace

sql::Function check_function(Tables tables) {
  return {
      .name = "dynamic_table_check",
      .signature = "dynamic_table_check(table, value)",
      .description = "Whether the text, or any text in a list, is a key of the dynamic table.",
      .example = {"dynamic_table_check('wallets', NULL)", "null"},
      .is_volatile = true,
      .bind = [tables = std::move(tables)](sql::Call& call) { return bind_check(tables, call); }};
}

std::unique_ptr<TableSnapshot>& view_in(sql::EvalContext& context, const DynamicTable& table) {
  return context.scratch<std::unique_ptr<TableSnapshot>>(&table);
}

Moment& moment_of(sql::EvalContext& context) { return context.scratch<Moment>(nullptr); }

void limit_checks(sql::EvalContext& context, const DynamicTable& table, const Listing& listing) {
  context.scratch<const Listing*>(&table) = &listing;
}

const DynamicTable* table_checked_by(const sql::Expr& call) {
  const auto* kernel = call.kernel.target<CheckKernel>();
  return kernel == nullptr ? nullptr : kernel->table.get();
}

std::vector<Check> checks_in(const sql::Query& query) {
  std::vector<Check> checks;
  for (sql::CallSite& site : sql::volatile_calls(query)) {
    if (const DynamicTable* table = table_checked_by(*site.call)) {
      checks.push_back({table->name(), site.call->span, site.negated, site.filters,
                        site.is_required, std::move(site.tables)});
    }
  }
  return checks;
}

}  // namespace penstock::lookup
