#include "lookup/check_function.h"

#include <ranges>
#include <utility>

#include <absl/container/flat_hash_map.h>
#include <fmt/format.h>

#include "base/text.h"
#include "sql/query.h"

namespace penstock::lookup {
namespace {

// One table's answers during one source batch. Each key is asked for once, so every check of it in
// that batch agrees (a WHERE with its CASE, say), even while the table changes.
struct Answers {
  absl::flat_hash_map<std::string_view, std::uint32_t> index_of;
  std::vector<std::uint8_t> present;
  std::vector<sql::ArrayPtr> key_owners;
};

Result<sql::Vector> check(DynamicTable& table, const sql::Invocation& call) {
  auto& answers = call.context.scratch<Answers>(&table);
  const sql::Vector& values = call.arguments[1];
  const sql::Reader<std::string_view> keys(values);
  answers.key_owners.push_back(values.array());

  std::vector<std::uint32_t> indexes(call.size());
  std::vector<std::string_view> unknown;
  for (std::int64_t row = 0; row < call.size(); ++row) {
    if (keys.is_null(row)) continue;
    const auto [entry, is_new] = answers.index_of.try_emplace(keys[row], answers.index_of.size());
    if (is_new) unknown.push_back(entry->first);
    indexes[row] = entry->second;
  }
  if (!unknown.empty()) {
    // After a failure the batch starts again, with a new context.
    const std::vector<std::uint8_t> found = TRY(table.contains(unknown, call.context.stop()));
    answers.present.append_range(found);
  }

  sql::Writer<bool> result(call.type, call.size());
  for (std::int64_t row = 0; row < call.size(); ++row) {
    if (keys.is_null(row)) {
      result.append_null();
    } else {
      result.append(answers.present[indexes[row]] != 0);
    }
  }
  return result.finish();
}

std::optional<sql::Binding> bind_check(const Tables& tables, sql::Call& call) {
  if (!call.expect({arrow::utf8(), arrow::utf8()})) return std::nullopt;
  const auto written = call.constant_text(0);
  if (!written) return std::nullopt;
  const auto names = tables | std::views::keys | std::ranges::to<std::vector>();
  const auto name = sql::resolve_table(*written, names);
  if (!name) {
    return call.error(call.span(0), fmt::format("unknown dynamic table '{}'", *written),
                      names.empty() ? "declare a transform of that name with 'type: dynamic_table'"
                                    : "use the transform's name; " + suggest(*written, names));
  }
  return sql::Binding{arrow::boolean(), [table = tables.at(*name)](const sql::Invocation& rows) {
                        return check(*table, rows);
                      }};
}

}  // namespace

sql::Function check_function(Tables tables) {
  return {
      .name = "dynamic_table_check",
      .signature = "dynamic_table_check(table, value)",
      .description = "Whether the text is a key of the dynamic table, matching exactly.",
      .example = {"dynamic_table_check('wallets', NULL)", "null"},
      .is_volatile = true,
      .bind = [tables = std::move(tables)](sql::Call& call) { return bind_check(tables, call); }};
}

}  // namespace penstock::lookup
