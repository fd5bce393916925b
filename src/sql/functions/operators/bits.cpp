#include <optional>
#include <string>

#include <arrow/type.h>
#include <fmt/format.h>

#include "sql/functions/operators/operators.h"
#include "sql/numbers/columns.h"

namespace penstock::sql {
namespace {

using numbers::Int128;

// A shift is named by its first character.
Int128 compute(char symbol, Int128 left, Int128 right) {
  switch (symbol) {
    case '&':
      return left & right;
    case '|':
      return left | right;
    case '^':
      return left ^ right;
    case '<':
      return left << right;
    default:
      return left >> right;
  }
}

Result<Vector> on_bits(char symbol, const Invocation& call) {
  const numbers::NumberReader left(call.arguments[0]);
  const numbers::NumberReader right(call.arguments[1]);
  numbers::NumberWriter out(call.type, call.size());
  const int bits = call.type->bit_width();
  for (std::int64_t row = 0; row < call.size(); ++row) {
    if (left.is_null(row) || right.is_null(row)) {
      out.append_null();
      continue;
    }
    const Int128 second = right.integer(row);
    if ((symbol == '<' || symbol == '>') && (second < 0 || second >= bits)) {
      return call.fail_at(row,
                          {fmt::format("cannot shift {} by {} bits", type_name(call.type), second),
                           fmt::format("shift by 0 to {}", bits - 1)});
    }
    out.append_low_bits(compute(symbol, left.integer(row), second));
  }
  return out.finish();
}

std::optional<Binding> bind_bits(Call& call) {
  for (std::size_t i = 0; i < call.size(); ++i) {
    if (is_integer(call.type(i)) || is_untyped_null(call.type(i))) continue;
    return call.error(call.span(i),
                      fmt::format("{} needs an integer of up to 64 bits here, not {}", call.name(),
                                  type_name(call.type(i))),
                      "convert it with CAST(... AS BIGINT)");
  }
  Type type = common_type(call.type(0), call.type(1));
  if (is_untyped_null(type)) type = arrow::int64();
  if (call.type(0)->id() == arrow::Type::UINT64 || call.type(1)->id() == arrow::Type::UINT64) {
    type = arrow::uint64();
  }
  if (!call.cast(0, type) || !call.cast(1, type)) return std::nullopt;
  return Binding{
      type, [symbol = call.name()[0]](const Invocation& rows) { return on_bits(symbol, rows); }};
}

}  // namespace

void add_bit_operators(FunctionRegistry& registry) {
  const auto add = [&](const std::string& symbol, const char* description, const char* result) {
    registry.add({.name = symbol,
                  .signature = fmt::format("integer {} integer", symbol),
                  .description = description,
                  .example = {fmt::format("6 {} 2", symbol), result},
                  .bind = bind_bits});
  };
  add("&", "The bits set in both.", "2");
  add("|", "The bits set in either.", "6");
  add("^", "The bits set in exactly one. This is not a power.", "4");
  add("<<", "Shifts left, dropping the bits that leave the type.", "24");
  add(">>", "Shifts right, keeping the sign.", "1");
}

}  // namespace penstock::sql
