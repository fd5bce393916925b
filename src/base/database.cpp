#include "base/database.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

namespace penstock {

bool Database::Row::is_null(int column) const {
  return std::holds_alternative<std::monostate>(values[column]);
}

std::int64_t Database::Row::integer(int column) const {
  const auto* number = std::get_if<std::int64_t>(&values[column]);
  return number == nullptr ? 0 : *number;
}

std::string_view Database::Row::text(int column) const {
  if (const auto* blob = std::get_if<Blob>(&values[column])) return blob->bytes;
  const auto* bytes = std::get_if<std::string_view>(&values[column]);
  return bytes == nullptr ? "" : *bytes;
}

Result<std::int64_t> Database::execute(std::string_view sql,
                                       std::initializer_list<Value> parameters,
                                       const Visit& visit) {
  return run(sql, parameters, [&](const Row& row) {
    if (visit) visit(row);
    return true;
  });
}

Result<std::int64_t> Database::read_while(std::string_view sql,
                                          std::initializer_list<Value> parameters,
                                          const VisitWhile& visit) {
  return run(sql, parameters, visit);
}

Result<std::int64_t> Database::integer(std::string_view sql,
                                       std::initializer_list<Value> parameters) {
  std::int64_t value = 0;
  TRY(execute(sql, parameters, [&](const Row& row) { value = row.integer(0); }));
  return value;
}

Result<> Database::check_version(std::int64_t stored, std::int64_t known) const {
  if (stored == known) return {};
  return fail(
      fmt::format("{} has version {}, and this Penstock reads only {}", place_, stored, known),
      "upgrade Penstock");
}

std::unexpected<Error> Database::damaged() const {
  return fail(fmt::format("{} is damaged", place_), if_damaged_);
}

Result<> copy_rows(Database& from, std::string_view query,
                   std::initializer_list<Database::Value> parameters, Database& to,
                   std::string_view table) {
  std::string insert;
  Result<> copied;
  TRY(from.read_while(query, parameters, [&](const Database::Row& row) {
    if (insert.empty()) {
      insert = fmt::format("INSERT INTO @{} VALUES ({})", table,
                           fmt::join(std::string(row.values.size(), '?'), ", "));
    }
    copied = to.queue(insert, row.values);
    return copied.has_value();
  }));
  return copied;
}

}  // namespace penstock
