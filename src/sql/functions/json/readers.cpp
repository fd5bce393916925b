// The functions that take JSON text apart.

#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <utility>

#include <arrow/type_fwd.h>
#include <fmt/format.h>

#include "base/text/text.h"
#include "sql/exec/scalar.h"
#include "sql/functions/json/json.h"
#include "sql/functions/json/path.h"

namespace penstock::sql::json {
namespace {

// What a path finds in one row: null if it leads nowhere, or an error if the text is not JSON.
using Found = Result<const Node*>;

// The first two arguments of a call: a document and a path.
class Lookup {
 public:
  static std::optional<Lookup> bind(Call& call) {
    if (!call.coerce(0, arrow::utf8()) || !call.coerce(1, arrow::utf8())) return std::nullopt;
    Lookup lookup;
    if (const auto text = constant_of<std::string_view>(*call.arguments()[1])) {
      Result<Path> path = Path::compile(*text);
      if (!path) return call.error(call.span(1), path.error().message, path.error().hint);
      lookup.constant_ = std::move(*path);
    }
    return lookup;
  }

  // Empty if either is NULL. Fails only for an invalid path, which no policy covers.
  Result<std::optional<Found>> find(const Row& row) const {
    const auto text = row.text(0);
    if (!text) return std::nullopt;
    std::optional<Path> own;
    if (!constant_) {
      const auto path = row.text(1);
      if (!path) return std::nullopt;
      own = TRY(Path::compile(*path));
    }
    Found root = row.parser.parse(*text);
    if (!root) return std::optional<Found>(std::unexpected(std::move(root).error()));
    return std::optional<Found>((own ? own : constant_)->follow(**root));
  }

 private:
  std::optional<Path> constant_;
};

// Why a lookup gave nothing usable, for a policy of 'ERROR'.
std::unexpected<Error> failure(const Row& row, const Found& found, std::string_view wanted) {
  constexpr const char* kHint = "a policy other than 'ERROR' gives a value for such rows";
  if (!found) return fail(found.error().message, kHint);
  return fail(fmt::format("there is no {} at the path '{:.100}'",
                          *found == nullptr ? "value" : wanted, *row.text(1)),
              kHint);
}

bool expect_short_or_long(Call& call, std::size_t long_count) {
  if (call.size() == 2) return true;
  if (call.size() < 2) return call.expect_count(2, long_count);
  return call.expect_count(long_count, long_count) &&
         choice(call, 2, {"STRING", "VARCHAR", "TEXT"}).has_value();
}

struct ValuePolicy {
  enum class Action : std::uint8_t { kNull, kError, kDefault };

  Action action = Action::kNull;
  std::size_t default_argument = 0;

  bool bind(Call& call, std::size_t argument) {
    const auto chosen = choice(call, argument, {"NULL", "ERROR", "DEFAULT"});
    action = static_cast<Action>(chosen.value_or(0));
    default_argument = argument + 1;
    return chosen && call.cast(default_argument, arrow::utf8());
  }

