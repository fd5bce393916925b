#include "lookup/postgres/layout.h"

#include <arrow/type.h>
#include <arrow/type_traits.h>
#include <fmt/format.h>

namespace penstock::lookup::pg {

using postgres::quote_name;

std::string Layout::stored_key() const {
  return fmt::format(R"((t.{}::text COLLATE "C"))", quote_name(column));
}

std::string Layout::key() const {
  return ignore_case ? fmt::format("lower({})", stored_key()) : stored_key();
}

std::string Layout::text_of(const Column& column) {
  const std::string value = "t." + quote_name(column.name);
  if (!arrow::is_temporal(column.type->id())) return value + "::text";
  return fmt::format("(to_jsonb({}{}) #>> ARRAY[]::text[])", value,
                     is_zoned(column) ? " AT TIME ZONE 'UTC'" : "");
}

std::string Layout::values() const {
  std::string all;
  for (const Column& each : columns) all += ", " + text_of(each);
  return all;
}

std::string Layout::row_text() const {
  return columns.empty() ? stored_key() : fmt::format("(ROW({}{})::text)", stored_key(), values());
}

std::string Layout::row_hash() const { return hash_of(row_text()); }

std::string Layout::has(std::string_view text) const {
  return ignore_case ? fmt::format("{} = {}", key(), text) : has_exactly(text);
}

std::string Layout::has_exactly(std::string_view text) const {
  // The index serves only the column's collation, so the text must lose its own.
  return fmt::format("t.{0} = textin(textout({1})) AND {2} = {1}", quote_name(column), text,
                     stored_key());
}

std::string Layout::has_one_of(std::string_view array) const {
  return fmt::format("{} = ANY ({})", ignore_case ? key() : "t." + quote_name(column), array);
}

postgres::TableName Layout::beside(std::string_view suffix) const {
  return {name.schema, fmt::format("{}{}", postgres::kOwnTablePrefix, suffix)};
}

std::string hash_of(std::string_view text) {
  return fmt::format(R"(hashtextextended({} COLLATE "C", 0))", text);
}

std::uint64_t parse_hash(std::string_view digits) {
  const bool negative = digits.starts_with('-');
  std::uint64_t value = 0;
  for (const char digit : digits.substr(negative ? 1 : 0)) value = (value * 10) + (digit - '0');
  return negative ? -value : value;
}

}  // namespace penstock::lookup::pg
