#include <algorithm>
#include <map>
#include <random>
#include <ranges>

#include <arrow/record_batch.h>
#include <fmt/ranges.h>
#include <gmock/gmock.h>

#include "base/text/json.h"
#include "base/text/text.h"
#include "evm/datasets/log_table.h"
#include "evm/logs/fetched_logs.h"
#include "evm/logs/range_sizer.h"
#include "evm/rpc/reply_parser.h"
#include "support/check.h"
#include "support/word.h"

namespace penstock::evm {
namespace {

using test::must;
using testing::HasSubstr;
using Fields = std::map<std::string, std::string>;

constexpr std::string_view kTransfer =
    "0xddf252ad1be2c89b69c2b068fc378daa952ba7f163c4a11628f55a4df523b3ef";

using test::word;
std::string in_quotes(std::string_view text) { return fmt::format("\"{}\"", text); }

Fields log_fields(int block, int index) {
  return {{"address", in_quotes(fmt::format("0x{:040x}", 0xabc))},
          {"topics", "[]"},
          {"data", R"("0x")"},
          {"blockNumber", fmt::format(R"("{:#x}")", block)},
          {"blockHash", in_quotes(word(block))},
          {"transactionHash", in_quotes(word(7))},
          {"transactionIndex", R"("0x2")"},
          {"logIndex", fmt::format(R"("{:#x}")", index)}};
}

// The fields in a random order, with random spacing.
std::string object_of(const Fields& fields, std::mt19937& random) {
  std::vector<std::string> members;
  for (const auto& [name, value] : fields) {
    members.push_back(fmt::format("\"{0}\"{1}:{1}{2}{1}", name, random() % 2 ? "" : " \n", value));
  }
  std::ranges::shuffle(members, random);
  return fmt::format("{{{}}}", fmt::join(members, ","));
}

std::string reply_of(const std::vector<Fields>& logs, unsigned seed = 1) {
  std::mt19937 random(seed);
  std::vector<std::string> objects;
  objects.reserve(logs.size());
  for (const auto& log : logs) objects.push_back(object_of(log, random));
  return object_of({{"id", "1"}, {"result", fmt::format("[{}]", fmt::join(objects, ","))}}, random);
}

// The rows of a reply, each as a JSON object.
Result<std::vector<std::string>> rows_of(const LogTable& table, std::string body) {
  auto envelopes = ReplyParser().parse(body);
  if (!envelopes) return fail(envelopes.error());
  auto logs = std::get<LogList>(envelopes->front().answer).logs;
  put_in_order(logs);
  std::erase_if(logs, std::not_fn(table.has_row));
  const auto batch =
      arrow::RecordBatch::Make(table.schema, std::ssize(logs), TRY(table.build_columns(logs)));
  TRY(batch->ValidateFull());
  std::vector<std::string> rows(logs.size());
  for (std::size_t i = 0; i < rows.size(); ++i) {
    append_json_row(rows[i], *batch, static_cast<std::int64_t>(i));
  }
  return rows;
}

TEST(LogParser, AnySpellingOfTheSameLogsGivesTheSameRows) {
  test::for_all([](unsigned seed) {
    std::mt19937 random(seed);
    const auto hex = [&](std::size_t bytes) {
      std::string text = "0x";
      while (text.size() < 2 + (2 * bytes)) text += "0123456789abcdefABCDEF"[random() % 22];
      return text;
    };
    std::vector<Fields> logs;
    std::vector<std::string> expected;
    for (int i = 0, count = static_cast<int>(random() % 12); i < count; ++i) {
      const int block = 9 + (i / 4);
      const std::string address = hex(20);
      const std::string data = hex(random() % 70);
      std::vector<std::string> topics(random() % 5);
      for (auto& topic : topics) topic = hex(32);
      const bool removed = random() % 6 == 0;
      Fields log = log_fields(block, i * 5);
      log["address"] = in_quotes(address);
      log["data"] = in_quotes(data);
      log["topics"] = fmt::format("{}", topics);
      log["removed"] = removed ? "true" : "false";
      log["blockTimestamp"] = random() % 2 ? R"("0x64")" : "100";
      log["extra"] = R"({"data":["}",1],"logIndex":null})";
      logs.insert(logs.end(), 1 + (random() % 2), log);
      if (removed) continue;
      expected.push_back(ascii_lower(fmt::format(
          R"({{"id":"log_{0}_{1}","block_number":{2},"block_hash":"{0}","transaction_hash":"{3}",)"
          R"("transaction_index":2,"log_index":{1},"address":"{4}","data":"{5}","topics":"{6}",)"
          R"("block_timestamp":100,"_gs_op":"i"}})",
          word(block), i * 5, block, word(7), address, data, fmt::join(topics, ","))));
    }
    std::ranges::shuffle(logs, random);
    RC_ASSERT(must(rows_of(raw_logs_table(), reply_of(logs, seed))) == expected);
  });
}

TEST(LogParser, EveryByteThatIsNotHexIsRefusedAtEveryPlace) {
  for (const std::size_t digits : {2, 16, 38}) {
    for (std::size_t at = 0; at < digits; ++at) {
      for (const char byte : std::string_view("/:@G`g \x10\x7f")) {
        std::string data(digits, '0');
        data[at] = byte;
        Fields log = log_fields(1, 0);
        log["data"] = in_quotes("0x" + data);
        EXPECT_FALSE(rows_of(raw_logs_table(), reply_of({log}))) << data;
      }
    }
  }
}

TEST(LogParser, AWordThatNearlyRepeatsIsReadAnew) {
  for (std::size_t place = 2; place < kWordChars; ++place) {
    for (const char digit : {'B', 'g'}) {
      std::string other = word(1);
      other[place] = digit;
      for (const std::string field : {"blockHash", "topics"}) {
        std::vector logs{log_fields(1, 0), log_fields(2, 0)};
        const auto as_field = [&](const std::string& text) {
          return field == "topics" ? "[" + in_quotes(text) + "]" : in_quotes(text);
        };
        logs[0][field] = as_field(word(1));
        logs[1][field] = as_field(other);
        const auto rows = rows_of(raw_logs_table(), reply_of(logs));
        ASSERT_EQ(rows.has_value(), digit != 'g');
        EXPECT_THAT(rows ? rows->back() : rows.error().message,
                    HasSubstr(rows ? ascii_lower(other) : field));
      }
    }
  }
}

TEST(LogParser, AMissingOrInvalidFieldIsNamed) {
  for (const auto& name : std::views::keys(log_fields(1, 0))) {
    Fields log = log_fields(1, 0);
    for (const char* value : {"null", R"("")", R"("0xg")", "-1", "{}"}) {
      if (std::string_view(value) == "null" && (name == "topics" || name == "data")) continue;
      log[name] = value;
      EXPECT_FALSE(rows_of(raw_logs_table(), reply_of({log}))) << name << value;
    }
    log.erase(name);
    EXPECT_THAT(rows_of(raw_logs_table(), reply_of({log})).error().message, HasSubstr(name));
  }
}

TEST(LogParser, AReplyThatIsCutShortIsRefused) {
  const std::string whole = reply_of({log_fields(1, 0), log_fields(1, 1)});
  for (std::size_t size = 0; size < whole.size(); ++size) {
    EXPECT_FALSE(rows_of(raw_logs_table(), whole.substr(0, size))) << size;
  }
}

TEST(LogParser, NullListsAndXdcAddressesGiveTheUsualRow) {
  Fields odd = log_fields(5, 3);
  odd["topics"] = odd["data"] = "null";
  odd["address"] = in_quotes(fmt::format("xdc{:040X}", 0xabc));
  EXPECT_EQ(must(rows_of(raw_logs_table(), reply_of({odd}))),
            must(rows_of(raw_logs_table(), reply_of({log_fields(5, 3)}))));
  for (const char* address : {"xdc", "xdc12", "xdcz000000000000000000000000000000000000abc"}) {
    odd["address"] = in_quotes(address);
    EXPECT_THAT(rows_of(raw_logs_table(), reply_of({odd})).error().message, HasSubstr("address"));
  }
}

TEST(LogParser, RepeatsAreDroppedEvenWhereIndexesRepeatToo) {
  Fields other = log_fields(5, 3);
  other["data"] = R"("0x01")";
  const Fields one = log_fields(5, 3);
  EXPECT_EQ(must(rows_of(raw_logs_table(), reply_of({one, other, one, other, log_fields(5, 4)}))),
            must(rows_of(raw_logs_table(), reply_of({one, other, log_fields(5, 4)}))));
}

TEST(Envelopes, AListThatTheNodeSaysIsCutIsTooWide) {
  const auto answer_with = [](std::string_view status) {
    std::string body = fmt::format(R"({{"id":1,"result":[],"_streamStatus":"{}"}})", status);
    return ReplyParser().parse(body)->front().answer;
  };
  EXPECT_TRUE(std::holds_alternative<LogList>(answer_with("complete")));
  EXPECT_EQ(std::get<Fault>(answer_with("truncated")).kind, Fault::Kind::kTooWide);
  EXPECT_EQ(std::get<Fault>(answer_with("timeout")).kind, Fault::Kind::kTooWide);
}

TEST(Envelopes, ABareErrorInABatchSpoilsNoOtherAnswer) {
  std::string body = R"([{"id":1,"result":"0x7"},)"
                     R"({"code":-32005,"message":"Too Many Requests","data":{"see":"the plan"}}])";
  const auto envelopes = ReplyParser().parse(body).value();
  EXPECT_EQ(std::get<std::int64_t>(envelopes.at(0).answer), 7);
  EXPECT_FALSE(envelopes.at(1).id);
  EXPECT_EQ(std::get<Fault>(envelopes.at(1).answer).kind, Fault::Kind::kRateLimited);
}

TEST(Erc20Transfers, TakesThreeTopicsAndAWordOfData) {
  const auto transfers = [](std::vector<std::string> topics, const std::string& data) {
    Fields log = log_fields(1, 0);
    topics.insert(topics.begin(), std::string(kTransfer));
    log["topics"] = fmt::format("{}", topics);
    log["data"] = in_quotes(data);
    return must(rows_of(erc20_transfers_table(), reply_of({log})));
  };
  EXPECT_TRUE(transfers({word(1), word(2), word(3)}, word(4)).empty());
  EXPECT_TRUE(transfers({}, word(1)).empty());
  EXPECT_TRUE(transfers({word(1), word(2)}, "0x01").empty());

  const std::string all_ones = "0x" + std::string(64, 'f');
  EXPECT_TRUE(transfers({all_ones, word(2)}, word(1)).empty());
  EXPECT_TRUE(transfers({word(2), all_ones}, word(1)).empty());
  EXPECT_THAT(
      transfers({fmt::format("0x{:0>64}", std::string(40, 'f')), word(2)}, all_ones + "1234"),
      testing::ElementsAre(HasSubstr(fmt::format(
          R"("sender":"0x{:f<40}","recipient":"0x{:040x}","amount":"{}{}")", "", 2,
          "115792089237316195423570985008687907853", "269984665640564039457584007913129639935"))));
}

TEST(Faults, AreClassifiedByTheirWordsNotTheirCode) {
  using enum Fault::Kind;
  const std::vector<std::tuple<std::string, Fault::Kind, std::optional<std::int64_t>>> cases{
      {"Query returned more than 10000 results, try [0x10, 0x1f]", kTooWide, 16},
      {"exceeds max results 20000, use range 100-149", kTooWide, 50},
      {"eth_getLogs is limited to a 2,000 range", kTooWide, 2000},
      {"Block range is too large", kTooWide, {}},
      {"project request rate exceeded", kRateLimited, {}},
      {"over its compute units per second capacity", kRateLimited, {}},
      {"batch limit 50 exceeded", kBatchTooLarge, {}},
      {"range extends beyond current head block", kBehind, {}},
      {"block 0x12 not found", kBehind, {}},
      {"history is pruned", kPruned, {}},
      {"old data not available due to pruning: the range begins at block 900", kPruned, {}},
      {"requested epoch was a null round (101)", kBehind, {}},
      {"Invalid API key", kDenied, {}},
      {"the method eth_getLogs does not exist", kDisabled, {}},
      {"context deadline exceeded", kUnknown, {}},
      {"something new", kUnknown, {}},
  };
  for (const auto& [text, kind, blocks] : cases) {
    const Fault fault = classify_error(-32005, text);
    EXPECT_EQ(fault.kind, kind) << text;
    EXPECT_EQ(fault.suggested_blocks, blocks) << text;
  }
  EXPECT_EQ(classify_error(-1, "rate limit hit, retry in 1m30s").retry_after,
            std::chrono::seconds(90));

  std::string body = R"({"id":1,"error":{"data":{"why":"range limit 9"},"message":"bad params"}})";
  EXPECT_EQ(std::get<Fault>(ReplyParser().parse(body)->front().answer).suggested_blocks, 9);
}

TEST(RangeSizer, SettlesOnTheTargetAndRecoversFromAnOutage) {
  RangeSizer sizer;
  for (int i = 0; i < 30; ++i) sizer.failed(sizer.blocks(), sizer.blocks());
  EXPECT_EQ(sizer.blocks(), 1);
  for (int i = 0; i < 150; ++i) sizer.accepted(sizer.blocks(), 10 * sizer.blocks(), 1);
  EXPECT_EQ(sizer.blocks(), RangeSizer::kTargetLogs / 10);
}

}  // namespace
}  // namespace penstock::evm
