#include <map>
#include <random>

#include <arrow/record_batch.h>
#include <fmt/ranges.h>
#include <gmock/gmock.h>

#include "base/text/json.h"
#include "base/text/text.h"
#include "evm/datasets/block_table.h"
#include "evm/datasets/log_table.h"
#include "evm/datasets/transfer_log.h"
#include "support/check.h"
#include "support/word.h"

namespace penstock::evm {
namespace {

using test::must;
using testing::AllOf;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::IsEmpty;
using Fields = std::map<std::string, std::string>;
using Texts = std::vector<std::string>;

using test::word;
std::string hash(std::uint64_t value) { return fmt::format("{:?}", word(value)); }
std::string words(const std::vector<std::uint64_t>& values) {
  return fmt::format("0x{:064x}", fmt::join(values, ""));
}

Texts as_json(const arrow::RecordBatch& batch) {
  must(batch.ValidateFull());
  Texts rows(batch.num_rows());
  for (std::int64_t i = 0; i < batch.num_rows(); ++i) append_json_row(rows[i], batch, i);
  return rows;
}

Texts rows_of_log(const LogTable& table, const Texts& topics, const std::string& data) {
  EventLog log{.log_index = 4, .block_hash = "0xb", .data = data, .topic_count = topics.size()};
  std::ranges::copy(topics, log.topics.begin());
  if (!table.has_row(log)) return {};
  return as_json(*arrow::RecordBatch::Make(table.schema,
                                           static_cast<std::int64_t>(table.count_rows(log)),
                                           must(table.build_columns({&log, 1}))));
}

Texts erc1155(std::string_view event, const std::string& data, const std::string& to = word(3)) {
  return rows_of_log(erc1155_transfers_table(), {std::string(event), word(1), word(2), to}, data);
}

auto moves(std::string_view id, std::uint64_t token, std::uint64_t amount) {
  return AllOf(HasSubstr(fmt::format(R"("id":"{}")", id)),
               HasSubstr(fmt::format(R"("sender":"0x{:040x}","recipient":"0x{:040x}",)"
                                     R"("token_id":"{}","amount":"{}")",
                                     2, 3, token, amount)));
}

TEST(Erc721Transfers, TakeFourTopicsWithCleanAddresses) {
  const std::string event(kTransferTopic);
  const std::string dirty = fmt::format("0x{:024x}{:040x}", 1, 2);
  const auto table = erc721_transfers_table();
  EXPECT_THAT(rows_of_log(table, {event, word(1), word(2), word(9)}, "0x"),
              ElementsAre(HasSubstr(R"("token_id":"9")")));
  EXPECT_THAT(rows_of_log(table, {event, word(1), word(2)}, word(9)), IsEmpty());
  EXPECT_THAT(rows_of_log(table, {event, dirty, word(2), word(9)}, "0x"), IsEmpty());
  EXPECT_THAT(rows_of_log(table, {event, word(1), dirty, word(9)}, "0x"), IsEmpty());
}

TEST(Erc1155Transfers, GiveARowForEachTokenEvenOfAmountZero) {
  EXPECT_THAT(erc1155(kTransferSingleTopic, words({5, 0})), ElementsAre(moves("log_0xb_4", 5, 0)));
  EXPECT_THAT(erc1155(kTransferBatchTopic, words({64, 160, 2, 5, 6, 2, 0, 8})),
              ElementsAre(moves("log_0xb_4_1", 5, 0), moves("log_0xb_4_2", 6, 8)));
}

TEST(Erc1155Transfers, HostileLogsGiveNoRow) {
  constexpr auto kHuge = ~std::uint64_t{0};
  const std::string beyond_64_bits = fmt::format("0x{:048x}{:016x}", 1, 64);
  for (const std::string& data :
       {words({}), words({64, 96, 0, 0}), words({64, 160, 2, 5, 6, 1, 7}),
        words({64, 128, 1, 5, 1}), words({kHuge, 64, 1, 5}), words({(kHuge / 2) + 65, 64, 1, 5}),
        words({64, 64, kHuge, 5}), words({64, 64, (kHuge / 64) + 2, 5}),
        beyond_64_bits + words({64, 1, 5}).substr(2)}) {
    EXPECT_THAT(erc1155(kTransferBatchTopic, data), IsEmpty()) << data;
  }
  EXPECT_THAT(erc1155(kTransferSingleTopic, words({5})), IsEmpty());
  EXPECT_THAT(erc1155(kTransferSingleTopic, words({5, 1}), "0x" + std::string(64, 'f')), IsEmpty());
}

TEST(Erc1155Transfers, AnyBatchDataDecodesAsAPlainReadingDoes) {
  int with_rows = 0;
  const auto property = [&](unsigned seed) {
    std::mt19937 random(seed);
    std::vector<std::uint64_t> data(2 + (random() % 8));
    for (auto& value : data) value = random() % 3;
    for (const std::size_t i : {0, 1}) data[i] = 32 * (2 + (random() % 5));
    const auto array_at = [&](std::size_t at) -> std::span<const std::uint64_t> {
      if (at >= data.size() || data[at] >= data.size() - at) return {};
      return std::span(data).subspan(at + 1, data[at]);
    };
    const auto ids = array_at(data[0] / 32);
    const auto amounts = array_at(data[1] / 32);
    const Texts rows = erc1155(kTransferBatchTopic, words(data));
    RC_ASSERT(rows.size() == (ids.size() == amounts.size() ? ids.size() : 0));
    for (std::size_t i = 0; i < rows.size(); ++i) {
      EXPECT_THAT(rows[i], moves(fmt::format("log_0xb_4_{}", i + 1), ids[i], amounts[i]));
    }
    with_rows += rows.empty() ? 0 : 1;
  };
  test::for_all(property, 500);
  EXPECT_GT(with_rows, 20);
}

std::string object_with(Fields fields, const Fields& defaults) {
  fields.insert(defaults.begin(), defaults.end());
  Texts members;
  for (const auto& [key, value] : fields) members.push_back(fmt::format("{:?}:{}", key, value));
  return fmt::format("{{{}}}", fmt::join(members, ","));
}

std::string array_of(const Texts& items) { return fmt::format("[{}]", fmt::join(items, ",")); }

std::string block(const Texts& transactions, Fields fields = {}) {
  return object_with(std::move(fields), {{"number", R"("0x10")"},
                                         {"hash", hash(0xb)},
                                         {"parentHash", hash(0xa)},
                                         {"timestamp", R"("0x64")"},
                                         {"transactions", array_of(transactions)}});
}

std::string transaction(int id, Fields fields = {}) {
  return object_with(std::move(fields), {{"hash", hash(id)}});
}

std::string receipt(int id, Fields fields = {}) {
  return object_with(std::move(fields), {{"transactionHash", hash(id)}, {"blockHash", hash(0xb)}});
}

Result<Texts> read(BlockTable table, const std::string& json, std::string_view receipts = "[]") {
  BlockParser parser(table);
  auto rows = parser.read_block(json);
  if (!rows) return fail(rows.error());
  if (const auto added = parser.add_receipts({&receipts, 1}, *rows); !added) {
    return fail(added.error());
  }
  if (rows->awaits_receipts()) return fail("awaits receipts");
  return as_json(*must(build_rows(table, {&*rows, 1})));
}

Result<Texts> joined(const Texts& transactions, const Texts& receipts) {
  return read(BlockTable::kTransactions, block(transactions), array_of(receipts));
}

std::string one_row(Fields of_transaction, Fields of_receipt) {
  return must(joined({transaction(1, std::move(of_transaction))},
                     {receipt(1, std::move(of_receipt))}))
      .at(0);
}

TEST(Blocks, AbsentFieldsAreNullAndLargeOnesAreRead) {
  const Fields odd{{"size", "null"},
                   {"difficulty", R"("0x10000000000000000")"},
                   {"gasLimit", R"("0xffffffffffffffff")"},
                   {"gasUsed", R"("0x7fffffffffffffff")"},
                   {"extraData", R"("0xAB")"},
                   {"logsBloom", fmt::format(R"("0x{:0512}")", 0)}};
  const std::string row = must(read(BlockTable::kBlocks, block({hash(1), hash(2)}, odd))).at(0);
  EXPECT_THAT(row, AllOf(HasSubstr(fmt::format(R"("id":"block_{}","number":16,)", word(0xb))),
                         testing::ContainsRegex(R"("difficulty":1\.?8446744073709)"),
                         HasSubstr(R"("total_difficulty":null,"size":null,"extra_data":"0xab",)"
                                   R"("gas_limit":null,"gas_used":9223372036854775807,)"
                                   R"("timestamp":100,"transaction_count":2,)")));
}

TEST(Transactions, DepositsCreationsAndOldReceiptsParse) {
  EXPECT_THAT(one_row({{"type", R"("0x7e")"}, {"r", R"("0x0")"}, {"v", R"("0x0")"}}, {}),
              AllOf(HasSubstr(R"("transaction_type":126)"), HasSubstr(R"("nonce":null)"),
                    HasSubstr(R"("gas_price":null)")));
  for (const char* nobody : {"null", R"("")", R"("0x")"}) {
    EXPECT_THAT(one_row({{"to", nobody}}, {}), HasSubstr(R"("to_address":null)"));
  }
  EXPECT_THAT(
      one_row({}, {{"root", hash(5)}}),
      AllOf(HasSubstr(R"("receipt_status":null)"), HasSubstr(R"("receipt_root_hash":)" + hash(5))));
  EXPECT_THAT(one_row({{"blobVersionedHashes", array_of({hash(1), hash(2)})}}, {}),
              HasSubstr(fmt::format(R"("blob_versioned_hashes":"{},{}")", word(1), word(2))));
  EXPECT_THAT(one_row({}, {{"l1BlobBaseFee", R"("0x2")"}, {"l1BlobBaseFeeScalar", R"("0x3")"}}),
              HasSubstr(R"("receipt_l1_blob_base_fee":"2","receipt_l1_blob_base_fee_scalar":3)"));
}

TEST(Transactions, TheFeeScalarIsDecimalOrHex) {
  for (const auto& [given, meant] :
       Fields{{R"("0.684")", "0.684"}, {R"("0x1e")", "30"}, {R"("10")", "10"}, {"1.5", "1.5"}}) {
    EXPECT_THAT(one_row({}, {{"l1FeeScalar", given}}),
                testing::ContainsRegex(R"("receipt_l1_fee_scalar":)" + meant + R"((\.0)?,)"));
  }
}

TEST(Transactions, ReceiptsJoinByHashWhateverTheirNumberOrderAndIndexes) {
  const auto with_gas = [](int id) {
    return receipt(id, {{"gasUsed", fmt::format(R"("{:#x}")", id)}, {"transactionIndex", "27"}});
  };
  EXPECT_THAT(
      must(joined({transaction(1), transaction(2)},
                  {with_gas(9), with_gas(2), with_gas(1), with_gas(2)})),
      ElementsAre(HasSubstr(R"("receipt_gas_used":"1")"), HasSubstr(R"("receipt_gas_used":"2")")));
}

TEST(Transactions, NoRowIsGivenWithoutItsOwnReceipt) {
  const auto cause = [](const Texts& transactions, const Texts& receipts) {
    const auto rows = joined(transactions, receipts);
    return rows ? "no error" : rows.error().message;
  };
  EXPECT_EQ(cause({transaction(1), transaction(2)}, {receipt(1)}), "awaits receipts");
  EXPECT_EQ(cause({transaction(1)}, {receipt(1, {{"blockHash", hash(0xc)}})}), "awaits receipts");
  EXPECT_THAT(cause({transaction(1)}, {receipt(1), receipt(1, {{"status", "1"}})}),
              HasSubstr("two different receipts"));
  EXPECT_THAT(cause({hash(1)}, {receipt(1)}), HasSubstr("'transactions'"));
}

TEST(Transactions, OneThatIsListedTwiceGivesOneRow) {
  EXPECT_EQ(
      must(joined({transaction(1), transaction(2), transaction(1)}, {receipt(1), receipt(2)})),
      must(joined({transaction(1), transaction(2)}, {receipt(1), receipt(2)})));
}

TEST(Transactions, MalformedValuesAreNamed) {
  for (const auto& [key, value] :
       std::multimap<std::string, std::string>{{"value", fmt::format(R"("0x1{:064}")", 0)},
                                               {"value", R"("10")"},
                                               {"value", "-1"},
                                               {"gas", "1.5"},
                                               {"to", R"("0x12")"},
                                               {"input", R"("0xzz")"},
                                               {"blobVersionedHashes", "[7]"},
                                               {"l1FeeScalar", R"("nan")"},
                                               {"l1FeeScalar", R"("0x1p3")"},
                                               {"status", "{}"}}) {
    const auto rows = joined({transaction(1, {{key, value}})}, {receipt(1, {{key, value}})});
    ASSERT_FALSE(rows) << key << value;
    EXPECT_THAT(rows.error().message, HasSubstr(key));
  }
}

// Damage never writes a hex digit, so it cannot turn one valid value into another. It may hide a
// key, which makes that field NULL.
TEST(BlockParser, DamagedJsonIsRefusedOrChangesNoValue) {
  const std::string address = fmt::format(R"("0x{:040x}")", 0xabc);
  const Fields sent{{"from", address}, {"value", R"("0xff01")"}, {"input", R"("0x1234")"}};
  const Fields used{
      {"gasUsed", R"("0x5208")"}, {"status", R"("0x1")"}, {"l1FeeScalar", R"("0x2a")"}};
  const Texts whole{block({transaction(1, sent), transaction(2)},
                          {{"miner", address}, {"difficulty", R"("0x2f")"}}),
                    array_of({receipt(2), receipt(1, used)})};
  int accepted = 0;
  const auto property = [&](unsigned seed, bool of_blocks) {
    std::mt19937 random(seed);
    const auto table = of_blocks ? BlockTable::kBlocks : BlockTable::kTransactions;
    Texts damaged = whole;
    std::string& text = damaged[of_blocks ? 0 : random() % 2];
    constexpr std::string_view kDamage = "\"\\{}[]:, -.xzp\n\x80";
    text[random() % text.size()] = kDamage[random() % kDamage.size()];
    if (random() % 10 == 0) text.resize(random() % text.size());
    const auto rows = read(table, damaged[0], damaged[1]);
    if (!rows) return;
    ++accepted;
    const Texts expected = must(read(table, whole[0], whole[1]));
    RC_ASSERT(rows->size() == expected.size());
    for (std::size_t i = 0; i < expected.size(); ++i) {
      const auto right = split(expected[i], ',');
      for (const std::string_view cell : split((*rows)[i], ',')) {
        RC_ASSERT(cell.ends_with(":null") || std::ranges::contains(right, cell));
      }
    }
  };
  test::for_all(property, 3000);
  EXPECT_GT(accepted, 50);
}

}  // namespace
}  // namespace penstock::evm
