#include <array>
#include <optional>
#include <string>
#include <string_view>

#include <arrow/type.h>
#include <fmt/format.h>

#include "sql/bind/expr_builder.h"
#include "sql/functions/operators/operators.h"

namespace penstock::sql {
namespace {

std::string arrow_name(const Type& type);

std::string_view unit_name(arrow::TimeUnit::type unit) {
  constexpr std::array kNames{"Second", "Millisecond", "Microsecond", "Nanosecond"};
  return kNames[unit];
}

std::string field_list(const arrow::DataType& type) {
  std::string list;
  for (const auto& field : type.fields()) {
    list += fmt::format(
        "{}Field {{ name: {:?}, data_type: {}, nullable: {}, dict_id: 0, dict_is_ordered: false, "
        "metadata: {{}} }}",
        list.empty() ? "" : ", ", field->name(), arrow_name(field->type()), field->nullable());
  }
  return list;
}

// As DataFusion spells it. Types that it lacks have their SQL names.
std::string arrow_name(const Type& type) {
  using Id = arrow::Type;
  switch (type->id()) {
    case Id::NA:
      return "Null";
    case Id::BOOL:
      return "Boolean";
    case Id::INT8:
    case Id::INT16:
    case Id::INT32:
    case Id::INT64:
      return fmt::format("Int{}", type->bit_width());
    case Id::UINT8:
    case Id::UINT16:
    case Id::UINT32:
    case Id::UINT64:
      return fmt::format("UInt{}", type->bit_width());
    case Id::FLOAT:
    case Id::DOUBLE:
      return fmt::format("Float{}", type->bit_width());
    case Id::DECIMAL128:
    case Id::DECIMAL256: {
      const auto& decimal = static_cast<const arrow::DecimalType&>(*type);
      return fmt::format("Decimal{}({}, {})", type->bit_width(), decimal.precision(),
                         decimal.scale());
    }
    case Id::STRING:
      return "Utf8";
    case Id::BINARY:
      return "Binary";
    case Id::FIXED_SIZE_BINARY:
      return fmt::format("FixedSizeBinary({})", type->byte_width());
    case Id::DATE32:
    case Id::DATE64:
      return fmt::format("Date{}", type->bit_width());
    case Id::TIME32:
    case Id::TIME64:
      return fmt::format("Time{}({})", type->bit_width(),
                         unit_name(static_cast<const arrow::TimeType&>(*type).unit()));
    case Id::TIMESTAMP: {
      const auto& timestamp = static_cast<const arrow::TimestampType&>(*type);
      const std::string& zone = timestamp.timezone();
      return fmt::format("Timestamp({}, {})", unit_name(timestamp.unit()),
                         zone.empty() ? "None" : fmt::format("Some({:?})", zone));
    }
    case Id::DURATION:
      return fmt::format("Duration({})",
                         unit_name(static_cast<const arrow::DurationType&>(*type).unit()));
    case Id::INTERVAL_MONTH_DAY_NANO:
      return "Interval(MonthDayNano)";
    case Id::LIST:
      return fmt::format("List({})", field_list(*type));
    case Id::STRUCT:
      return fmt::format("Struct([{}])", field_list(*type));
    default:
      return type_name(type);
  }
}

std::optional<Binding> bind_arrow_typeof(Call& call) {
  if (!call.expect_count(1, 1)) return std::nullopt;
  const std::string name = arrow_name(call.type(0));
  return Binding{.rewritten = call.builder().constant(
                     make_constant(arrow::utf8(), std::string_view(name)), call.span())};
}

}  // namespace

void add_type_inspection(FunctionRegistry& registry) {
  registry.add({.name = "arrow_typeof",
                .signature = "arrow_typeof(value)",
                .description = "The name of the value's type in Arrow.",
                .example = {"arrow_typeof(1.5)", R"("Float64")"},
                .bind = bind_arrow_typeof});
}

}  // namespace penstock::sql