  Result<bool> apply(const Row& row, const Found& found, std::string& out) const {
    if (action == Action::kError) return failure(row, found, "scalar");
    const auto text = action == Action::kDefault ? row.text(default_argument) : std::nullopt;
    out += text.value_or("");
    return text.has_value();
  }
};

std::optional<Binding> bind_value(Call& call) {
  if (!expect_short_or_long(call, 7)) return std::nullopt;
  const std::optional<Lookup> lookup = Lookup::bind(call);
  ValuePolicy on_empty;
  ValuePolicy on_error;
  if (!lookup || (call.size() > 2 && !(on_empty.bind(call, 3) && on_error.bind(call, 5)))) {
    return std::nullopt;
  }
  return text_binding([=](const Row& row, std::string& out) -> Result<bool> {
    const std::optional<Found> found = TRY(lookup->find(row));
    if (!found) return false;
    const Node* node = found->value_or(nullptr);
    if (node == nullptr || node->is_container()) {
      return (*found && node == nullptr ? on_empty : on_error).apply(row, *found, out);
    }
    if (node->kind == Node::Kind::kNull) return false;
    out += node->text;
    return true;
  });
}

enum class Wrapper : std::uint8_t { kNever, kUnlessArray, kAlways };
enum class QueryPolicy : std::uint8_t { kNull, kError, kEmptyArray, kEmptyObject };

struct QueryOptions {
  Wrapper wrapper = Wrapper::kNever;
  QueryPolicy on_empty = QueryPolicy::kNull;
  QueryPolicy on_error = QueryPolicy::kNull;
};

std::optional<QueryOptions> query_options(Call& call) {
  if (call.size() == 2) return QueryOptions{};
  const auto policy = [&](std::size_t argument) {
    return choice(call, argument, {"NULL", "ERROR", "EMPTY_ARRAY", "EMPTY_OBJECT"});
  };
  const auto wrapper = choice(call, 3,
                              {"WITHOUT_ARRAY", "CONDITIONAL_ARRAY", "UNCONDITIONAL_ARRAY",
                               "WITHOUT", "CONDITIONAL", "UNCONDITIONAL"});
  const auto on_empty = policy(4);
  const auto on_error = policy(5);
  if (!wrapper || !on_empty || !on_error) return std::nullopt;
  return QueryOptions{static_cast<Wrapper>(*wrapper % 3), static_cast<QueryPolicy>(*on_empty),
                      static_cast<QueryPolicy>(*on_error)};
}

std::optional<Binding> bind_query(Call& call) {
  if (!expect_short_or_long(call, 6)) return std::nullopt;
  const std::optional<Lookup> lookup = Lookup::bind(call);
  const std::optional<QueryOptions> options = query_options(call);
  if (!lookup || !options) return std::nullopt;
  return text_binding([=](const Row& row, std::string& out) -> Result<bool> {
    const std::optional<Found> found = TRY(lookup->find(row));
    if (!found) return false;
    const Node* node = found->value_or(nullptr);
    if (node != nullptr && (node->is_container() || options->wrapper != Wrapper::kNever)) {
      const bool wrap =
          options->wrapper == Wrapper::kAlways ||
          (options->wrapper == Wrapper::kUnlessArray && node->kind != Node::Kind::kArray);
      if (wrap) out += '[';
      append_compact(out, *node);
      if (wrap) out += ']';
      return true;
    }
    const QueryPolicy policy = *found && node == nullptr ? options->on_empty : options->on_error;
    if (policy == QueryPolicy::kError) return failure(row, *found, "object or array");
    if (policy == QueryPolicy::kNull) return false;
    out += policy == QueryPolicy::kEmptyArray ? "[]" : "{}";
    return true;
  });
}

std::optional<Binding> bind_exists(Call& call) {
  enum class Policy : std::uint8_t { kFalse, kTrue, kUnknown, kError };
  if (!call.expect_count(2, 3)) return std::nullopt;
  const std::optional<Lookup> lookup = Lookup::bind(call);
  if (!lookup || (call.size() == 3 && !call.cast(2, arrow::utf8()))) return std::nullopt;
  const auto chosen = call.size() == 3 ? choice(call, 2, {"FALSE", "TRUE", "UNKNOWN", "ERROR"}) : 0;
  if (!chosen) return std::nullopt;
  const auto on_error = static_cast<Policy>(*chosen);
  return boolean_binding([=](const Row& row) -> Result<std::optional<bool>> {
    const std::optional<Found> found = TRY(lookup->find(row));
    if (!found) return std::nullopt;
    if (*found) return std::optional(**found != nullptr && (**found)->kind != Node::Kind::kNull);
    if (on_error == Policy::kError) return failure(row, *found, "value");
    if (on_error == Policy::kUnknown) return std::nullopt;
    return std::optional(on_error == Policy::kTrue);
  });
}

std::optional<Binding> bind_is_json(Call& call) {
  enum class Wanted : std::uint8_t { kValue, kObject, kArray, kScalar };
  if (!call.expect({arrow::utf8(), arrow::utf8()}, 1)) return std::nullopt;
  const auto chosen =
      call.size() == 2 ? choice(call, 1, {"VALUE", "OBJECT", "ARRAY", "SCALAR"}) : 0;
  if (!chosen) return std::nullopt;
  return boolean_binding([wanted = static_cast<Wanted>(*chosen)](const Row& row) {
    const Node* root = row.parser.parse(row.text(0).value_or("")).value_or(nullptr);
    if (root == nullptr || wanted == Wanted::kValue) return std::optional(root != nullptr);
    if (wanted == Wanted::kScalar) return std::optional(!root->is_container());
    return std::optional(root->kind ==
                         (wanted == Wanted::kObject ? Node::Kind::kObject : Node::Kind::kArray));
  });
}

BindFunction compactor(bool forgiving) {
  return [forgiving](Call& call) -> std::optional<Binding> {
    if (!call.expect({arrow::utf8()})) return std::nullopt;
    return text_binding([forgiving](const Row& row, std::string& out) -> Result<bool> {
      const std::string_view text = row.text(0).value_or("");
      if (trim(text).empty()) return false;
      const Found root = row.parser.parse(text);
      if (root) append_compact(out, **root);
      if (root || forgiving) return root.has_value();
      return fail(root.error().message, "try_parse_json gives NULL for such text");
    });
  };
}

std::optional<Binding> bind_unquote(Call& call) {
  if (!call.expect({arrow::utf8()})) return std::nullopt;
  return text_binding([](const Row& row, std::string& out) {
    const auto text = row.text(0);
    if (!text) return false;
    const bool quoted = text->starts_with('"') && text->ends_with('"');
    const Node* root = quoted ? row.parser.parse(*text).value_or(nullptr) : nullptr;
    out += root != nullptr ? root->text : *text;
    return true;
  });
}

}  // namespace

void add_readers(FunctionRegistry& registry) {
  registry.add(
      {.name = "json_value",
       .signature = "json_value(json, path[, 'STRING', on_empty, default, on_error, default])",
       .description =
           "The scalar at a path such as $.a[0]['b c'], as text; a number keeps its digits. NULL "
           "for a missing path (on_empty), for an object, an array or bad JSON (on_error), and for "
           "null. A policy is 'NULL', 'ERROR' or 'DEFAULT', which gives the argument after it.",
       .example = {R"(json_value('{"a": [1, "x"]}', '$.a[1]'))", R"("x")"},
       .bind = bind_value});
  registry.add(
      {.name = "json_query",
       .signature = "json_query(json, path[, 'STRING', wrapper, on_empty, on_error])",
       .description =
           "The object or array at the path, as compact text. NULL for a missing path (on_empty), "
           "and for a scalar or bad JSON (on_error). A policy is 'NULL', 'ERROR', 'EMPTY_ARRAY' or "
           "'EMPTY_OBJECT'. The wrapper is 'WITHOUT_ARRAY', 'UNCONDITIONAL_ARRAY' or "
           "'CONDITIONAL_ARRAY', which wraps all but arrays.",
       .example = {R"(json_query('{"a": [1, 2]}', '$.a'))", R"("[1,2]")"},
       .bind = bind_query});
  registry.add({.name = "json_exists",
                .signature = "json_exists(json, path[, on_error])",
                .description = "Whether the path leads to a value other than null. For bad JSON, "
                               "on_error is 'FALSE' (the default), 'TRUE', 'UNKNOWN' or 'ERROR'.",
                .example = {R"(json_exists('{"a": null}', '$.a'))", "false"},
                .bind = bind_exists});
  registry.add({.name = "is_json",
                .signature = "is_json(text[, kind])",
                .description = "Whether the text is JSON of the kind: 'VALUE' (the default), "
                               "'OBJECT', 'ARRAY' or 'SCALAR'. False for NULL.",
                .example = {"is_json('[1]', 'ARRAY')", "true"},
                .bind = bind_is_json});
  registry.add(
      {.name = "parse_json",
       .aliases = {"json"},
       .signature = "parse_json(text)",
       .description = "The JSON as compact text. NULL for empty text; bad JSON is an error.",
       .example = {"parse_json('[1, 2]')", R"("[1,2]")"},
       .bind = compactor(false)});
  registry.add({.name = "try_parse_json",
                .signature = "try_parse_json(text)",
                .description = "As parse_json, but bad JSON gives NULL.",
                .example = {"try_parse_json('[1,')", "null"},
                .bind = compactor(true)});
  registry.add({.name = "json_unquote",
                .signature = "json_unquote(text)",
                .description = "The characters of a JSON string. Any other text is unchanged.",
                .example = {R"(json_unquote('"caf\u00e9"'))", R"("café")"},
                .bind = bind_unquote});
}

}  // namespace penstock::sql::json
