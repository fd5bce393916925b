#include "sql/exec/cast.h"

#include <algorithm>
#include <array>
#include <utility>

#include <arrow/array/array_binary.h>
#include <arrow/type.h>
#include <fmt/format.h>

#include "base/text/hex.h"
#include "base/text/text.h"
#include "sql/exec/scalar.h"
#include "sql/exec/text_forms.h"
#include "sql/nested/rules.h"
#include "sql/numbers/rules.h"
#include "sql/temporal/rules.h"

namespace penstock::sql {
namespace {

Kernel text_to_boolean(OnBadValue policy) {
  return row_kernel([policy](std::string_view text) -> Result<std::optional<bool>> {
    const std::optional<bool> value = boolean_from_text(text);
    if (value || policy == OnBadValue::kGiveNull) return value;
    return fail(fmt::format("cannot convert '{:.100}' to BOOLEAN", text),
                "TRY_CAST gives NULL for a value that does not convert");
  });
}

Kernel binary_to_text(OnBadValue policy) {
  return row_kernel([policy](std::string_view bytes) -> Result<std::optional<std::string_view>> {
    if (find_invalid_utf8(bytes) == std::string_view::npos) return bytes;
    if (policy == OnBadValue::kGiveNull) return std::nullopt;
    return fail(fmt::format("cannot convert the bytes {} to TEXT: they are not UTF-8",
                            to_hex(bytes_of(bytes.substr(0, 50)))),
                "encode(bytes, 'hex') writes any bytes as text");
  });
}

Result<Vector> fixed_to_binary(const Invocation& call) {
  const Vector& values = call.arguments[0];
  const auto& array = static_cast<const arrow::FixedSizeBinaryArray&>(*values.array());
  return write_rows<std::string_view>(call,
                                      [&](std::int64_t row) -> std::optional<std::string_view> {
                                        if (values.is_null(row)) return std::nullopt;
                                        return array.GetView(values.slot(row));
                                      });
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
    if (is_one_of({"BYTEA"})) return arrow::binary();
  }
  if (Type type = TRY(numbers::cast_target(written))) return type;
  return fail(fmt::format("the type {}{} is not supported", written.name,
                          written.parameters.empty() ? "" : "(...)"),
              "choose from: TEXT, BOOLEAN, SMALLINT, INT, BIGINT, FLOAT, DOUBLE, DECIMAL(p, s), "
              "BYTEA, DATE, TIMESTAMP");
}

std::optional<Binding> bind_cast(const Type& from, const Type& to, OnBadValue policy) {
  if (from->Equals(*to)) {
    return Binding{to, [](const Invocation& call) -> Result<Vector> { return call.arguments[0]; }};
  }
  if (is_untyped_null(from)) {
    return Binding{to, [](const Invocation& call) { return Vector::null(call.type); }};
  }
  if (nested::is_nested(from) || nested::is_nested(to))
    return nested::bind_own_cast(from, to, policy);
  if (temporal::is_temporal(from) || temporal::is_temporal(to)) {
    return temporal::bind_own_cast(from, to, policy);
  }
  if (is_number(from) || is_number(to)) return numbers::bind_own_cast(from, to, policy);
  if (is_boolean(from) && is_text(to)) {
    return Binding{
        to, row_kernel([](bool value) { return std::string_view(value ? "true" : "false"); })};
  }
  if (is_text(from) && is_boolean(to)) return Binding{to, text_to_boolean(policy)};
  if (is_text(from) && is_binary(to)) {
    return Binding{to, row_kernel([](std::string_view text) { return text; })};
  }
  if (is_binary(from) && is_text(to)) return Binding{to, binary_to_text(policy)};
  if (from->id() == arrow::Type::FIXED_SIZE_BINARY && (is_binary(to) || is_text(to))) {
    return chain({arrow::binary(), fixed_to_binary}, *bind_cast(arrow::binary(), to, policy));
  }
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
