#include <arrow/array.h>
#include <arrow/scalar.h>
#include <arrow/type.h>
#include <fmt/ranges.h>
#include <gmock/gmock.h>
#include <simdjson.h>

#include "base/wide/wide_int.h"
#include "sources/fake_node.h"
#include "support/check.h"

namespace penstock::test {
namespace {

using testing::AllOf;
using testing::HasSubstr;
using testing::Not;

std::string mistakes(const std::string& yaml, const Surroundings& surroundings = {}) {
  const auto node = std::make_shared<FakeNode>();
  const Made made = make_dataset(yaml, node, surroundings);
  EXPECT_EQ(node->requests, 0);
  return made.mistakes;
}

TEST(DatasetKeys, MistakesArePositionedAndExplained) {
  const std::string logs = "dataset_name: ethereum.logs\n";
  EXPECT_THAT(mistakes("dataset_name: ethereum.erc20_transfer"),
              AllOf(HasSubstr("p.yaml:1:24"), HasSubstr("did you mean 'erc20_transfers'")));
  EXPECT_THAT(mistakes("dataset_name: ethereum.decoded_logs"),
              HasSubstr("'decoded_logs' is not supported"));
  EXPECT_THAT(mistakes("dataset_name: solana.blocks"), HasSubstr("EVM chains only"));
  EXPECT_THAT(mistakes("dataset_name: logs"), HasSubstr("<chain>.<dataset>"));
  EXPECT_THAT(mistakes(logs + "start_at: lastest"), HasSubstr("did you mean 'latest'"));
  EXPECT_THAT(mistakes(logs + "start_at: latest", {.job = true}), HasSubstr("p.yaml:2:11"));
  EXPECT_THAT(mistakes(logs + "start_at: 9\nend_block: 8"), HasSubstr("before start_at"));
  EXPECT_THAT(mistakes(logs + "block_ranges: [[1, 2]]"), HasSubstr("Solana"));
  EXPECT_THAT(mistakes(logs, {.endpoints = "ftp://node.test/s3cret"}),
              AllOf(HasSubstr("endpoint 1"), Not(HasSubstr("s3cret"))));
}

TEST(DatasetKeys, AnEndpointIsNeededUnlessOffline) {
  const std::string yaml = "dataset_name: matic.erc20_transfers\nversion: 1.2.0";
  EXPECT_THAT(mistakes(yaml), AllOf(HasSubstr("p.yaml:1:15"), HasSubstr("PENSTOCK_RPC_MATIC")));
  EXPECT_EQ(mistakes(yaml, {.offline = true}), "");
}

TEST(DatasetKeys, TransfersHaveTurbosColumns) {
  const Made made = make_dataset("dataset_name: ethereum.erc20_transfers", nullptr);
  const auto& shape = made.source->shape();
  EXPECT_EQ(fmt::to_string(fmt::join(shape.schema->field_names(), " ")),
            "id address sender recipient amount transaction_hash block_hash block_number "
            "block_timestamp transaction_index log_index _gs_op");
  EXPECT_EQ(shape.column_aliases.at("to_address"), "recipient");
}

TEST(DatasetKeys, BlocksAndTransactionsHaveTurbosColumns) {
  const auto columns = [](const std::string& name) {
    const Made made = make_dataset("dataset_name: ethereum." + name, nullptr);
    return fmt::to_string(fmt::join(made.source->shape().schema->field_names(), " "));
  };
  EXPECT_EQ(columns("erc1155_transfers"),
            "id address sender recipient token_id amount transaction_hash block_hash block_number "
            "block_timestamp transaction_index log_index _gs_op");
  EXPECT_EQ(columns("raw_blocks"),
            "id number hash parent_hash nonce sha3_uncles logs_bloom transactions_root state_root "
            "receipts_root miner difficulty total_difficulty size extra_data gas_limit gas_used "
            "timestamp transaction_count base_fee_per_gas withdrawals_root _gs_op");
  EXPECT_EQ(
      columns("raw_transactions"),
      "id hash nonce block_hash block_number transaction_index from_address to_address value "
      "gas gas_price input max_fee_per_gas max_priority_fee_per_gas transaction_type "
      "block_timestamp receipt_cumulative_gas_used receipt_gas_used receipt_contract_address "
      "receipt_status receipt_effective_gas_price receipt_root_hash receipt_l1_fee "
      "receipt_l1_gas_used receipt_l1_gas_price receipt_l1_fee_scalar "
      "receipt_l1_blob_base_fee receipt_l1_blob_base_fee_scalar blob_versioned_hashes _gs_op");
}

// Definitions are part of stored digests.
TEST(DatasetKeys, AnAliasHasTheDefinitionOfItsMainName) {
  for (const auto& [name, main] :
       std::map<std::string, std::string>{{"logs", "raw_logs"},
                                          {"erc20_transfers", "erc20_transfers"},
                                          {"blocks", "raw_blocks"},
                                          {"receipt_transactions", "raw_transactions"}}) {
    const Made made = make_dataset("dataset_name: Ethereum." + name, nullptr);
    EXPECT_EQ(made.source->shape().definition, "ethereum." + main);
  }
}

// The transfers that the source finds in a recorded block, served as the node's only block.
std::vector<std::string> transfers_in(const std::filesystem::path& file) {
  simdjson::dom::parser parser;
  const simdjson::dom::element recorded = parser.load(file.string());
  std::vector<std::string> logs;
  for (const auto receipt : recorded["receipts"].get_array()) {
    for (const auto log : receipt["logs"].get_array()) logs.push_back(simdjson::minify(log));
  }
  const auto node = std::make_shared<FakeNode>();
  node->on_call = [&](const FakeCall& call) -> std::optional<std::string> {
    if (call.method == "eth_chainId") return std::nullopt;
    if (call.method == "eth_getLogs") return fmt::format(R"("result":[{}])", fmt::join(logs, ","));
    return R"("result":)" + simdjson::minify(recorded["block"].value());
  };
  const std::int64_t number = std::stoll(file.stem());
  const Made made = make_dataset("dataset_name: ethereum.erc20_transfers", node);
  const auto reader = made.source->read({.filter = {number, number}, .ends = true});

  std::vector<std::string> found;
  while (const auto message = must(reader->next({}))) {
    const auto* rows = std::get_if<connector::Rows>(&*message);
    for (std::int64_t i = 0; rows != nullptr && i < rows->batch.size(); ++i) {
      std::string line;
      for (const char* name : {"log_index", "transaction_hash", "address", "sender", "recipient"}) {
        line += must(rows->batch.rows->GetColumnByName(name)->GetScalar(i))->ToString() + " ";
      }
      found.push_back(line +
                      wide_value(*rows->batch.rows->GetColumnByName("amount"), i).to_decimal());
    }
  }
  return found;
}

std::vector<std::string> expected_transfers(const std::filesystem::path& file) {
  simdjson::dom::parser parser;
  simdjson::dom::document_stream rows = parser.load_many(file.string());
  std::vector<std::string> expected;
  for (simdjson::dom::element row : rows) {
    const auto text = [&](const char* name) { return std::string_view(row[name]); };
    if (text("standard") != "erc20") continue;
    expected.push_back(fmt::format("{} {} {} {} {} {}", row["log_index"].get_int64().value(),
                                   text("transaction_hash"), text("token_address"),
                                   text("from_address"), text("to_address"), text("value")));
  }
  return expected;
}

TEST(Erc20Transfers, MatchAnotherIndexerOnRecordedBlocks) {
  const auto folder = shared_path("data/chain");
  if (!folder) GTEST_SKIP() << "the recorded blocks are not here";
  int blocks = 0;
  for (const auto& entry : std::filesystem::recursive_directory_iterator(*folder / "expected")) {
    const auto& path = entry.path();
    if (!path.string().ends_with(".token_transfers.jsonl")) continue;
    const auto block = *folder / path.parent_path().filename() / path.stem().stem().concat(".json");
    EXPECT_EQ(transfers_in(block), expected_transfers(path)) << block;
    ++blocks;
  }
  EXPECT_GT(blocks, 0);
}

}  // namespace
}  // namespace penstock::test
