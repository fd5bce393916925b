#include "lookup/postgres_table.h"

#include <algorithm>
#include <utility>

#include <absl/container/flat_hash_set.h>
#include <fmt/format.h>

#include "base/text.h"
#include "postgres/binary_format.h"

namespace penstock::lookup {

using postgres::quote_name;

PostgresTable::PostgresTable(postgres::Target target, Layout layout, Log log)
    : layout_(std::move(layout)), log_(std::move(log)), connection_(std::move(target), log_) {}

Result<> PostgresTable::check(std::stop_token stop) {
  const std::scoped_lock lock(mutex_);
  const auto table = TRY(postgres::describe(connection_, layout_.name, stop));
  if (!table) return postgres::check_can_create(connection_, layout_.name, stop);

  const auto* column = table->find(layout_.column);
  if (column == nullptr) {
    std::vector<std::string> names;
    for (const auto& each : table->columns) names.push_back(each.name);
    return fail(
        fmt::format("the table {} has no column '{}'", layout_.name.quoted(), layout_.column),
        "set 'column' to the one that holds the keys; " + suggest(layout_.column, names));
  }
  TRY(postgres::check_privileges(connection_, layout_.name, {"SELECT"}, stop));
  if (auto trial = select({}, stop); !trial) {
    constexpr std::string_view kNoSuchOperator = "42883";
    if (trial.error().code != kNoSuchOperator) return std::unexpected(std::move(trial).error());
    return fail(fmt::format("the column '{}' of {} has type {}, but keys are text", layout_.column,
                            layout_.name.quoted(), column->type_name),
                "use a text column, or a view that casts this one to text");
  }
  return {};
}

Result<> PostgresTable::open(std::stop_token stop) {
  const std::scoped_lock lock(mutex_);
  // Keys match byte for byte under any collation, and "C" is the fastest.
  const std::string definition = fmt::format(
      R"({} text COLLATE "C" PRIMARY KEY, {} timestamptz NOT NULL DEFAULT clock_timestamp())",
      quote_name(layout_.column), quote_name(layout_.time_column));
  const bool created = TRY(connection_.transaction(stop, [&] {
    return postgres::ensure_table(connection_, layout_.name, definition, "dynamic table", stop);
  }));
  if (created) log_.info("created the dynamic table {}", layout_.name.quoted());
  return {};
}

Result<std::vector<std::uint8_t>> PostgresTable::contains(std::span<const std::string_view> keys,
                                                          std::stop_token stop) {
  const std::scoped_lock lock(mutex_);
  std::vector<std::uint8_t> present;
  present.reserve(keys.size());
  for (std::size_t first = 0; first < keys.size(); first += kKeysPerQuery) {
    const auto chunk = keys.subspan(first, std::min(kKeysPerQuery, keys.size() - first));
    const postgres::Reply reply = TRY(during(select(chunk, stop), [&] {
      return fmt::format("looking up keys in {}", layout_.name.quoted());
    }));
    absl::flat_hash_set<std::string_view> found;
    for (int row = 0; row < reply.size(); ++row) found.insert(reply.text(row, 0));
    for (const std::string_view key : chunk) present.push_back(found.contains(key) ? 1 : 0);
  }
  return present;
}

Result<postgres::Reply> PostgresTable::select(std::span<const std::string_view> keys,
                                              std::stop_token stop) {
  // Postgres refuses text with a NUL, so no such key can be in the table.
  std::vector<std::string_view> possible(keys.begin(), keys.end());
  std::erase_if(possible, [](std::string_view key) { return key.contains('\0'); });
  return connection_.execute(fmt::format("SELECT DISTINCT {0}::text FROM {1} WHERE {0} = ANY ($1)",
                                         quote_name(layout_.column), layout_.name.quoted()),
                             {postgres::ArrayParameter::of_texts(possible)}, stop);
}

}  // namespace penstock::lookup
