#include <algorithm>
#include <utility>

#include <fmt/format.h>

#include "base/text/text.h"
#include "evm/abi/json.h"
#include "evm/abi/parse.h"

namespace penstock::evm::abi {
namespace {

Result<std::vector<Parameter>> parameters_in(Json owner, std::string_view field) {
  simdjson::dom::array list;
  if (owner[field].get(list) != simdjson::SUCCESS) {
    return fail(fmt::format("the list '{}' is missing", field));
  }
  if (list.size() > kMaxParameters) {
    return fail(fmt::format("an event or tuple has over {} parameters", kMaxParameters));
  }
  std::vector<Parameter> parameters;
  for (const Json entry : list) {
    const auto written = field_or<std::string_view>(entry, "type", "");
    const std::string_view name = written.substr(0, written.find('['));
    Type base = name == "tuple" ? TRY(Type::tuple(TRY(parameters_in(entry, "components"))))
                                : TRY(Type::named(name));
    Type type = TRY(std::move(base).with_suffixes(written.substr(name.size())));
    parameters.push_back({std::string(field_or<std::string_view>(entry, "name", "")),
                          std::move(type), field == "inputs" && field_or(entry, "indexed", false)});
  }
  return parameters;
}

Result<> add_entry(Json entry, std::vector<Event>& events) {
  if (std::string_view declaration; entry.get(declaration) == simdjson::SUCCESS) {
    events.append_range(TRY(parse_declarations(declaration)));
  } else if (field_or<std::string_view>(entry, "type", "") == "event") {
    Event event{.name = std::string(field_or<std::string_view>(entry, "name", "")),
                .anonymous = field_or(entry, "anonymous", false)};
    if (event.name.empty() || !std::ranges::all_of(event.name, is_name_character)) {
      return fail(fmt::format("'{:.100}' is not an event's name", event.name));
    }
    event.parameters = TRY(during(parameters_in(entry, "inputs"),
                                  [&] { return fmt::format("event {:.100}", event.name); }));
    events.push_back(std::move(event));
  }
  if (events.size() > kMaxEvents) return fail(fmt::format("it has over {} events", kMaxEvents));
  return {};
}

Result<> add_entry(Json entry, std::vector<Function>& functions) {
  if (std::string_view declaration; entry.get(declaration) == simdjson::SUCCESS) {
    functions.append_range(TRY(parse_function_declarations(declaration)));
  } else if (field_or<std::string_view>(entry, "type", "") == "function") {
    Function function{.name = std::string(field_or<std::string_view>(entry, "name", ""))};
    const auto read = [&](std::string_view list) {
      return during(parameters_in(entry, list),
                    [&] { return fmt::format("function {:.100}", function.name); });
    };
    function.inputs = TRY(read("inputs"));
    for (Parameter& input : function.inputs) input.indexed = false;
    if (entry["outputs"].is_array()) function.outputs = TRY(read("outputs"));
    functions.push_back(std::move(function));
  }
  return {};
}

template <class Entry>
Result<std::vector<Entry>> entries_in(std::string_view json) {
  simdjson::dom::parser parser;
  const Json root = TRY(parse_json(parser, json));
  std::vector<Entry> found;
  if (simdjson::dom::array entries; root.get(entries) == simdjson::SUCCESS) {
    for (const Json entry : entries) TRY(add_entry(entry, found));
  } else {
    TRY(add_entry(root, found));
  }
  return found;
}

}  // namespace

Result<Json> parse_json(simdjson::dom::parser& parser, std::string_view text) {
  // Each level of a type takes two of JSON; artifacts also hold syntax trees.
  constexpr std::size_t kMaxJsonDepth = 256;
  Json root;
  auto status = parser.allocate(text.size(), kMaxJsonDepth);
  if (status == simdjson::SUCCESS) status = parser.parse(simdjson::padded_string(text)).get(root);
  if (status != simdjson::SUCCESS) {
    return fail(fmt::format("it is not valid JSON: {}", simdjson::error_message(status)),
                "check that it was pasted whole, with double quotes and no comma before ] or }");
  }
  return root;
}

Result<std::vector<Event>> parse_bare_events(std::string_view abi) {
  return looks_like_json(abi) ? entries_in<Event>(abi) : parse_declarations(abi);
}

Result<std::vector<Function>> parse_functions(std::string_view abi) {
  const bool is_bare = abi.size() <= kMaxAbiBytes && !abi.contains('"');
  const std::string bare = is_bare ? std::string(trim(abi)) : TRY(unwrap_abi(abi));
  return looks_like_json(bare) ? entries_in<Function>(bare) : parse_function_declarations(bare);
}

}  // namespace penstock::evm::abi
