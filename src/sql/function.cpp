#include "sql/function.h"

#include <algorithm>
#include <utility>

#include <arrow/type.h>
#include <fmt/format.h>

#include "sql/bind/expr_builder.h"
#include "sql/expr.h"

namespace penstock::sql {

std::unexpected<Error> Invocation::fail_at(std::int64_t row, Error error) const {
  const Position where = position(row);
  // The row of a SELECT with no FROM has no place to name.
  if (where == Position{}) return std::unexpected(std::move(error));
  return std::unexpected(std::move(error).during(
      fmt::format("row at {}:{} of '{}'", where.unit, where.index, stream())));
}

const Type& Call::type(std::size_t argument) const { return arguments_[argument]->type; }

Span Call::span(std::size_t argument) const { return arguments_[argument]->span; }

const Vector* Call::constant(std::size_t argument) const {
  const Expr& expr = *arguments_[argument];
  return expr.is_constant() ? &expr.value : nullptr;
}

bool Call::expect_count(std::size_t least, std::size_t most) {
  if (size() >= least && size() <= most) return true;
  const std::size_t bound = size() < least ? least : most;
  const std::string_view qualifier = size() < least ? "at least " : "at most ";
  error(span_,
        fmt::format("{} takes {}{} argument{}, not {}", name_, least == most ? "" : qualifier,
                    bound, bound == 1 ? "" : "s", size()),
        fmt::format("write {}", signature_));
  return false;
}

bool Call::expect(std::initializer_list<Type> types, std::size_t optional) {
  if (!expect_count(types.size() - optional, types.size())) return false;
  bool fits = true;
  for (std::size_t i = 0; i < size(); ++i) fits = coerce(i, types.begin()[i]) && fits;
  return fits;
}

bool Call::coerce(std::size_t argument, const Type& to) {
  const Type common = common_type(type(argument), to);
  const bool widens = (is_double(to) && is_decimal(type(argument))) ||
                      (is_wide(to) && (is_integer(type(argument)) || is_wide(type(argument))));
  // Lengths are unsigned, and often serve as indexes. The cast checks the range.
  const bool is_length =
      to->id() == arrow::Type::INT64 && type(argument)->id() == arrow::Type::UINT64;
  if (widens || is_length || (common && common->Equals(*to))) return cast(argument, to);
  error(span(argument),
        fmt::format("{} needs {} here, not {}", name_, type_name(to), type_name(type(argument))),
        fmt::format("convert it with CAST(... AS {})", type_name(to)));
  return false;
}

bool Call::cast(std::size_t argument, const Type& to) {
  ExprPtr converted = builder_.convert(arguments_[argument], to);
  if (!converted) return false;
  arguments_[argument] = std::move(converted);
  return true;
}

void Call::keep_literals_exact() { sql::keep_literals_exact(arguments_); }

std::optional<std::string> Call::constant_text(std::size_t argument) {
  const Vector* value = constant(argument);
  if (value == nullptr || !is_text(value->type()) || value->is_null(0)) {
    return error(span(argument), fmt::format("{} needs constant text here", name_),
                 fmt::format("write {}", signature_));
  }
  return std::string(Reader<std::string_view>(*value)[0]);
}

std::nullopt_t Call::error(Span span, std::string message, std::string hint) {
  builder_.error(span, std::move(message), std::move(hint));
  return std::nullopt;
}

}  // namespace penstock::sql
