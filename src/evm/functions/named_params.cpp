#include "evm/functions/named_params.h"

#include <algorithm>
#include <map>
#include <utility>

#include <arrow/array/array_base.h>
#include <arrow/builder.h>
#include <arrow/extension_type.h>
#include <arrow/type.h>
#include <fmt/format.h>

#include "base/wide/wide_decimal.h"
#include "base/wide/wide_int.h"
#include "evm/abi/text_form.h"

namespace penstock::evm {
namespace {

using Kind = abi::Type::Kind;
using ColumnType = std::shared_ptr<arrow::DataType>;

// A parameter without a name of its own goes by its place: param1, param2, ...
std::vector<std::string> names_of(const std::vector<abi::Parameter>& parameters) {
  std::vector<std::string> names;
  for (const abi::Parameter& parameter : parameters) {
    std::string name = parameter.name;
    if (name.empty() || std::ranges::contains(names, name)) {
      name = fmt::format("param{}", names.size() + 1);
    }
    while (std::ranges::contains(names, name)) name += '_';
    names.push_back(std::move(name));
  }
  return names;
}

bool is_integer(const abi::Parameter& parameter) {
  return parameter.type.is_number() && parameter.type.decimals == 0;
}

ColumnType wide_type(const abi::Type& type) {
  return type.kind == Kind::kSigned ? int256_type() : uint256_type();
}

ColumnType column_type(const abi::Parameter& parameter) {
  const abi::Type& type = parameter.type;
  if (parameter.is_hashed()) return arrow::utf8();
  if (is_integer(parameter)) {
    const bool fits_bigint = type.size < 64 || (type.size == 64 && type.kind == Kind::kSigned);
    return fits_bigint ? arrow::int64() : wide_type(type);
  }
  if (type.kind == Kind::kBool) return arrow::boolean();
  if (type.kind == Kind::kArray) return arrow::list(column_type(type.members.front()));
  if (type.kind != Kind::kTuple) return arrow::utf8();
  const auto names = names_of(type.members);
  arrow::FieldVector fields;
  for (std::size_t i = 0; i < names.size(); ++i) {
    fields.push_back(arrow::field(names[i], column_type(type.members[i])));
  }
  return arrow::struct_(fields);
}

// The type of a name that several events use: theirs, a number that holds them all, or else text.
ColumnType shared_type(const std::vector<const abi::Parameter*>& uses) {
  const abi::Parameter& first = *uses.front();
  ColumnType type = column_type(first);
  if (std::ranges::all_of(uses, [&](auto* use) { return column_type(*use)->Equals(*type); })) {
    return type;
  }
  const auto same_sign = [&](auto* use) {
    return is_integer(*use) && use->type.kind == first.type.kind;
  };
  if (std::ranges::all_of(uses, same_sign)) return wide_type(first.type);
  const bool all_integers = std::ranges::all_of(uses, [](auto* use) { return is_integer(*use); });
  return all_integers ? wide_decimal_type({.precision = 78}) : arrow::utf8();
}

// Arrow has no builders for extension types.
ColumnType storage_type(const ColumnType& type) {
  if (type->id() == arrow::Type::EXTENSION) {
    return static_cast<const arrow::ExtensionType&>(*type).storage_type();
  }
  if (type->id() == arrow::Type::LIST) return arrow::list(storage_type(type->field(0)->type()));
  if (type->id() != arrow::Type::STRUCT) return type;
  arrow::FieldVector fields;
  for (const auto& field : type->fields())
    fields.push_back(field->WithType(storage_type(field->type())));
  return arrow::struct_(fields);
}

}  // namespace

Result<NamedParams> NamedParams::of(std::span<const abi::Event> events) {
  NamedParams layout;
  std::map<std::string, std::size_t> field_of;
  std::vector<std::vector<const abi::Parameter*>> uses;
  for (const abi::Event& event : events) {
    auto& parameter_of = layout.parameter_of_.emplace_back();
    int index = 0;
    for (std::string& name : names_of(event.parameters)) {
      const std::size_t field = field_of.try_emplace(std::move(name), uses.size()).first->second;
      uses.resize(field_of.size());
      uses[field].push_back(&event.parameters[index]);
      parameter_of.resize(uses.size(), -1);
      parameter_of[field] = index++;
    }
    if (uses.size() > kMaxFields) {
      return fail(fmt::format("its events have over {} parameter names", kMaxFields),
                  "keep only the events that you need");
    }
  }
  for (auto& parameter_of : layout.parameter_of_) parameter_of.resize(uses.size(), -1);

  arrow::FieldVector fields(uses.size());
  for (const auto& [name, field] : field_of)
    fields[field] = arrow::field(name, shared_type(uses[field]));
  layout.type_ = arrow::struct_(fields);
  return layout;
}

Result<NamedParams::Builder> NamedParams::Builder::start(const NamedParams& layout,
                                                         std::int64_t rows) {
  auto structs = TRY(arrow::MakeBuilder(storage_type(layout.type_)));
  for (int i = 0; i < structs->num_children(); ++i) TRY(structs->child(i)->Reserve(rows));
  return Builder(layout, std::move(structs));
}

arrow::Status NamedParams::Builder::append(std::size_t index, const abi::Event& event,
                                           const abi::Decoder& decoder) {
  ARROW_RETURN_NOT_OK(static_cast<arrow::StructBuilder&>(*structs_).Append());
  int field = 0;
  for (const int parameter : layout_->parameter_of_[index]) {
    const arrow::DataType& type = *layout_->type_->field(field)->type();
    arrow::ArrayBuilder& column = *structs_->child(field++);
    if (parameter < 0) {
      ARROW_RETURN_NOT_OK(column.AppendNull());
    } else {
      auto values = decoder.parameter(parameter);
      ARROW_RETURN_NOT_OK(append_value(column, type, event.parameters[parameter], values));
    }
  }
  return arrow::Status::OK();
}

arrow::Status NamedParams::Builder::append_null() {
  // StructBuilder::AppendNull would give the fields empty values rather than NULL.
  ARROW_RETURN_NOT_OK(static_cast<arrow::StructBuilder&>(*structs_).Append(false));
  for (int field = 0; field < structs_->num_children(); ++field) {
    ARROW_RETURN_NOT_OK(structs_->child(field)->AppendNull());
  }
  return arrow::Status::OK();
}

Result<std::shared_ptr<arrow::Array>> NamedParams::Builder::finish() {
  return to_result(TRY(structs_->Finish())->View(layout_->type_));
}

arrow::Status NamedParams::Builder::append_value(arrow::ArrayBuilder& column,
                                                 const arrow::DataType& stored,
                                                 const abi::Parameter& parameter,
                                                 std::span<const abi::Value>& values) {
  const abi::Type& type = parameter.type;
  if (stored.storage_id() == arrow::Type::STRING) {
    const bool is_bytes = type.kind == Kind::kFixedBytes || type.kind == Kind::kBytes;
    text_.clear();
    if (is_bytes || parameter.is_hashed()) text_ += "0x";
    abi::append_text_form(text_, parameter, values);
    return static_cast<arrow::StringBuilder&>(column).Append(text_);
  }
  if (type.kind == Kind::kArray) {
    auto& lists = static_cast<arrow::ListBuilder&>(column);
    ARROW_RETURN_NOT_OK(lists.Append());
    for (std::size_t left = abi::take_length(type, values); left > 0; --left) {
      ARROW_RETURN_NOT_OK(append_value(*lists.value_builder(), *stored.field(0)->type(),
                                       type.members.front(), values));
    }
    return arrow::Status::OK();
  }
  if (type.kind == Kind::kTuple) {
    ARROW_RETURN_NOT_OK(static_cast<arrow::StructBuilder&>(column).Append());
    for (int i = 0; i < column.num_children(); ++i) {
      ARROW_RETURN_NOT_OK(
          append_value(*column.child(i), *stored.field(i)->type(), type.members[i], values));
    }
    return arrow::Status::OK();
  }
  const auto word = abi::next(values).bytes.first<abi::kWordBytes>();
  if (type.kind == Kind::kBool) {
    return static_cast<arrow::BooleanBuilder&>(column).Append(word.back() != 0);
  }
  if (stored.storage_id() == arrow::Type::INT64) {
    return static_cast<arrow::Int64Builder&>(column).Append(
        static_cast<std::int64_t>(Uint256::from_big_endian(word).limbs[0]));
  }
  return static_cast<arrow::FixedSizeBinaryBuilder&>(column).Append(word.data());
}

}  // namespace penstock::evm
