#include "sql/analyze/wrong_case.h"

#include <algorithm>
#include <array>
#include <optional>
#include <ranges>
#include <span>
#include <string_view>
#include <utility>

#include <arrow/array/array_base.h>
#include <arrow/type.h>
#include <re2/re2.h>

#include "base/text/address.h"
#include "sql/nested/lists.h"
#include "sql/plan.h"

namespace penstock::sql {
namespace {

using Fact = WrongCaseFinder::Fact;
using Facts = std::vector<Fact>;
using Names = std::span<const std::string_view>;

// These give a part of their first argument.
constexpr auto kCuts = std::to_array<std::string_view>(
    {"[]", "array_element", "btrim", "left", "lower", "ltrim", "right", "rtrim", "split_index",
     "split_part", "string_to_array", "substr"});
constexpr auto kJoins = std::to_array<std::string_view>({"||", "concat", "ARRAY", "make_array"});
constexpr auto kEqualities =
    std::to_array<std::string_view>({"=", "<>", "IS DISTINCT FROM", "nullif", "array_has",
                                     "array_has_any", "array_has_all", "array_position"});
// These look for their other arguments in the first.
constexpr auto kSearches = std::to_array<std::string_view>(
    {"IN", "LIKE", "starts_with", "ends_with", "contains", "strpos", "instr"});

bool is_call_of(const Expr& expr, Names names) {
  return expr.kind == Expr::Kind::kCall && std::ranges::contains(names, expr.name);
}

// A word such as 'N/A' matches no row in any case, so its case is not the mistake.
bool looks_like_hex(std::string_view text) {
  static const RE2 hex("0[xX][[:xdigit:]]|[[:xdigit:]]{8}");
  return RE2::PartialMatch(text, hex);
}

// The first text with a capital in a constant, which may be a list.
std::optional<std::string_view> text_with_capitals(const Expr& constant, bool spare_addresses) {
  const bool is_list = nested::is_list(constant.type);
  if (!is_text(is_list ? nested::element_type(constant.type) : constant.type)) return std::nullopt;
  const Vector items = is_list ? Vector(nested::elements_of(constant.value)) : constant.value;
  const Reader<std::string_view> texts(items);
  for (const std::int32_t slot :
       is_list ? nested::ListReader(constant.value)[0] : nested::SlotRange(0, 1)) {
    if (texts.is_null(slot) || (spare_addresses && address_in(texts[slot]))) continue;
    if (std::ranges::any_of(texts[slot], [](char c) { return c >= 'A' && c <= 'Z'; })) {
      return texts[slot];
    }
  }
  return std::nullopt;
}

class Search {
 public:
  Fact read(const ExprPtr& expr, const Facts& inputs) {
    if (!expr) return {};
    if (expr->is_constant()) return {.constant = expr.get()};
    if (expr->kind == Expr::Kind::kColumn) {
      return std::cmp_less(expr->column, inputs.size()) ? inputs[expr->column] : Fact{};
    }
    Facts arguments;
    arguments.reserve(expr->arguments.size());
    for (const ExprPtr& argument : expr->arguments) arguments.push_back(read(argument, inputs));

    const bool is_equality = is_call_of(*expr, kEqualities);
    if (is_equality) judge(*expr, 0, arguments[0], arguments[1]);
    if (is_equality || is_call_of(*expr, kSearches)) {
      for (std::size_t i = 1; i < arguments.size(); ++i)
        judge(*expr, i, arguments[i], arguments[0]);
    }
    if (is_call_of(*expr, kCuts)) return {.is_lower_case = arguments[0].is_lower_case};
    const auto lacks_capitals = [](const Fact& part) {
      return part.is_lower_case || (part.constant != nullptr && is_text(part.constant->type) &&
                                    !text_with_capitals(*part.constant, false));
    };
    const bool joins = is_call_of(*expr, kJoins) || expr->kind == Expr::Kind::kCoalesce;
    return {.is_lower_case = joins && std::ranges::all_of(arguments, lacks_capitals)};
  }

  std::vector<Located<std::string>> found() const {
    std::vector<Located<std::string>> all;
    for (const auto& verdict : verdicts_ | std::views::values) {
      if (verdict) all.push_back(*verdict);
    }
    return all;
  }

 private:
  void judge(const Expr& call, std::size_t argument, const Fact& sought, const Fact& other) {
    const bool compares_whole =
        is_call_of(call, kEqualities) || call.is_call("IN") || call.is_call("LIKE");
    const auto text = sought.constant != nullptr && other.is_lower_case
                          ? text_with_capitals(*sought.constant, compares_whole)
                          : std::nullopt;
    // A filter is copied into each branch of a union, and it is enough that one can match.
    const Span span = call.arguments[argument]->span;
    const auto [verdict, is_new] =
        verdicts_.try_emplace({span.offset, call.span.offset, call.span.length});
    if (!text || !looks_like_hex(*text)) {
      verdict->second.reset();
    } else if (is_new) {
      verdict->second = Located<std::string>{std::string(*text), span};
    }
  }

  // By the place of the argument and of its call.
  std::map<std::array<std::size_t, 3>, std::optional<Located<std::string>>> verdicts_;
};

}  // namespace

void WrongCaseFinder::add_lower_case_table(const std::string& name, const arrow::Schema& schema) {
  for (const auto& field : schema.fields()) {
    tables_[name].push_back({.is_lower_case = is_text(field->type())});
  }
}

std::vector<Located<std::string>> WrongCaseFinder::add(const std::string& name,
                                                       const Query& query) {
  Search search;
  std::vector<Facts> by_step;
  for (const Step& step : query.plan().steps) {
    Facts facts;
    if (const auto* scan = std::get_if<Scan>(&step.action)) {
      facts = tables_[scan->table];
    } else if (const auto* project = std::get_if<Project>(&step.action); project && step.needed) {
      const Facts& inputs = by_step[project->input];
      search.read(project->filter, inputs);
      for (const ExprPtr& column : project->columns) {
        facts.push_back(step.read[facts.size()] ? search.read(column, inputs) : Fact{});
      }
    } else if (const auto* merged = std::get_if<Union>(&step.action)) {
      for (int column = 0; column < step.schema->num_fields(); ++column) {
        facts.push_back({.is_lower_case = std::ranges::all_of(merged->inputs, [&](StepId input) {
                           return by_step[input][column].is_lower_case;
                         })});
      }
    }
    facts.resize(step.schema->num_fields());
    by_step.push_back(std::move(facts));
  }
  tables_[name] = std::move(by_step.back());
  return search.found();
}

}  // namespace penstock::sql
