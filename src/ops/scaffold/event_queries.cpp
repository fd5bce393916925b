#include "ops/scaffold/event_queries.h"

#include <algorithm>
#include <array>
#include <map>
#include <utility>

#include <fmt/format.h>
#include <fmt/ranges.h>

#include "base/text/text.h"
#include "evm/abi/parse.h"
#include "ops/scaffold/sql_names.h"

namespace penstock::ops {
namespace {

using evm::abi::Event;
using evm::abi::Parameter;
using evm::abi::Type;

constexpr std::size_t kMaxIndexed = 3;
constexpr std::size_t kTopicCharacters = 66;
constexpr auto kLogColumns = std::to_array<std::string_view>(
    {"id", "block_number", "block_time", "transaction_hash", "log_index", "address"});

std::vector<std::string> names_of(const std::vector<Parameter>& parameters, SqlNames names) {
  std::vector<std::string> claimed;
  for (const Parameter& parameter : parameters) {
    const std::string name = snake_case(parameter.name);
    claimed.push_back(
        names.claim(name.empty() ? fmt::format("param{}", claimed.size() + 1) : name));
  }
  return claimed;
}

std::vector<std::string> columns_of(const Event& event) {
  SqlNames names;
  for (const std::string_view column : kLogColumns) names.claim(column);
  return names_of(event.parameters, std::move(names));
}

std::string declare(const Type& type);

std::vector<std::string> declare(const std::vector<Parameter>& parameters,
                                 std::vector<std::string> names) {
  for (std::size_t i = 0; i < names.size(); ++i) {
    names[i] = fmt::format("{} {}{}", declare(parameters[i].type),
                           parameters[i].indexed ? "indexed " : "", names[i]);
  }
  return names;
}

// The canonical form, with the names of tuples' members.
std::string declare(const Type& type) {
  if (type.kind == Type::Kind::kTuple) {
    return fmt::format("({})", fmt::join(declare(type.members, names_of(type.members, {})), ", "));
  }
  if (type.kind != Type::Kind::kArray) return type.canonical;
  return declare(type.members.front().type) + type.canonical.substr(type.canonical.rfind('['));
}

// The start of a query whose `decoded` has the event's logs, with the result in `event`.
std::string decoding(const Event& event, std::vector<std::string> conditions) {
  conditions.push_back(
      fmt::format("split_index(topics, ',', 0) = evm_topic('event {}')", event.signature()));
  std::erase(conditions, "");
  return fmt::format(
      "WITH decoded AS (\n"
      "  SELECT *, evm_log_decode(\n"
      "    'event {}({}{})',\n"
      "    topics, data) AS event\n"
      "  FROM logs\n"
      "  WHERE {}\n"
      ")\n",
      event.name, event.parameters.empty() ? "" : "\n       ",
      fmt::join(declare(event.parameters, columns_of(event)), ",\n       "),
      fmt::join(conditions, "\n    AND "));
}

std::size_t count_indexed(const Event& event) {
  return static_cast<std::size_t>(std::ranges::count_if(event.parameters, &Parameter::indexed));
}

std::string query_of(const Event& event, std::string_view condition, bool shares_topic,
                     const ContractColumns& joined) {
  std::vector<std::string> conditions{std::string(condition)};
  if (shares_topic) {
    // Otherwise the other event's logs would be reported as malformed.
    const std::size_t commas = count_indexed(event);
    conditions.push_back(
        fmt::format("length(topics) = {}", ((commas + 1) * kTopicCharacters) + commas));
  }
  std::string query = decoding(event, std::move(conditions)) +
                      "SELECT\n"
                      "  id, block_number, to_timestamp(block_timestamp) AS block_time,\n"
                      "  transaction_hash, log_index, address";
  for (const std::string& column : columns_of(event)) {
    query += fmt::format(",\n  event.params.{0} AS {0}", column);
  }
  for (const std::string& column : joined.columns)
    query += fmt::format(",\n  {}.{}", joined.table, column);
  query += "\nFROM decoded";
  if (!joined.columns.empty())
    query += fmt::format(" JOIN {0} ON {0}.value = address", joined.table);
  return query + "\nWHERE event IS NOT NULL";
}

Result<> check_topics(const Event& event) {
  if (count_indexed(event) <= kMaxIndexed) return {};
  return fail(fmt::format("event {} has more than {} indexed parameters", event.name, kMaxIndexed),
              "no log has room for them; check the ABI");
}

Result<std::vector<Event>> choose(std::vector<Event> events, std::span<const std::string> only) {
  std::vector<std::string> names;
  names.reserve(events.size());
  for (const Event& event : events) names.push_back(event.name);
  for (const std::string& name : only) {
    if (!std::ranges::contains(names, name)) {
      return fail(fmt::format("it has no event '{}'", name), suggest(name, names));
    }
  }
  std::erase_if(events, [&](const Event& event) {
    return !only.empty() && !std::ranges::contains(only, event.name);
  });
  return events;
}

// Merged ABIs repeat events. Those of one signature can differ only in the number of topics.
Result<std::vector<Event>> without_repeats(const std::vector<Event>& events) {
  std::vector<Event> kept;
  std::map<std::pair<std::string, std::size_t>, const Event*> seen;
  for (const Event& event : events) {
    TRY(check_topics(event));
    const auto [first, is_new] =
        seen.try_emplace({event.signature(), count_indexed(event)}, &event);
    if (is_new) {
      kept.push_back(event);
    } else if (!std::ranges::equal(event.parameters, first->second->parameters, {},
                                   &Parameter::indexed, &Parameter::indexed)) {
      return fail(fmt::format("two events {} index different parameters, and their logs cannot be "
                              "told apart",
                              event.signature()),
                  "remove the one that your contract does not emit");
    }
  }
  return kept;
}

Result<std::size_t> find_child(const Event& event, std::string_view wanted) {
  std::vector<std::string> names;
  std::vector<std::size_t> addresses;
  for (std::size_t i = 0; i < event.parameters.size(); ++i) {
    const Parameter& parameter = event.parameters[i];
    if (parameter.type.kind != Type::Kind::kAddress) continue;
    names.push_back(parameter.name.empty() ? fmt::format("param{}", i + 1) : parameter.name);
    if (names.back() == wanted) return i;
    addresses.push_back(i);
  }
  if (addresses.empty()) {
    return fail(fmt::format("event {} has no parameter of type address", event.name),
                "give the event that names each new contract");
  }
  if (!wanted.empty()) {
    return fail(fmt::format("event {} has no address '{}'", event.name, wanted),
                suggest(wanted, names));
  }
  if (addresses.size() == 1) return addresses.front();
  return fail(fmt::format("event {} has several addresses", event.name),
              fmt::format("name the new contract's with --child: {}", fmt::join(names, ", ")));
}

}  // namespace

Result<EventTables> event_tables(std::string_view abi, std::span<const std::string> only,
                                 std::string_view condition, const ContractColumns& joined) {
  EventTables result;
  std::vector<Event> events = TRY(choose(TRY(evm::abi::parse_events(abi)), only));
  for (const Event& event : events) {
    if (!event.anonymous) continue;
    result.notes.push_back(fmt::format(
        "event {} is left out: it is anonymous, so no topic identifies it", event.name));
  }
  std::erase_if(events, [](const Event& event) { return event.anonymous; });
  events = TRY(without_repeats(events));
  if (events.empty()) {
    return fail("it has no event that a topic can identify",
                "a proxy's events are in its implementation's ABI; anonymous events are not "
                "supported");
  }
  if (events.size() > kMaxEventTables) {
    return fail(fmt::format("it has {} events, and each one's table takes a database connection",
                            events.size()),
                fmt::format("choose up to {} with --event", kMaxEventTables));
  }

  std::map<std::string, int> overloads;
  for (const Event& event : events) {
    std::string name = snake_case(event.name);
    if (name.empty()) name = "event";
    if (const int count = ++overloads[name]; count > 1) name += fmt::format("_{}", count);
    const bool shares_topic = std::ranges::count(events, event.signature(), &Event::signature) > 1;
    result.tables.push_back({std::move(name), query_of(event, condition, shares_topic, joined),
                             event, columns_of(event)});
  }
  return result;
}

Result<Children> children_query(std::string_view declaration, std::string_view parameter,
                                std::string_view condition, std::span<const std::string> columns) {
  const std::vector<Event> events = TRY(evm::abi::parse_events(declaration));
  if (events.size() != 1 || events.front().anonymous) {
    return fail("it must declare one event, which is not anonymous",
                "write it like 'event Created(address indexed owner, address vault)'");
  }
  const Event& event = events.front();
  TRY(check_topics(event));
  const std::size_t child = TRY(find_child(event, parameter));
  std::string query =
      decoding(event, {std::string(condition)}) + "SELECT event.params." + columns_of(event)[child];
  for (const std::string& column : columns)
    query += fmt::format(",\n  event.params.{0} AS {0}", column);
  return Children{query + "\nFROM decoded WHERE event IS NOT NULL", event, child};
}

}  // namespace penstock::ops
