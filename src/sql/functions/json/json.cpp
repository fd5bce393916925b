#include "sql/functions/json/json.h"

#include <algorithm>
#include <utility>

#include <arrow/type_fwd.h>
#include <fmt/format.h>
#include <fmt/ranges.h>

#include "base/text/text.h"
#include "sql/exec/scalar.h"
#include "sql/functions/families.h"

namespace penstock::sql {
namespace json {

std::optional<std::string_view> Row::text(std::size_t argument) const {
  const Reader<std::string_view> reader(call.arguments[argument]);
  if (reader.is_null(number)) return std::nullopt;
  return reader[number];
}

Binding text_binding(std::function<Result<bool>(const Row&, std::string& out)> function) {
  return {arrow::utf8(),
          [function = std::move(function)](const Invocation& call) -> Result<Vector> {
            auto& parser = call.context.scratch<Parser>(nullptr);
            Writer<std::string_view> writer(call.type, call.size());
            for (std::int64_t row = 0; row < call.size(); ++row) {
              Result<bool> written = function({call, row, parser}, writer.text());
              if (writer.text().size() > kMaxTextBytes) {
                written = fail("one batch of a column holds more than the limit of 2 GiB of text",
                               "use smaller batches");
              }
              if (!written) return call.fail_at(row, std::move(written).error());
              if (*written) {
                writer.end_text();
              } else {
                writer.append_null();
              }
            }
            return writer.finish();
          }};
}

Binding boolean_binding(std::function<Result<std::optional<bool>>(const Row&)> function) {
  return {arrow::boolean(),
          [function = std::move(function)](const Invocation& call) -> Result<Vector> {
            auto& parser = call.context.scratch<Parser>(nullptr);
            return write_rows<bool>(
                call, [&](std::int64_t row) { return function({call, row, parser}); });
          }};
}

std::optional<std::size_t> choice(Call& call, std::size_t argument,
                                  std::initializer_list<std::string_view> choices) {
  const std::optional<std::string> written = call.constant_text(argument);
  if (!written) return std::nullopt;
  std::string word = ascii_upper(trim(*written));
  std::ranges::replace(word, ' ', '_');
  const auto* found = std::ranges::find(choices, word);
  if (found != choices.end()) return found - choices.begin();
  return call.error(call.span(argument),
                    fmt::format("{} does not support '{:.100}' here", call.name(), *written),
                    fmt::format("choose from: {}", fmt::join(choices, ", ")));
}

}  // namespace json

void add_json_functions(FunctionRegistry& registry) {
  json::add_readers(registry);
  json::add_builders(registry);
  json::add_clickhouse_tuples(registry);
}

}  // namespace penstock::sql
