#include "sql/cast.h"

#include <algorithm>
#include <array>
#include <utility>

#include <arrow/type.h>
#include <fmt/format.h>

#include "sql/nested/rules.h"
#include "sql/scalar.h"
#include "sql/temporal/rules.h"
#include "sql/text_forms.h"

namespace penstock::sql {
namespace {

std::string show(std::string_view value) { return fmt::format("'{:.100}'", value); }
std::string show(std::int64_t value) { return fmt::to_string(value); }
std::string show(double value) {
  std::string text;
  append_double(text, value);
  return text;
}

template <class From, class To>
Binding always(Type to) {
  return {std::move(to), row_kernel([](From value) { return static_cast<To>(value); })};
}

template <class From, class To>
Binding checked(const Type& to, OnBadValue policy, std::optional<To> (*convert)(From)) {
  return {to, row_kernel([=](From value) -> Result<std::optional<To>> {
            const std::optional<To> converted = convert(value);
            if (converted || policy == OnBadValue::kGiveNull) return converted;
            return fail(fmt::format("cannot convert {} to {}", show(value), type_name(to)),
                        "TRY_CAST gives NULL for a value that does not convert");
          })};
}

template <class To>
std::optional<To> narrowed(std::int64_t value) {
  if (!std::in_range<To>(value)) return std::nullopt;
  return static_cast<To>(value);
}

std::optional<std::int64_t> truncated(double value) {
  if (value >= -0x1p63 && value < 0x1p63) return static_cast<std::int64_t>(value);
  return std::nullopt;
}

std::optional<WideInteger> to_signed_wide(std::int64_t value) { return WideInteger::from(value); }

std::optional<WideInteger> to_unsigned_wide(std::int64_t value) {
  if (value < 0) return std::nullopt;
  return WideInteger::from(value);
}

std::optional<Kernel> text_kernel(const Type& from) {
  if (is_boolean(from)) {
    return row_kernel([](bool value) { return std::string_view(value ? "true" : "false"); });
  }
  if (is_integer(from)) {
    return row_kernel([](std::string& out, std::int64_t value) {
      const fmt::format_int digits(value);
      out.append(digits.data(), digits.size());
    });
  }
  if (is_double(from)) return row_kernel(append_double);
  if (is_wide(from)) return row_kernel([](const WideInteger& value) { return value.to_decimal(); });
  return std::nullopt;
}

std::optional<Binding> from_bigint(const Type& to, OnBadValue policy) {
  if (is_wide(to)) return checked(to, policy, is_int256(*to) ? to_signed_wide : to_unsigned_wide);
  switch (to->id()) {
    case arrow::Type::BOOL:
      return always<std::int64_t, bool>(to);
    case arrow::Type::DOUBLE:
      return always<std::int64_t, double>(to);
    case arrow::Type::INT8:
      return checked(to, policy, narrowed<std::int8_t>);
    case arrow::Type::INT16:
      return checked(to, policy, narrowed<std::int16_t>);
    case arrow::Type::INT32:
      return checked(to, policy, narrowed<std::int32_t>);
    default:
      return std::nullopt;
  }
}

std::optional<Binding> to_bigint(const Type& from, OnBadValue policy) {
  const Type& to = arrow::int64();
  switch (from->id()) {
    case arrow::Type::BOOL:
      return always<bool, std::int64_t>(to);
    case arrow::Type::INT8:
      return always<std::int8_t, std::int64_t>(to);
    case arrow::Type::INT16:
      return always<std::int16_t, std::int64_t>(to);
    case arrow::Type::INT32:
      return always<std::int32_t, std::int64_t>(to);
    case arrow::Type::DOUBLE:
      return checked(to, policy, truncated);
    case arrow::Type::STRING:
      return checked(to, policy, integer_from_text);
    default:
      return std::nullopt;
  }
}

bool is_small_integer(const Type& type) {
  return is_integer(type) && type->id() != arrow::Type::INT64;
}

}  // namespace

Result<Type> cast_target(const ast::TypeName& written) {
  if (written.name.ends_with("[]")) {
    ast::TypeName element = written;
    element.name.resize(element.name.size() - 2);
    const Type element_type = TRY(cast_target(element));
    return arrow::list(element_type);
  }
  if (Type type = temporal::cast_target(written)) return type;
  const auto is_one_of = [&](std::initializer_list<std::string_view> names) {
    return std::ranges::contains(names, written.name);
  };
  // As in DataFusion, the length in VARCHAR(n) has no effect.
  if (is_one_of({"TEXT", "STRING", "VARCHAR", "CHAR"})) return arrow::utf8();
  if (written.parameters.empty()) {
    if (is_one_of({"BOOLEAN", "BOOL"})) return arrow::boolean();
    if (is_one_of({"TINYINT"})) return arrow::int8();
    if (is_one_of({"SMALLINT", "INT2"})) return arrow::int16();
    if (is_one_of({"INT", "INTEGER", "INT4"})) return arrow::int32();
    if (is_one_of({"BIGINT", "INT8"})) return arrow::int64();
    if (is_one_of({"DOUBLE", "FLOAT8"})) return arrow::float64();
  }
  return fail(fmt::format("the type {}{} is not supported", written.name,
                          written.parameters.empty() ? "" : "(...)"),
              "choose from: TEXT, BOOLEAN, TINYINT, SMALLINT, INT, BIGINT, DOUBLE");
}

std::optional<Binding> bind_cast(const Type& from, const Type& to, OnBadValue policy) {
  if (from->Equals(*to)) {
    return Binding{to, [](const Invocation& call) -> Result<Vector> { return call.arguments[0]; }};
  }
  if (is_untyped_null(from)) {
    return Binding{to, [](const Invocation& call) { return Vector::null(call.type); }};
  }
  if (nested::is_nested(from) || nested::is_nested(to)) return nested::bind_cast(from, to, policy);
  if (temporal::is_temporal(from) || temporal::is_temporal(to)) {
    return temporal::bind_cast(from, to, policy);
  }
  if (to->id() == arrow::Type::INT64) return to_bigint(from, policy);
  // The smaller integers convert by way of BIGINT.
  if (is_small_integer(from) || (is_small_integer(to) && !is_integer(from))) {
    auto first = to_bigint(from, policy);
    auto second = bind_cast(arrow::int64(), to, policy);
    if (!first || !second) return std::nullopt;
    return chain(std::move(*first), std::move(*second));
  }
  if (is_text(to)) {
    return text_kernel(from).transform(
        [&](Kernel kernel) { return Binding{to, std::move(kernel)}; });
  }
  if (is_integer(from)) return from_bigint(to, policy);
  if (is_text(from) && is_double(to)) return checked(to, policy, double_from_text);
  if (is_text(from) && is_boolean(to)) return checked(to, policy, boolean_from_text);
  if (is_double(from) && is_boolean(to)) return always<double, bool>(to);
  if (is_boolean(from) && is_double(to)) return always<bool, double>(to);
  return std::nullopt;
}

Binding chain(Binding first, Binding second) {
  Binding both{.type = std::move(second.type), .leading_arguments = first.leading_arguments};
  both.kernel = [first = std::move(first),
                 finish = std::move(second.kernel)](const Invocation& call) -> Result<Vector> {
    const std::array middle{
        TRY(first.kernel({call.arguments, first.type, call.batch, call.selection, call.context}))};
    return finish({middle, call.type, call.batch, call.selection, call.context});
  };
  return both;
}

}  // namespace penstock::sql
