#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <utility>

#include <arrow/type.h>

#include "sql/exec/scalar.h"
#include "sql/temporal/format.h"
#include "sql/temporal/functions.h"
#include "sql/temporal/ticks.h"

namespace penstock::sql::temporal {
namespace {

std::optional<Binding> bind_to_char(Call& call) {
  if (!call.expect_count(2, 2) || !call.coerce(1, arrow::utf8())) return std::nullopt;
  if (!is_date(call.type(0)) && !is_time(call.type(0)) && !expect_timestamp(call, 0)) {
    return std::nullopt;
  }
  const Type type = call.type(0);
  const Scale scale(type);
  const Format::Parts parts{.date = !is_time(type),
                            .time = type->id() != arrow::Type::DATE32,
                            .zone = !zone_of(type).empty()};
  const auto constant = constant_of<std::string_view>(*call.arguments()[1]);
  if (!constant) {
    return Binding{
        arrow::utf8(),
        ticks_kernel([=](std::int64_t ticks, std::string_view pattern) -> Result<std::string> {
          const Format format = TRY(Format::for_writing(pattern, parts));
          std::string text;
          format.write(text, scale.local(ticks), scale.offset());
          return text;
        })};
  }
  Result<Format> compiled = Format::for_writing(*constant, parts);
  if (!compiled) return report(call, 1, compiled.error());
  return Binding{.type = arrow::utf8(),
                 .kernel = ticks_kernel(
                     [scale, format = std::move(*compiled)](std::string& out, std::int64_t ticks) {
                       format.write(out, scale.local(ticks), scale.offset());
                     }),
                 .leading_arguments = 1};
}

}  // namespace

void add_to_char(FunctionRegistry& registry) {
  registry.add(
      {.name = "to_char",
       .aliases = {"date_format"},
       .signature = "to_char(value, format)",
       .description = "Writes a timestamp, date or time with the specifiers of Rust's "
                      "chrono, such as %Y %m %d %H %M %S %.3f %b %a %j %s %:z. Other text, "
                      "YYYY included, is copied.",
       .example = {"to_char(to_timestamp(1700000000), '%d %b %Y %H:%M')", R"("14 Nov 2023 22:13")"},
       .bind = bind_to_char});
}

}  // namespace penstock::sql::temporal
