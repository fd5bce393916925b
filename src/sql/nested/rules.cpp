#include "sql/nested/rules.h"

#include <algorithm>
#include <array>
#include <utility>
#include <vector>

#include <arrow/array/array_base.h>
#include <arrow/buffer.h>
#include <arrow/type.h>
#include <arrow/type_traits.h>
#include <arrow/util/bit_util.h>
#include <fmt/format.h>
#include <fmt/ranges.h>

#include "sql/exec/scalar.h"
#include "sql/nested/list_text.h"
#include "sql/nested/operands.h"
#include "sql/nested/order.h"

namespace penstock::sql::nested {
namespace {

bool have_same_fields(const Type& left, const Type& right) {
  return is_struct(left) && is_struct(right) && left->num_fields() > 0 &&
         std::ranges::equal(left->fields(), right->fields(), {}, &arrow::Field::name,
                            &arrow::Field::name);
}

Result<Vector> cast_fields(const Invocation& call, const std::vector<Binding>& casts) {
  const Vector& structs = call.arguments[0];
  arrow::ArrayVector fields;
  for (const Binding& cast : casts) {
    const std::array field{
        with_rows_of(structs, TRY(field_of(*structs.array(), static_cast<int>(fields.size()))))};
    const Vector converted =
        TRY(cast.kernel({field, cast.type, call.batch, call.selection, call.context}));
    fields.push_back(TRY(materialize(converted, call.size())));
  }
  std::vector<std::uint8_t> validity((call.size() + 7) / 8);
  for (std::int64_t row = 0; row < call.size(); ++row) {
    arrow::bit_util::SetBitTo(validity.data(), row, !structs.is_null(row));
  }
  return Vector(struct_array(call.type, fields, arrow::Buffer::FromVector(std::move(validity))));
}

std::optional<Binding> bind_struct_cast(const Type& from, const Type& to, OnBadValue policy) {
  std::vector<Binding> casts;
  for (int i = 0; i < from->num_fields(); ++i) {
    auto cast = bind_cast(from->field(i)->type(), to->field(i)->type(), policy);
    if (!cast) return std::nullopt;
    casts.push_back(std::move(*cast));
  }
  return Binding{
      to, [casts = std::move(casts)](const Invocation& call) { return cast_fields(call, casts); }};
}

std::optional<Binding> bind_list_cast(const Type& from, const Type& to, OnBadValue policy) {
  auto each = bind_cast(element_type(from), element_type(to), policy);
  if (!each) return std::nullopt;
  return Binding{to, [each = std::move(*each)](const Invocation& call) -> Result<Vector> {
                   const Vector lists = TRY(map_elements(call, call.arguments[0], each));
                   return with_elements(lists, call.type, elements_of(lists));
                 }};
}

// The outcomes of comparing two values for which an operator is true.
struct Comparison {
  std::string_view name;
  bool less = false;
  bool equal = false;
  bool greater = false;
  bool null_is_value = false;

  bool accepts(std::strong_ordering order) const {
    return (less && order < 0) || (equal && order == 0) || (greater && order > 0);
  }
};

constexpr auto kComparisons = std::to_array<Comparison>({
    {.name = "=", .equal = true},
    {.name = "<>", .less = true, .greater = true},
    {.name = "<", .less = true},
    {.name = "<=", .less = true, .equal = true},
    {.name = ">", .greater = true},
    {.name = ">=", .equal = true, .greater = true},
    {.name = "IS DISTINCT FROM", .less = true, .greater = true, .null_is_value = true},
});

Result<Vector> compare_rows(const Invocation& call, const Comparison& comparison) {
  const Vector& left = call.arguments[0];
  const Vector& right = call.arguments[1];
  return write_rows<bool>(call, [&](std::int64_t row) -> std::optional<bool> {
    if (!comparison.null_is_value && (left.is_null(row) || right.is_null(row))) return std::nullopt;
    return comparison.accepts(
        compare(*left.array()->data(), left.slot(row), *right.array()->data(), right.slot(row)));
  });
}

std::optional<Binding> bind_comparison(Call& call, const Comparison& comparison) {
  const Type type = common_type(call.type(0), call.type(1));
  if (!type) {
    return call.error(call.span(1), fmt::format("cannot compare {} with {}",
                                                type_name(call.type(0)), type_name(call.type(1))));
  }
  if (!expect_order(call, type) || !call.cast(0, type) || !call.cast(1, type)) return std::nullopt;
  return Binding{arrow::boolean(),
                 [comparison](const Invocation& run) { return compare_rows(run, comparison); }};
}

}  // namespace

bool is_nested(const Type& type) { return arrow::is_nested(type->id()); }

std::string own_type_name(const Type& type) {
  if (is_list(type)) return type_name(element_type(type)) + "[]";
  if (type->id() == arrow::Type::MAP) {
    const auto& map = static_cast<const arrow::MapType&>(*type);
    return fmt::format("MAP({}, {})", type_name(map.key_type()), type_name(map.item_type()));
  }
  if (!is_struct(type)) return type->ToString();
  std::vector<std::string> fields;
  for (const auto& field : type->fields()) {
    fields.push_back(field->name() + " " + type_name(field->type()));
  }
  return fmt::format("STRUCT({})", fmt::join(fields, ", "));
}

Type own_common_type(const Type& left, const Type& right) {
  if (is_list(left) && is_list(right)) {
    const Type element = common_type(element_type(left), element_type(right));
    return element ? arrow::list(element) : nullptr;
  }
  if (!have_same_fields(left, right)) return nullptr;
  arrow::FieldVector fields;
  for (int i = 0; i < left->num_fields(); ++i) {
    Type common = common_type(left->field(i)->type(), right->field(i)->type());
    if (!common) return nullptr;
    fields.push_back(arrow::field(left->field(i)->name(), std::move(common)));
  }
  return arrow::struct_(fields);
}

std::optional<Binding> bind_own_cast(const Type& from, const Type& to, OnBadValue policy) {
  if (is_list(from) && is_list(to)) return bind_list_cast(from, to, policy);
  if (is_list(from) && is_text(to)) return bind_list_to_text(from, policy);
  if (have_same_fields(from, to)) return bind_struct_cast(from, to, policy);
  return std::nullopt;
}

std::optional<Binding> bind_operator(Call& call) {
  if (call.name() == "||" && (is_list(call.type(0)) || is_list(call.type(1)))) {
    return bind_concatenation(call);
  }
  const auto* comparison = std::ranges::find(kComparisons, call.name(), &Comparison::name);
  if (comparison != kComparisons.end()) return bind_comparison(call, *comparison);
  return call.error(call.span(),
                    fmt::format("{} is not supported for {}", call.name(),
                                type_name(call.type(is_nested(call.type(0)) ? 0 : 1))));
}

}  // namespace penstock::sql::nested
