#include "transforms/script/interpreter.h"

#include <cmath>
#include <ranges>

#include <arrow/array.h>
#include <arrow/record_batch.h>
#include <fmt/format.h>

#include "base/text/json.h"
#include "base/wide/wide_text.h"
#include "sql/types.h"

namespace penstock::transforms::script {
namespace {

// Number.MAX_SAFE_INTEGER: beyond it, a double may stand for several integers.
constexpr std::int64_t kMostExact = (std::int64_t{1} << 53U) - 1;
constexpr std::uint32_t kMostElements = 1'000'000;
constexpr std::size_t kMostOutputBytes = std::size_t{256} << 20U;

template <class ArrayType>
const ArrayType& as(const arrow::Array& array) {
  return static_cast<const ArrayType&>(array);
}

bool is_missing(const Value& value) {
  return JS_IsNull(value.get()) != 0 || JS_IsUndefined(value.get()) != 0;
}

}  // namespace

Interpreter::Interpreter(const Program& program, const arrow::Schema& given,
                         const arrow::Schema& wanted, Sandbox::Print print)
    : given_(given),
      wanted_(wanted),
      sandbox_(std::move(print)),
      function_(program.load(sandbox_)),
      plain_class_(JS_GetClassID(sandbox_.own(JS_NewObject(sandbox_.context())).get())) {}

Interpreter::~Interpreter() {
  for (const JSAtom name : names_ | std::views::values | std::views::join)
    JS_FreeAtom(sandbox_.context(), name);
}

Outcome<> Interpreter::call(const arrow::RecordBatch& rows, std::int64_t row, Output& output) {
  if (!function_) return std::unexpected(function_.error());
  const auto result =
      sandbox_.check(object_of(given_.fields(), rows.columns(), row))
          .and_then([&](const Value& data) { return sandbox_.call(*function_, data); });
  if (!result) return std::unexpected(result.error());
  if (JS_IsArray(sandbox_.context(), result->get()) <= 0) return add_row(*result, output);
  return for_each_element(*result, [&](const Value& each) { return add_row(each, output); });
}

const std::vector<JSAtom>& Interpreter::names_of(const arrow::FieldVector& fields) {
  std::vector<JSAtom>& names = names_[&fields];
  for (const auto& field : fields | std::views::drop(names.size()))
    names.push_back(JS_NewAtomLen(sandbox_.context(), field->name().data(), field->name().size()));
  return names;
}

JSValue Interpreter::value_of(const arrow::Array& column, std::int64_t row,
                              const arrow::DataType& type) {
  JSContext* context = sandbox_.context();
  if (column.IsNull(row)) return JS_NULL;
  switch (type.id()) {
    case arrow::Type::STRING:
      return sandbox_.string(as<arrow::StringArray>(column).GetView(row)).release();
    case arrow::Type::INT64: {
      const std::int64_t number = as<arrow::Int64Array>(column).Value(row);
      const bool is_exact = number >= -kMostExact && number <= kMostExact;
      return is_exact ? JS_NewInt64(context, number) : JS_NewBigInt64(context, number);
    }
    case arrow::Type::UINT64: {
      const std::uint64_t number = as<arrow::UInt64Array>(column).Value(row);
      if (std::cmp_greater(number, kMostExact)) return JS_NewBigUint64(context, number);
      return JS_NewInt64(context, static_cast<std::int64_t>(number));
    }
    case arrow::Type::DOUBLE:
      return JS_NewFloat64(context, as<arrow::DoubleArray>(column).Value(row));
    case arrow::Type::STRUCT:
      return object_of(type.fields(), as<arrow::StructArray>(column).fields(), row);
    case arrow::Type::LIST:
      return array_of(*as<arrow::ListArray>(column).value_slice(row), *type.field(0)->type());
    case arrow::Type::LARGE_LIST:
      return array_of(*as<arrow::LargeListArray>(column).value_slice(row), *type.field(0)->type());
    case arrow::Type::MAP:
      return map_of(as<arrow::StructArray>(*as<arrow::MapArray>(column).value_slice(row)),
                    *type.field(0)->type()->field(1)->type());
    default:
      text_.clear();
      if (is_uint256(type)) {
        append_decimal(text_, wide_value(column, row));
        return sandbox_.string(text_).release();
      }
      append_json_value(text_, column, row);
      return JS_ParseJSON(context, text_.c_str(), text_.size(), "<row>");
  }
}

JSValue Interpreter::object_of(const arrow::FieldVector& fields, const arrow::ArrayVector& columns,
                               std::int64_t row) {
  Value object = sandbox_.own(JS_NewObject(sandbox_.context()));
  for (const auto& [field, name, column] : std::views::zip(fields, names_of(fields), columns)) {
    if (!define(object, name, value_of(*column, row, *field->type()))) return JS_EXCEPTION;
  }
  return object.release();
}

JSValue Interpreter::array_of(const arrow::Array& elements, const arrow::DataType& type) {
  JSContext* context = sandbox_.context();
  Value array = sandbox_.own(JS_NewArray(context));
  for (std::uint32_t i = 0; i < elements.length(); ++i) {
    // The atom of a small number is not counted, and needs no freeing.
    if (!define(array, JS_NewAtomUInt32(context, i), value_of(elements, i, type)))
      return JS_EXCEPTION;
  }
  return array.release();
}

JSValue Interpreter::map_of(const arrow::StructArray& entries, const arrow::DataType& type) {
  JSContext* context = sandbox_.context();
  Value object = sandbox_.own(JS_NewObject(context));
  for (std::int64_t i = 0; i < entries.length(); ++i) {
    const std::string key = arrow_text(*entries.field(0), i);
    const JSAtom name = JS_NewAtomLen(context, key.data(), key.size());
    const bool is_defined = define(object, name, value_of(*entries.field(1), i, type));
    JS_FreeAtom(context, name);
    if (!is_defined) return JS_EXCEPTION;
  }
  return object.release();
}

bool Interpreter::define(const Value& object, JSAtom name, JSValue value) {
  Value owned = sandbox_.own(value);
  return JS_IsException(object.get()) == 0 && JS_IsException(value) == 0 && name != JS_ATOM_NULL &&
         JS_DefinePropertyValue(sandbox_.context(), object.get(), name, owned.release(),
                                JS_PROP_C_W_E) >= 0;
}

Outcome<> Interpreter::add_row(const Value& row, Output& output) {
  JSContext* context = sandbox_.context();
  if (is_missing(row)) return {};
  if (JS_GetClassID(row.get()) != plain_class_) {
    const bool is_promise = static_cast<int>(JS_PromiseState(context, row.get())) >= 0;
    return std::unexpected(
        is_promise
            ? Fault{"the function returned a Promise", "take `async` out: a script cannot wait"}
            : Fault{fmt::format("the function returned {:?} as a row", row.text().substr(0, 100)),
                    "return an object, an array of objects, or null"});
  }
  JSPropertyEnum* members = nullptr;
  std::uint32_t count = 0;
  if (output.sizes.empty() && JS_GetOwnPropertyNames(context, &members, &count, row.get(),
                                                     JS_GPN_STRING_MASK | JS_GPN_ENUM_ONLY) == 0) {
    for (const JSPropertyEnum& member : std::span(members, count))
      output.members.push_back(sandbox_.own(JS_AtomToString(context, member.atom)).text());
    JS_FreePropertyEnum(context, members, count);
  }
  const std::size_t start = output.json.size();
  return write_object(row, wanted_.fields(), output.json).transform([&] {
    output.sizes.push_back(output.json.size() - start);
  });
}

Outcome<> Interpreter::for_each_element(const Value& array,
                                        const std::function<Outcome<>(const Value&)>& visit) {
  std::uint32_t length = 0;
  if (JS_ToUint32(sandbox_.context(), &length, array["length"].get()) < 0)
    return sandbox_.take_exception();
  if (length > kMostElements) {
    return std::unexpected(
        Fault{fmt::format("the function returned an array of over {} elements", kMostElements)});
  }
  for (std::uint32_t i = 0; i < length; ++i) {
    auto done =
        sandbox_.check(JS_GetPropertyUint32(sandbox_.context(), array.get(), i)).and_then(visit);
    if (!done) return done;
  }
  return {};
}

Outcome<> Interpreter::write_object(const Value& object, const arrow::FieldVector& fields,
                                    std::string& out) {
  char separator = '{';
  for (const auto& [field, name] : std::views::zip(fields, names_of(fields))) {
    out += std::exchange(separator, ',');
    append_json_string(out, field->name());
    out += ':';
    const auto member = sandbox_.check(JS_GetProperty(sandbox_.context(), object.get(), name));
    if (!member) return std::unexpected(member.error());
    if (auto written = write_value(*member, *field, out); !written) return written;
  }
  out += fields.empty() ? "{}" : "}";
  return {};
}

Outcome<> Interpreter::write_value(const Value& value, const arrow::Field& field,
                                   std::string& out) {
  JSContext* context = sandbox_.context();
  const sql::Type& type = field.type();
  if (out.size() > kMostOutputBytes) {
    return std::unexpected(
        Fault{fmt::format("the rows of one batch take over {} MiB", kMostOutputBytes >> 20U),
              "lower `batch_size` on the source"});
  }
  if (is_missing(value)) {
    out += "null";
    return {};
  }
  if (JS_IsObject(value.get()) == 0) {
    double number = 0;
    if (JS_IsNumber(value.get()) != 0) JS_ToFloat64(context, &number, value.get());
    if (std::abs(number) > kMostExact && std::isfinite(number) && !sql::is_floating(type)) {
      return std::unexpected(Fault{
          fmt::format("'{}' is the Number {}, which is too large to be exact", field.name(),
                      value.text()),
          "compute with BigInt, as in BigInt(data.amount) * 2n, or declare the column float64"});
    }
    // As text, since a column of any type can be read from that.
    text_.clear();
    if (!value.append_text(text_)) return sandbox_.take_exception();
    append_json_string(out, text_);
    return {};
  }
  const bool is_array = JS_IsArray(context, value.get()) > 0;
  if (type->id() == arrow::Type::STRUCT && JS_GetClassID(value.get()) == plain_class_)
    return write_object(value, type->fields(), out);
  if (is_array && arrow::is_list(type->id()) && type->id() != arrow::Type::MAP) {
    char separator = '[';
    const auto written = for_each_element(value, [&](const Value& element) {
      out += std::exchange(separator, ',');
      return write_value(element, *type->field(0), out);
    });
    out += separator == '[' ? "[]" : "]";
    return written;
  }
  // A Date, bytes, or JSON for a column of text.
  auto json = sandbox_.to_json(value);
  if (!json) {
    json.error().message = fmt::format("'{}': {}", field.name(), json.error().message);
    return std::unexpected(json.error());
  }
  if (is_missing(*json))
    return std::unexpected(Fault{fmt::format("'{}' is a function", field.name())});
  if (!json->append_text(out)) return sandbox_.take_exception();
  return {};
}

}  // namespace penstock::transforms::script
