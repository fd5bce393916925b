#include "sources/dataset/table_search.h"

#include <algorithm>
#include <ranges>

#include <fmt/format.h>
#include <fmt/ranges.h>

#include "base/text/address.h"
#include "sources/dataset/log_search.h"

namespace penstock::sources {
namespace {

using Lines = std::vector<std::string>;
using SearchColumns = std::vector<sql::SearchColumn>;

// Null if the term lets the column have any value.
const sql::Restriction* restriction_on(const sql::Term& term, const std::string& column) {
  const auto found = term.fields.find({column});
  return found == term.fields.end() ? nullptr : &found->second;
}

bool allows(const sql::Term& term, const std::string& column, std::string_view value) {
  const sql::Restriction* restriction = restriction_on(term, column);
  return restriction == nullptr || !restriction->values ||
         restriction->values->contains(std::string(value));
}

// Logs

SearchColumns searchable(const evm::LogTable& table) { return log_columns_of(table); }

void narrow(evm::LogTable& table, const sql::Condition& wanted) {
  table.filters = filters_for(table, wanted);
}

Lines explain(const evm::LogTable& table, const sql::Condition& wanted) {
  return explain_filters(table, wanted);
}

// Blocks and transactions

SearchColumns searchable(evm::BlockTable /*table*/) { return {}; }

void narrow(evm::BlockTable& /*table*/, const sql::Condition& /*wanted*/) {}

Lines explain(evm::BlockTable table, const sql::Condition& /*wanted*/) {
  if (table == evm::BlockTable::kBlocks) return {"eth_getBlockByNumber: every block"};
  return {"eth_getBlockByNumber: every block, with its transactions",
          "eth_getBlockReceipts: the receipts of every block"};
}

// Traces and native transfers. The sender's column comes first, and then the recipient's.

SearchColumns searchable(const evm::TraceTable& table) {
  if (table.rows == evm::TraceTable::Rows::kFrames)
    return {{"from_address", kAddressLength}, {"to_address", kAddressLength}};
  return {{"sender", kAddressLength},
          {"recipient", kAddressLength},
          sql::SearchColumn::one_of("kind", evm::Movement::kKindNames)};
}

// Empty if no row can pass.
std::optional<evm::TraceTable::Want> want_of(const sql::Term& term, const SearchColumns& columns) {
  evm::TraceTable::Want want{
      .kinds = {}, .blocks = {std::max<std::int64_t>(term.first_unit, 0), term.last_unit}};
  for (const auto [kind, name] : std::views::enumerate(evm::Movement::kKindNames)) {
    if (allows(term, "kind", name))
      want.kinds = want.kinds | evm::Kinds{static_cast<evm::Movement::Kind>(kind)};
  }
  for (const auto [column, parties] :
       std::views::zip(columns, std::array{&want.senders, &want.recipients})) {
    const sql::Restriction* restriction = restriction_on(term, column.name);
    if (restriction == nullptr || !restriction->values) continue;
    parties->insert_range(*restriction->values | std::views::filter(is_address));
    if (parties->empty()) return std::nullopt;
  }
  // One side is enough to find the blocks, and every movement with a sender has a frame.
  if (!want.senders.empty()) want.recipients.clear();
  if (want.kinds.empty()) return std::nullopt;
  return want;
}

void narrow(evm::TraceTable& table, const sql::Condition& wanted) {
  table.wants.clear();
  for (const sql::Term& term : wanted.terms()) {
    if (auto want = want_of(term, searchable(table))) table.wants.push_back(*std::move(want));
  }
}

Lines explain(evm::TraceTable table, const sql::Condition& wanted) {
  using enum evm::Movement::Kind;
  narrow(table, wanted);
  const evm::Kinds kinds = table.kinds_within({0, evm::Accounting::kNever});
  if (kinds.empty()) return {"no rows, since none can pass"};
  if ((kinds - evm::kHeaderKinds).empty()) return {"eth_getBlockByNumber: every block"};
  Lines lines{"eth_getBlockByNumber: every block, with its transactions"};
  const bool is_traced = kinds.has_any_of(evm::kTracedKinds);
  if (is_traced) lines.emplace_back("debug_traceBlockByHash or trace_block: their traces");
  if (table.rows == evm::TraceTable::Rows::kMovements &&
      (kinds.has(kFee) || (!is_traced && kinds.has(kTransaction)))) {
    lines.emplace_back("eth_getBlockReceipts: their receipts");
  }
  const SearchColumns columns = searchable(table);
  const auto names_party = [&](const sql::Term& term) {
    return restriction_on(term, columns[0].name) != nullptr ||
           restriction_on(term, columns[1].name) != nullptr;
  };
  if (std::ranges::all_of(wanted.terms(), names_party))
    lines.emplace_back(
        "trace_filter, if the node has it: which old blocks have the wanted addresses");
  return lines;
}

// Balances

SearchColumns searchable(const evm::BalanceTable& /*table*/) {
  return {{"owner_address", kAddressLength},
          {"contract_address", kAddressLength},
          sql::SearchColumn::one_of("token_type", evm::Holding::kStandardNames)};
}

// The table's logs, with a column for each topic that may name an owner.
evm::LogTable with_owner_columns(const evm::BalanceTable& table) {
  evm::LogTable logs = table.logs;
  for (std::size_t place = 1; place < evm::kMaxTopics; ++place)
    logs.address_topics.push_back({std::to_string(place), place});
  return logs;
}

// The same condition on those columns.
sql::Condition on_logs(const sql::Condition& wanted) {
  sql::Condition logs = sql::Condition::never();
  for (const sql::Term& term : wanted.terms()) {
    sql::Term base{.first_unit = term.first_unit, .last_unit = term.last_unit};
    if (const auto* contracts = restriction_on(term, "contract_address"))
      base.fields[{"address"}] = *contracts;
    const sql::Restriction* owners = restriction_on(term, "owner_address");
    if (owners == nullptr) logs.add(base);
    for (std::size_t place = 1; owners != nullptr && place < evm::kMaxTopics; ++place) {
      sql::Term by_owner = base;
      by_owner.fields[{std::to_string(place)}] = *owners;
      auto& events = by_owner.fields[{"topics"}].values.emplace();
      for (const auto& [topic, places] : evm::balance_events()) {
        if (std::ranges::contains(places, place)) events.emplace(topic);
      }
      logs.add(std::move(by_owner));
    }
  }
  return logs;
}

void narrow(evm::BalanceTable& table, const sql::Condition& wanted) {
  table.logs.filters = filters_for(with_owner_columns(table), on_logs(wanted));
  table.is_wanted = [wanted](const evm::Holding& holding) {
    return std::ranges::any_of(wanted.terms(), [&](const sql::Term& term) {
      return holding.position.unit >= term.first_unit && holding.position.unit <= term.last_unit &&
             allows(term, "owner_address", holding.owner) &&
             allows(term, "contract_address", holding.contract) &&
             allows(term, "token_type", holding.token_type());
    });
  };
}

Lines explain(const evm::BalanceTable& table, const sql::Condition& wanted) {
  Lines lines = explain_filters(with_owner_columns(table), on_logs(wanted));
  if (!wanted.terms().empty()) lines.emplace_back("eth_call: each wanted balance that those touch");
  return lines;
}

}  // namespace

std::vector<sql::SearchColumn> search_columns_of(const evm::Table& table) {
  return std::visit([](const auto& one) { return searchable(one); }, table);
}

evm::Table narrowed(evm::Table table, const sql::Condition& wanted) {
  std::visit([&](auto& one) { narrow(one, wanted); }, table);
  return table;
}

std::vector<std::string> explain_search(const evm::Table& table, const sql::Condition& wanted) {
  return std::visit([&](const auto& one) { return explain(one, wanted); }, table);
}

}  // namespace penstock::sources
