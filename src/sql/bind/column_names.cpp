#include "sql/bind/column_names.h"

#include <algorithm>
#include <array>
#include <charconv>
#include <span>
#include <string_view>
#include <vector>

#include <arrow/type.h>
#include <fmt/format.h>
#include <fmt/ranges.h>

#include "base/text/text.h"
#include "sql/exec/text_forms.h"
#include "sql/nested/rules.h"

namespace penstock::sql {
namespace {

using Name = std::optional<std::string>;

struct Spelling {
  std::string_view written;
  std::string_view shown;  // If it differs.
};

// Only functions that Turbo leaves as DataFusion has them.
constexpr auto kFunctions = std::to_array<Spelling>({
    {"abs"},
    {"array_length"},
    {"array_to_string"},
    {"btrim"},
    {"char_length", "character_length"},
    {"character_length"},
    {"coalesce"},
    {"concat"},
    {"concat_ws"},
    {"length", "character_length"},
    {"lower"},
    {"ltrim"},
    {"nullif"},
    {"replace"},
    {"round"},
    {"rtrim"},
    {"split_part"},
    {"string_to_array"},
    {"substr"},
    {"substring", "substr"},
    {"trim", "btrim"},
    {"unnest", "UNNEST"},
    {"upper"},
});

constexpr auto kInfixes = std::to_array<Spelling>(
    {{"+"}, {"-"}, {"*"}, {"/"}, {"%"}, {"||"}, {"="}, {"<>", "!="}, {"<"}, {"<="}, {">"}, {">="}});

std::optional<std::string_view> spell(std::span<const Spelling> known, std::string_view written) {
  const auto found = std::ranges::find(known, written, &Spelling::written);
  if (found == known.end()) return std::nullopt;
  return found->shown.empty() ? found->written : found->shown;
}

// Operators on 256-bit values and lists become functions, whose names would show.
bool is_rewritten(const Expr& expr) {
  return expr.type->id() == arrow::Type::EXTENSION ||
         (expr.is_call("||") && nested::is_nested(expr.type)) ||
         std::ranges::any_of(expr.arguments,
                             [](const ExprPtr& part) { return is_rewritten(*part); });
}

Name number_name(const std::string& text) {
  if (const auto whole = parse_int64(text)) return fmt::format("Int64({})", *whole);
  double value = 0;
  if (text.find_first_of(".eE") == std::string::npos ||
      std::from_chars(text.data(), text.data() + text.size(), value).ec != std::errc{}) {
    return std::nullopt;
  }
  return fmt::format("Float64({})", plain_double(value));
}

Name path_name(std::span<const ast::Name> path, const Scope& scope) {
  Diagnostics reported_elsewhere;
  const auto match = scope.resolve(path, reported_elsewhere);
  const bool plain_table =
      !scope.table.empty() && !scope.table.contains('.') && scope.table == ascii_lower(scope.table);
  if (!match || !plain_table) return std::nullopt;
  const std::string& column = scope.schema->field(match->column)->name();
  if (column != path[match->parts - 1].value || scope.unnamed.contains(column)) return std::nullopt;
  std::string name = scope.table + '.' + column;
  for (const ast::Name& field : path.subspan(match->parts)) name += '[' + field.value + ']';
  return name;
}

Name operator_name(const ast::Expr& expr, const std::vector<std::string>& operands) {
  if (expr.text == "." || expr.text == "[]") {
    const ast::Expr& key = expr.operands[1];
    return fmt::format("{}[{}]", operands[0],
                       key.kind == ast::Expr::Kind::kString ? key.text : operands[1]);
  }
  if (expr.text == "UNARY -") return fmt::format("(- {})", operands[0]);
  const auto symbol = spell(kInfixes, expr.text);
  if (!symbol) return std::nullopt;
  return fmt::format("{} {} {}", operands[0], *symbol, operands[1]);
}

Name name_of(const ast::Expr& expr, const Scope& scope) {
  std::vector<std::string> operands;
  for (const ast::Expr& operand : expr.operands) {
    Name name = name_of(operand, scope);
    if (!name) return std::nullopt;
    operands.push_back(std::move(*name));
  }
  using Kind = ast::Expr::Kind;
  switch (expr.kind) {
    case Kind::kNull:
      return "NULL";
    case Kind::kBoolean:
      return fmt::format("Boolean({})", expr.text);
    case Kind::kNumber:
      return number_name(expr.text);
    case Kind::kString:
      return fmt::format("Utf8(\"{}\")", expr.text);
    case Kind::kName:
      if (scope.table_of(expr.path) != nullptr) return std::nullopt;
      return path_name(expr.path, scope);
    case Kind::kOperator:
      return operator_name(expr, operands);
    case Kind::kFunction:
      return spell(kFunctions, expr.text).transform([&](std::string_view function) {
        return fmt::format("{}({})", function, fmt::join(operands, ","));
      });
    case Kind::kCast:
    case Kind::kTryCast:
      // A cast does not show. A cast of text may stand for a typed literal, which does.
      if (expr.operands[0].kind == Kind::kString) return std::nullopt;
      return operands[0];
    default:
      return std::nullopt;
  }
}

}  // namespace

Name datafusion_name(const ast::Expr& written, const Expr& bound, const Scope& scope) {
  // Turbo has no `params`, so there is no name to match, and the parameter's own serves best.
  if (bound.is_call(".") && bound.arguments[0]->is_call(".") &&
      Reader<std::string_view>(bound.arguments[0]->arguments[1]->value)[0] == "params" &&
      bound.arguments[0]->arguments[0]->type->field(0)->name() == "event_signature") {
    return std::string(Reader<std::string_view>(bound.arguments[1]->value)[0]);
  }
  return is_rewritten(bound) ? std::nullopt : name_of(written, scope);
}

}  // namespace penstock::sql
