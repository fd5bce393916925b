#include "sql/functions/text/rows.h"

#include <algorithm>
#include <memory>
#include <utility>

#include <arrow/array/data.h>
#include <arrow/array/util.h>
#include <arrow/buffer.h>
#include <arrow/type.h>
#include <arrow/type_traits.h>
#include <fmt/format.h>

namespace penstock::sql::text {
namespace {

std::shared_ptr<arrow::Buffer> validity_buffer(const std::vector<bool>& valid) {
  if (std::ranges::find(valid, false) == valid.end()) return nullptr;
  std::vector<std::uint8_t> bits((valid.size() + 7) / 8);
  for (std::size_t i = 0; i < valid.size(); ++i) {
    if (valid[i]) bits[i / 8] |= 1U << (i % 8);
  }
  return arrow::Buffer::FromVector(std::move(bits));
}

template <class T>
Result<Vector> numbers_as(const Type& type, const std::vector<std::int64_t>& numbers,
                          const std::vector<bool>& valid) {
  Writer<T> writer(type, std::ssize(numbers));
  for (std::size_t row = 0; row < numbers.size(); ++row) {
    if (valid[row]) {
      writer.append(static_cast<T>(numbers[row]));
    } else {
      writer.append_null();
    }
  }
  return writer.finish();
}

}  // namespace

Row::Row(const Invocation& call)
    : texts_(call.arguments.begin(), call.arguments.end()),
      integers_(call.arguments.begin(), call.arguments.end()),
      context_(call.context) {}

Output::Output(const Type& type, std::int64_t size) : type_(type) {
  valid_.reserve(size);
  if (arrow::is_binary_like(type->id())) text_offsets_.reserve(size + 1);
}

void Output::append_repeated(std::string_view piece, std::uint64_t times) {
  if (piece.empty()) return;
  // Capped, so that the product cannot wrap.
  if (!make_room(piece.size() * std::min<std::uint64_t>(times, kMaxValueBytes + 1))) return;
  if (piece.size() == 1) {
    characters_.append(times, piece[0]);
  } else {
    for (; times > 0; --times) characters_.append(piece);
  }
}

void Output::add_item(std::optional<std::string_view> item) {
  const std::string_view characters = item.value_or("");
  if (!make_room(characters.size() + sizeof(std::int32_t))) return;
  characters_.append(characters);
  text_offsets_.push_back(static_cast<std::int32_t>(characters_.size()));
  valid_items_.push_back(item.has_value());
}

Result<> Output::end_row() {
  if (row_bytes_ > kMaxValueBytes) {
    return fail(fmt::format("the result would pass the limit of {} MiB for one value",
                            kMaxValueBytes >> 20U),
                "ask for a shorter result, or filter out such rows first");
  }
  if (column_bytes_ > kMaxColumnBytes) {
    return fail(fmt::format("the results would pass the limit of {} GiB for one batch of a column",
                            kMaxColumnBytes >> 30U),
                "ask for shorter results, or use smaller batches");
  }
  if (arrow::is_binary_like(type_->id())) {
    text_offsets_.push_back(static_cast<std::int32_t>(characters_.size()));
  } else if (type_->id() == arrow::Type::LIST) {
    list_offsets_.push_back(static_cast<std::int32_t>(valid_items_.size()));
  } else {
    numbers_.push_back(std::exchange(number_, 0));
  }
  valid_.push_back(!std::exchange(null_, false));
  row_bytes_ = 0;
  return {};
}

Result<Vector> Output::finish() {
  if (type_->id() == arrow::Type::BOOL) return numbers_as<bool>(type_, numbers_, valid_);
  if (type_->id() == arrow::Type::INT32) return numbers_as<std::int32_t>(type_, numbers_, valid_);
  if (type_->id() == arrow::Type::INT64) return numbers_as<std::int64_t>(type_, numbers_, valid_);
  const bool is_list = type_->id() == arrow::Type::LIST;
  const std::vector<bool>& valid_texts = is_list ? valid_items_ : valid_;
  auto data = arrow::ArrayData::Make(
      is_list ? arrow::utf8() : type_, std::ssize(valid_texts),
      {validity_buffer(valid_texts), arrow::Buffer::FromVector(std::move(text_offsets_)),
       arrow::Buffer::FromString(std::move(characters_))});
  if (is_list) {
    data = arrow::ArrayData::Make(
        type_, std::ssize(valid_),
        {validity_buffer(valid_), arrow::Buffer::FromVector(std::move(list_offsets_))},
        arrow::ArrayDataVector{data});
  }
  return Vector(arrow::MakeArray(data));
}

Kernel each_row(RowFunction function, std::size_t strict) {
  return [function = std::move(function), strict](const Invocation& call) -> Result<Vector> {
    Row row(call);
    Output output(call.type, call.size());
    const std::size_t checked = std::min(strict, row.size());
    for (std::int64_t number = 0; number < call.size(); ++number) {
      row.move_to(number);
      bool any_null = false;
      for (std::size_t i = 0; i < checked; ++i) any_null = any_null || row.is_null(i);
      if (any_null) {
        output.set_null();
      } else if (Result<> computed = function(row, output); !computed) {
        return call.fail_at(number, std::move(computed).error());
      }
      if (Result<> ended = output.end_row(); !ended) {
        return call.fail_at(number, std::move(ended).error());
      }
    }
    return output.finish();
  };
}

Type text_list() { return arrow::list(arrow::utf8()); }

}  // namespace penstock::sql::text
