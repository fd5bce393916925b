#include "sql/nested/list_text.h"

#include <string_view>
#include <utility>

#include <arrow/type.h>
#include <fmt/format.h>

#include "base/text/hex.h"
#include "sql/exec/scalar.h"
#include "sql/exec/text_forms.h"
#include "sql/nested/operands.h"

namespace penstock::sql::nested {
namespace {

using TextReader = Reader<std::string_view>;

// Elements that are NULL are left out, unless there is a `null_text`.
Result<> append_joined(std::string& out, const TextReader& texts, SlotRange slots,
                       std::string_view delimiter, std::optional<std::string_view> null_text) {
  std::string_view before;
  for (const std::int32_t slot : slots) {
    if (texts.is_null(slot) && !null_text) continue;
    out.append(before).append(texts.is_null(slot) ? *null_text : texts[slot]);
    before = delimiter;
    if (std::ssize(out) > kMaxBytes) return too_many_bytes();
  }
  return {};
}

Result<Vector> write_in_brackets(const Invocation& call, const Binding& to_text) {
  const Vector lists = TRY(map_elements(call, call.arguments[0], to_text));
  const Vector elements(elements_of(lists));
  const ListReader reader(lists);
  const TextReader texts(elements);
  Writer<std::string_view> result(call.type, call.size());
  for (std::int64_t row = 0; row < call.size(); ++row) {
    if (reader.is_null(row)) {
      result.append_null();
      continue;
    }
    result.text() += '[';
    TRY(append_joined(result.text(), texts, reader[row], ", ", ""));
    result.append("]");
  }
  return result.finish();
}

Result<Vector> write_delimited(const Invocation& call, const Binding& to_text) {
  const Vector lists =
      TRY(map_elements(call, TRY(flatten_lists(call, call.arguments[0])), to_text));
  const Vector elements(elements_of(lists));
  const ListReader reader(lists);
  const TextReader texts(elements);
  const TextReader delimiters(call.arguments[1]);
  const TextReader null_texts(call.arguments.back());
  Writer<std::string_view> result(call.type, call.size());
  for (std::int64_t row = 0; row < call.size(); ++row) {
    if (reader.is_null(row) || delimiters.is_null(row)) {
      result.append_null();
      continue;
    }
    std::optional<std::string_view> null_text;
    if (call.arguments.size() > 2) null_text = null_texts.is_null(row) ? "" : null_texts[row];
    TRY(append_joined(result.text(), texts, reader[row], delimiters[row], null_text));
    result.end_text();
  }
  return result.finish();
}

}  // namespace

std::optional<Binding> bind_list_to_text(const Type& list, OnBadValue policy) {
  const Type& element = element_type(list);
  std::optional<Binding> to_text = bind_cast(element, arrow::utf8(), policy);
  if (element->id() == arrow::Type::BINARY) {
    to_text = {arrow::utf8(), row_kernel([](std::string& out, std::string_view bytes) {
                 append_hex(out, bytes_of(bytes));
               })};
  }
  if (!to_text) return std::nullopt;
  return Binding{arrow::utf8(), [to_text = std::move(*to_text)](const Invocation& call) {
                   return write_in_brackets(call, to_text);
                 }};
}

std::optional<Binding> bind_array_to_string(Call& call) {
  if (!call.expect_count(2, 3) || !expect_list(call, 0)) return std::nullopt;
  for (std::size_t i = 1; i < call.size(); ++i) {
    if (!call.coerce(i, arrow::utf8())) return std::nullopt;
  }
  const Type element = innermost_type(call.type(0));
  std::optional<Binding> to_text;
  if (is_double(element)) {
    to_text = {arrow::utf8(), row_kernel(plain_double)};
  } else if (element->id() != arrow::Type::BINARY && element->id() != arrow::Type::FLOAT) {
    to_text = bind_cast(element, arrow::utf8(), OnBadValue::kFail);
  }
  if (!to_text) {
    return call.error(call.span(0), fmt::format("{} is not supported for elements of {}",
                                                call.name(), type_name(element)));
  }
  return Binding{arrow::utf8(), [to_text = std::move(*to_text)](const Invocation& run) {
                   return write_delimited(run, to_text);
                 }};
}

}  // namespace penstock::sql::nested
