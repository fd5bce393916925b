#include "sources/dataset/catalogue.h"

#include <algorithm>
#include <array>

#include <fmt/format.h>
#include <fmt/ranges.h>

#include "base/text/text.h"
#include "sources/dataset/table_search.h"

namespace penstock::sources {
namespace {

// Turbo has these, so they are no misspellings.
constexpr auto kOtherDatasets = std::to_array<std::string_view>({"decoded_logs", "usdc_transfers"});
constexpr auto kOtherChains =
    std::to_array<std::string_view>({"bitcoin", "near", "solana", "starknet", "stellar",
                                     "stellar_mainnet", "stellar_testnet", "sui"});

std::shared_ptr<arrow::Schema> schema_of(const evm::LogTable& table) { return table.schema; }

Dataset dataset(std::string name, std::vector<std::string> aliases, std::string summary,
                evm::Table table, std::string unit_column = "block_number") {
  connector::SourceShape shape{
      .schema = std::visit([](const auto& one) { return schema_of(one); }, table),
      .primary_key = {"id"},
      .unit_column = std::move(unit_column),
      .hash_columns = {"id", "hash", "block_hash", "transaction_hash"},
      .transaction_columns = {"transaction_hash"},
      .unit_name = "block",
      .has_blocks = true,
      .search_columns = search_columns_of(table)};
  return {std::move(name), std::move(aliases), std::move(summary), std::move(table),
          std::move(shape)};
}

// A transaction keeps its hash, and so these rows their ids, in another block.
Dataset by_transaction(Dataset made) {
  made.shape.hash_columns.emplace_back("trace_id");
  made.shape.transaction_columns = {"id", "hash", "transaction_hash", "trace_id"};
  return made;
}

Dataset native_transfers() {
  Dataset made = dataset("native_transfers", {}, "Every movement of the native coin, fees included",
                         evm::TraceTable{evm::TraceTable::Rows::kMovements});
  made.shape.column_aliases = {{"from_address", "sender"}, {"to_address", "recipient"}};
  return made;
}

// Its id recurs, so that a table keeps the newest.
Dataset balances() {
  Dataset made = dataset("balances", {}, "Token balances, read whenever a transfer touches them",
                         evm::balances_table());
  made.shape.hash_columns = {"block_hash"};
  return made;
}

Dataset transfers(std::string name, std::string summary, evm::LogTable table) {
  Dataset made = dataset(std::move(name), {}, std::move(summary), std::move(table));
  made.shape.column_aliases = {
      {"contract_address", "address"}, {"from_address", "sender"}, {"to_address", "recipient"}};
  return made;
}

}  // namespace

std::vector<Dataset> all_datasets() {
  return {
      dataset("raw_logs", {"logs"}, "Every event log", evm::raw_logs_table()),
      transfers("erc20_transfers", "Transfers of fungible tokens", evm::erc20_transfers_table()),
      transfers("erc721_transfers", "Transfers of NFTs", evm::erc721_transfers_table()),
      transfers("erc1155_transfers", "Transfers of multi-tokens, a row for each token id",
                evm::erc1155_transfers_table()),
      dataset("raw_blocks", {"blocks"}, "Block headers", evm::BlockTable::kBlocks, "number"),
      by_transaction(dataset("raw_transactions", {"receipt_transactions"},
                             "Transactions with their receipts", evm::BlockTable::kTransactions)),
      by_transaction(dataset("raw_traces", {"traces"}, "Every call, creation and self-destruct",
                             evm::TraceTable{})),
      native_transfers(),
      balances(),
  };
}

Result<Dataset> find_dataset(std::string_view name) {
  std::vector<std::string> names;
  for (Dataset& one : all_datasets()) {
    if (one.name == name || std::ranges::contains(one.aliases, name)) return std::move(one);
    names.push_back(one.name);
    names.append_range(one.aliases);
  }
  const std::string available = fmt::format("the datasets are {}", fmt::join(names, ", "));
  if (std::ranges::contains(kOtherDatasets, name)) {
    return fail(fmt::format("dataset '{}' is not supported", name), available);
  }
  const std::string_view meant = name == "transactions" ? "raw_transactions" : name;
  return fail(fmt::format("unknown dataset '{}'", name),
              nearest(meant, names) ? suggest(meant, names) : available);
}

Result<std::string> check_chain_prefix(std::string_view prefix) {
  std::string lower = ascii_lower(prefix);
  if (lower.empty() ||
      lower.find_first_not_of("abcdefghijklmnopqrstuvwxyz0123456789_") != std::string::npos) {
    return fail(fmt::format("'{}' cannot name a chain", prefix),
                "the chain is letters, digits and underscores, as in base_sepolia.erc20_transfers");
  }
  if (std::ranges::contains(kOtherChains, lower)) {
    return fail(fmt::format("chain '{}' is not supported", prefix),
                "Penstock reads EVM chains only");
  }
  return lower;
}

}  // namespace penstock::sources
