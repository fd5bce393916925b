#include "sources/dataset/log_search.h"

#include <algorithm>
#include <ranges>
#include <utility>

#include <arrow/type.h>
#include <fmt/format.h>
#include <fmt/ranges.h>

#include "evm/logs/log_memory.h"

namespace penstock::sources {
namespace {

using sql::Condition;
using sql::Term;

// Providers bill each call, and most take this many alternatives in one.
constexpr std::size_t kValuesPerCall = 1000;
constexpr std::size_t kMostCalls = 20;
constexpr std::size_t kMostValuesShown = 4;

constexpr std::string_view kAddress = "address";
constexpr std::string_view kTopics = "topics";

bool is_lower_case_hex(std::string_view text, std::size_t width) {
  return text.size() == width && text.starts_with("0x") &&
         text.find_first_not_of("0123456789abcdef", 2) == std::string_view::npos;
}

// The same term about a log's own address and topics, without values that no log can have.
Term about_logs(const evm::LogTable& table, const Term& term) {
  Term result{.first_unit = term.first_unit, .last_unit = term.last_unit};
  const auto& kinds = table.filters.front().topics;
  if (!kinds.empty()) {
    result.fields[{std::string(kTopics)}].values.emplace(std::from_range, kinds.front());
  }
  for (auto [field, restriction] : term.fields) {
    auto& values = restriction.values;
    const bool is_topic = field.column == kTopics;
    // A node cannot be asked for logs that lack a topic.
    if (is_topic && values && values->contains("")) continue;
    const auto indexed =
        std::ranges::find(table.address_topics, field.column, &evm::AddressTopic::column);
    const bool is_indexed = indexed != table.address_topics.end();
    if (values) {
      const std::string padding(is_indexed ? evm::kWordChars - evm::kAddressChars : 0, '0');
      for (const std::string& value : std::exchange(*values, {})) {
        if (!is_lower_case_hex(value, is_topic ? evm::kWordChars : evm::kAddressChars)) continue;
        values->insert(fmt::format("0x{}{}", padding, value.substr(2)));
      }
    }
    result.fields[is_indexed ? sql::Field{std::string(kTopics), indexed->place} : field] =
        std::move(restriction);
  }
  return result;
}

std::size_t count_values(const sql::Restriction& restriction) {
  return restriction.values ? restriction.values->size() : 1;
}

std::size_t count_calls(const Term& term) {
  std::size_t calls = 1;
  for (const auto& [field, restriction] : term.fields) {
    calls *= (count_values(restriction) + kValuesPerCall - 1) / kValuesPerCall;
  }
  return calls;
}

// Gives up the longest lists until the calls are few enough.
Condition affordable(Condition search) {
  while (std::ranges::fold_left(search.terms() | std::views::transform(count_calls), std::size_t{0},
                                std::plus()) > kMostCalls) {
    Term costliest = std::ranges::max(search.terms(), {}, count_calls);
    costliest.fields.erase(std::ranges::max_element(
        costliest.fields, {}, [](const auto& entry) { return count_values(entry.second); }));
    search.add(std::move(costliest));
  }
  return search;
}

Condition search_for(const evm::LogTable& table, const Condition& wanted) {
  Condition search = Condition::never();
  for (const Term& term : wanted.terms()) search.add(about_logs(table, term));
  return affordable(std::move(search));
}

std::string describe(const sql::Field& field, const sql::Restriction& restriction) {
  std::vector<std::string> parts;
  parts.reserve(restriction.tables.size() + 1);
  for (const std::string& table : restriction.tables) {
    parts.push_back(fmt::format("a key of '{}'", table));
  }
  if (const auto& values = restriction.values; values && values->size() > kMostValuesShown) {
    parts.push_back(fmt::format("one of {} values", values->size()));
  } else if (values) {
    parts.push_back(fmt::to_string(fmt::join(*values, " or ")));
  }
  return fmt::format("{} is {}",
                     field.column == kAddress ? field.column : fmt::format("topic {}", field.piece),
                     fmt::join(parts, " and "));
}

}  // namespace

std::vector<sql::SearchColumn> log_columns_of(const evm::LogTable& table) {
  std::vector<sql::SearchColumn> columns{{std::string(kAddress), evm::kAddressChars},
                                         {std::string(kTopics), evm::kWordChars, evm::kMaxTopics}};
  for (const auto& [column, place] : table.address_topics) {
    columns.push_back({column, evm::kAddressChars});
  }
  return columns;
}

std::vector<evm::LogFilter> filters_for(const evm::LogTable& table, const Condition& wanted) {
  std::vector<evm::LogFilter> filters;
  const Condition search = search_for(table, wanted);
  for (const Term& term : search.terms()) {
    evm::LogFilter& filter = filters.emplace_back();
    filter.first_block = std::max<std::int64_t>(term.first_unit, 0);
    filter.last_block = term.last_unit;
    for (const auto& [field, restriction] : term.fields) {
      if (!restriction.values) continue;
      if (field.column == kTopics) filter.topics.resize(field.piece + 1);  // They are in order.
      (field.column == kTopics ? filter.topics.back() : filter.addresses)
          .assign_range(*restriction.values);
    }
  }
  return filters;
}

std::vector<std::string> explain_filters(const evm::LogTable& table, const Condition& wanted) {
  std::vector<std::string> lines;
  const Condition search = search_for(table, wanted);
  for (const Term& term : search.terms()) {
    std::vector<std::string> parts;
    parts.reserve(term.fields.size());
    for (const auto& [field, restriction] : term.fields)
      parts.push_back(describe(field, restriction));
    std::string line = parts.empty()
                           ? "every log"
                           : fmt::format("the logs whose {}", fmt::join(parts, ", and whose "));
    if (term.first_unit > 0) line += fmt::format(", from block {}", term.first_unit);
    if (term.last_unit != Term{}.last_unit)
      line += fmt::format(", through block {}", term.last_unit);
    lines.push_back("eth_getLogs: " + line);
  }
  const std::size_t most = evm::LogMemory().max_filter_values;
  const auto is_long = [&](const auto& field) {
    return field.second.values && field.second.values->size() > most;
  };
  if (std::ranges::any_of(search.terms(), [&](const Term& term) {
        return std::ranges::any_of(term.fields, is_long);
      })) {
    lines.push_back(fmt::format("for recent blocks, lists of over {} values are left out", most));
  }
  if (lines.empty()) {
    lines.emplace_back("no logs, since none can pass");
  }
  return lines;
}

}  // namespace penstock::sources
