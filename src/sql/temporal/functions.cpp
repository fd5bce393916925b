#include "sql/temporal/functions.h"

#include <chrono>
#include <cstdint>
#include <optional>

#include <arrow/type.h>

#include "sql/functions/families.h"
#include "sql/temporal/ticks.h"

namespace penstock::sql {
namespace temporal {
namespace {

// Read once for a batch, so that all its rows and transforms agree on the time.
struct BatchTime {
  std::chrono::nanoseconds since_epoch = std::chrono::system_clock::now().time_since_epoch();
};

BindFunction clock_reading(const Type& type) {
  return [type](Call& call) -> std::optional<Binding> {
    if (!call.expect_count(0, 0)) return std::nullopt;
    return Binding{
        type, [](const Invocation& run) -> Result<Vector> {
          const std::int64_t now = run.context.scratch<BatchTime>(nullptr).since_epoch.count();
          if (is_date(run.type)) {
            return make_constant(run.type, static_cast<std::int32_t>(floor_div(now, kNanosPerDay)));
          }
          return make_constant(run.type, is_time(run.type) ? floor_mod(now, kNanosPerDay) : now);
        }};
  };
}

void add_clock(FunctionRegistry& registry) {
  registry.add({.name = "now",
                .aliases = {"current_timestamp"},
                .signature = "now()",
                .description = "The time in UTC, read once for each batch. A replay gives another.",
                .example = {"now() > TIMESTAMP '2024-01-01'", "true"},
                .is_volatile = true,
                .bind = clock_reading(nano_timestamp(kUtc))});
  registry.add({.name = "current_date",
                .aliases = {"today"},
                .signature = "current_date()",
                .description = "The date of now().",
                .example = {"current_date() = CAST(now() AS DATE)", "true"},
                .is_volatile = true,
                .bind = clock_reading(arrow::date32())});
  registry.add({.name = "current_time",
                .signature = "current_time()",
                .description = "The time of day of now().",
                .example = {"current_time() = CAST(now() AS TIME)", "true"},
                .is_volatile = true,
                .bind = clock_reading(arrow::time64(arrow::TimeUnit::NANO))});
}

}  // namespace
}  // namespace temporal

void add_time_functions(FunctionRegistry& registry) {
  temporal::add_clock(registry);
  temporal::add_conversions(registry);
  temporal::add_fields(registry);
  temporal::add_to_char(registry);
}

}  // namespace penstock::sql
