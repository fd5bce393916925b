#include <cstddef>
#include <optional>
#include <utility>

#include <arrow/type_fwd.h>

#include "sql/functions/text/parameters.h"
#include "sql/functions/text/rows.h"
#include "sql/functions/text/text.h"
#include "sql/nested/rules.h"

namespace penstock::sql::text {
namespace {

using enum Parameter;

Result<> concat(const Row& row, Output& out) {
  for (std::size_t i = 0; i < row.size(); ++i) out.append(row.text_or(i, ""));
  return {};
}

Result<> concat_with_separator(const Row& row, Output& out) {
  bool first = true;
  for (std::size_t i = 1; i < row.size(); ++i) {
    if (row.is_null(i)) continue;
    if (!std::exchange(first, false)) out.append(row.text(0));
    out.append(row.text(i));
  }
  return {};
}

Result<> pick(const Row& row, Output& out) {
  const std::int64_t place = row.integer(0);
  if (place >= 1 && row.has(place)) {
    out.append(row.text(place));
  } else {
    out.set_null();
  }
  return {};
}

std::optional<Binding> bind_join_operator(Call& call) {
  if (nested::is_nested(call.type(0)) || nested::is_nested(call.type(1))) {
    return nested::bind_operator(call);
  }
  const auto can_be_text = [](const Type& type) { return is_text(type) || is_untyped_null(type); };
  if (!can_be_text(call.type(0)) && !can_be_text(call.type(1))) {
    return call.error(call.span(), "|| needs TEXT on at least one side", "use concat, or a CAST");
  }
  return binder({{kAnyAsText, kAnyAsText}}, arrow::utf8(), each_row(concat))(call);
}

}  // namespace

void add_joining(FunctionRegistry& registry) {
  registry.add(
      {.name = "||",
       .signature = "text || value",
       .description = "Joins two values as text; NULL if either is NULL. Also joins lists.",
       .example = {"'log_' || 7", R"("log_7")"},
       .bind = bind_join_operator});
  registry.add({.name = "concat",
                .signature = "concat(value, ...)",
                .description = "Joins the values as text, skipping NULLs.",
                .example = {"concat('log_', NULL, 7)", R"("log_7")"},
                .bind = binder({.kinds = {kAnyAsText}, .last_repeats = true}, arrow::utf8(),
                               each_row(concat, 0))});
  registry.add({.name = "concat_ws",
                .signature = "concat_ws(separator, value, ...)",
                .description = "Joins the values as text with a separator, skipping NULLs.",
                .example = {"concat_ws('-', 'log', NULL, 7)", R"("log-7")"},
                .bind = binder({.kinds = {kAnyAsText, kAnyAsText}, .last_repeats = true},
                               arrow::utf8(), each_row(concat_with_separator, 1))});
  registry.add({.name = "elt",
                .signature = "elt(place, value, ...)",
                .description = "One of the values as text, counting from 1; NULL if there is none.",
                .example = {"elt(2, 'buy', 'sell')", R"("sell")"},
                .bind = binder({.kinds = {kInteger, kAnyAsText}, .last_repeats = true},
                               arrow::utf8(), each_row(pick, 1))});
}

}  // namespace penstock::sql::text
