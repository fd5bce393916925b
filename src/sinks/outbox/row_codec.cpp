#include "sinks/outbox/row_codec.h"

#include <algorithm>
#include <cstring>
#include <vector>

#include <arrow/array/data.h>
#include <arrow/buffer.h>
#include <arrow/extension_type.h>
#include <arrow/io/memory.h>
#include <arrow/ipc/dictionary.h>
#include <arrow/ipc/reader.h>
#include <arrow/ipc/writer.h>
#include <arrow/record_batch.h>
#include <arrow/util/bit_util.h>
#include <arrow/util/bitmap_builders.h>
#include <arrow/util/key_value_metadata.h>
#include <re2/re2.h>

#include "base/wide/wide_decimal.h"
#include "base/wide/wide_int.h"

// A value is a byte that says whether it is present, and then: its own bytes, for a type of fixed
// width; a 32-bit length and the bytes or elements, for text and lists; or a struct's members.
namespace penstock::sinks::outbox {
namespace {

using arrow::Type;
using TypePointer = std::shared_ptr<arrow::DataType>;

enum class Layout : std::uint8_t { kNull, kBit, kFixed, kBytes, kList, kStruct, kUnknown };

Layout layout_of(const arrow::DataType& type) {
  const Type::type id = type.storage_id();
  if (id == Type::NA) return Layout::kNull;
  if (id == Type::BOOL) return Layout::kBit;
  if (id == Type::STRUCT) return Layout::kStruct;
  if (id == Type::LIST || id == Type::LARGE_LIST || id == Type::MAP) return Layout::kList;
  if (arrow::is_base_binary_like(id)) return Layout::kBytes;
  return arrow::is_fixed_width(id) && id != Type::DICTIONARY ? Layout::kFixed : Layout::kUnknown;
}

bool has_long_offsets(const arrow::DataType& type) {
  return arrow::offset_bit_width(type.storage_id()) == 64;
}

std::int64_t offset_at(const arrow::ArrayData& data, std::int64_t row) {
  return has_long_offsets(*data.type) ? data.GetValues<std::int64_t>(1)[row]
                                      : data.GetValues<std::int32_t>(1)[row];
}

template <class Number>
void append_number(std::string& out, Number number) {
  out.append(reinterpret_cast<const char*>(&number), sizeof number);
}

void append_value(std::string& out, const arrow::ArrayData& data, std::int64_t row) {
  const Layout layout = layout_of(*data.type);
  const bool is_present = layout != Layout::kNull && data.IsValid(row);
  out += static_cast<char>(is_present);
  if (!is_present) return;
  const std::int64_t place = data.offset + row;
  if (layout == Layout::kBit) {
    out += static_cast<char>(arrow::bit_util::GetBit(data.buffers[1]->data(), place));
  } else if (layout == Layout::kFixed) {
    const int width = data.type->byte_width();
    out.append(data.GetValues<char>(1, place * width), width);
  } else if (layout == Layout::kStruct) {
    for (const auto& member : data.child_data) append_value(out, *member, place);
  } else {
    const std::int64_t first = offset_at(data, row);
    const std::int64_t end = offset_at(data, row + 1);
    append_number(out, static_cast<std::uint32_t>(end - first));
    if (layout == Layout::kBytes) {
      out.append(data.GetValues<char>(2, first), end - first);
    } else {
      for (std::int64_t i = first; i < end; ++i) append_value(out, *data.child_data[0], i);
    }
  }
}

std::unexpected<Error> damaged() { return fail("a stored row is damaged"); }

Result<std::string_view> take(std::string_view& bytes, std::size_t count) {
  if (count > bytes.size()) return damaged();
  const std::string_view taken = bytes.substr(0, count);
  bytes.remove_prefix(count);
  return taken;
}

// Arrow has no builder for extension types, so this fills the buffers itself.
class ColumnDecoder {
 public:
  explicit ColumnDecoder(TypePointer type) : type_(std::move(type)), layout_(layout_of(*type_)) {
    for (const auto& field : type_->fields()) children_.emplace_back(field->type());
    append_offset();
  }

  Result<> read(std::string_view& bytes) {
    if (TRY(take(bytes, 1)).front() == 0) {
      append_null();
      return {};
    }
    present_.push_back(1);
    if (layout_ == Layout::kBit) {
      bits_.push_back(TRY(take(bytes, 1)).front());
    } else if (layout_ == Layout::kFixed) {
      values_ += TRY(take(bytes, type_->byte_width()));
    } else if (layout_ == Layout::kStruct) {
      for (ColumnDecoder& member : children_) TRY(member.read(bytes));
    } else if (layout_ == Layout::kBytes || layout_ == Layout::kList) {
      std::uint32_t length = 0;
      std::memcpy(&length, TRY(take(bytes, sizeof length)).data(), sizeof length);
      if (layout_ == Layout::kBytes) values_ += TRY(take(bytes, length));
      for (std::uint32_t i = 0; layout_ == Layout::kList && i < length; ++i) {
        TRY(children_.front().read(bytes));
      }
      end_ += length;
      append_offset();
    } else {
      return damaged();
    }
    return {};
  }

  Result<std::shared_ptr<arrow::ArrayData>> finish() && {
    const auto buffer = [](std::string& bytes) {
      return arrow::Buffer::FromString(std::move(bytes));
    };
    arrow::BufferVector buffers{nullptr};
    if (layout_ != Layout::kNull) buffers[0] = TRY(arrow::internal::BytesToBits(present_));
    if (layout_ == Layout::kBit) buffers.push_back(TRY(arrow::internal::BytesToBits(bits_)));
    if (layout_ == Layout::kBytes || layout_ == Layout::kList) buffers.push_back(buffer(offsets_));
    if (layout_ == Layout::kBytes || layout_ == Layout::kFixed) buffers.push_back(buffer(values_));
    arrow::ArrayDataVector children;
    for (ColumnDecoder& child : children_) children.push_back(TRY(std::move(child).finish()));
    return arrow::ArrayData::Make(type_, std::ssize(present_), std::move(buffers),
                                  std::move(children), std::ranges::count(present_, 0));
  }

 private:
  void append_null() {
    present_.push_back(0);
    if (layout_ == Layout::kBit) bits_.push_back(0);
    if (layout_ == Layout::kFixed) values_.append(type_->byte_width(), '\0');
    if (layout_ == Layout::kBytes || layout_ == Layout::kList) append_offset();
    if (layout_ != Layout::kStruct) return;
    for (ColumnDecoder& member : children_) member.append_null();
  }

  void append_offset() {
    if (has_long_offsets(*type_)) return append_number(offsets_, end_);
    append_number(offsets_, static_cast<std::int32_t>(end_));
  }

  TypePointer type_;
  Layout layout_;
  std::vector<ColumnDecoder> children_;
  std::vector<std::uint8_t> present_;
  std::vector<std::uint8_t> bits_;
  std::string values_;
  std::string offsets_;
  std::int64_t end_ = 0;
};

TypePointer extension_named(const std::string& name) {
  for (const bool is_signed : {false, true}) {
    for (const auto division :
         {WideDivision::kFractional, WideDivision::kTruncating, WideDivision::kUnsettled}) {
      TypePointer type = wide_type(is_signed, division);
      if (static_cast<const arrow::ExtensionType&>(*type).extension_name() == name) return type;
    }
  }
  DecimalSize size{};
  const bool is_decimal =
      RE2::FullMatch(name, R"(penstock\.decimal\((\d+),(-?\d+)\))", &size.precision, &size.scale);
  return is_decimal ? wide_decimal_type(size) : nullptr;
}

// Arrow reads an extension type that is not in its global registry as the storage, with a note.
Result<std::shared_ptr<arrow::Field>> with_extensions(const std::shared_ptr<arrow::Field>& field) {
  constexpr std::string_view kNameKey = "ARROW:extension:name";
  if (field->metadata() && field->metadata()->Contains(kNameKey)) {
    const TypePointer type = extension_named(TRY(field->metadata()->Get(kNameKey)));
    if (!type) return damaged();
    return field->WithType(type)->RemoveMetadata();
  }
  arrow::FieldVector children;
  for (const auto& child : field->type()->fields()) children.push_back(TRY(with_extensions(child)));
  switch (field->type()->id()) {
    case Type::LIST:
      return field->WithType(arrow::list(children.front()));
    case Type::LARGE_LIST:
      return field->WithType(arrow::large_list(children.front()));
    case Type::MAP:
      return field->WithType(TRY(arrow::MapType::Make(children.front())));
    case Type::STRUCT:
      return field->WithType(arrow::struct_(children));
    default:
      return field;
  }
}

}  // namespace

Result<std::string> encode_schema(const arrow::Schema& schema) {
  return TRY(arrow::ipc::SerializeSchema(schema))->ToString();
}

Result<std::shared_ptr<arrow::Schema>> decode_schema(std::string_view bytes) {
  arrow::io::BufferReader reader(arrow::Buffer::FromString(std::string(bytes)));
  arrow::ipc::DictionaryMemo dictionaries;
  arrow::FieldVector fields = TRY(arrow::ipc::ReadSchema(&reader, &dictionaries))->fields();
  for (auto& field : fields) field = TRY(with_extensions(field));
  return arrow::schema(std::move(fields));
}

bool can_encode(const arrow::DataType& type) {
  return layout_of(type) != Layout::kUnknown &&
         std::ranges::all_of(type.fields(),
                             [](const auto& field) { return can_encode(*field->type()); });
}

std::string encode_row(const arrow::RecordBatch& rows, std::int64_t row) {
  std::string bytes;
  for (const auto& column : rows.column_data()) append_value(bytes, *column, row);
  return bytes;
}

Result<std::shared_ptr<arrow::RecordBatch>> decode_rows(
    const std::shared_ptr<arrow::Schema>& schema, std::span<const std::string> rows) {
  std::vector<ColumnDecoder> decoders;
  for (const auto& field : schema->fields()) decoders.emplace_back(field->type());
  for (std::string_view bytes : rows) {
    for (ColumnDecoder& decoder : decoders) TRY(decoder.read(bytes));
    if (!bytes.empty()) return damaged();
  }
  arrow::ArrayDataVector columns;
  for (ColumnDecoder& decoder : decoders) columns.push_back(TRY(std::move(decoder).finish()));
  return arrow::RecordBatch::Make(schema, std::ssize(rows), std::move(columns));
}

}  // namespace penstock::sinks::outbox
