#include <gmock/gmock.h>

#include "base/text/json.h"
#include "engine/plan/functions.h"
#include "engine/world.h"
#include "sinks/outbox/outbox_sink.h"
#include "sinks/outbox/row_codec.h"

namespace penstock::engine::scripted {
namespace {

namespace outbox = sinks::outbox;

using test::must;
using testing::ElementsAre;

// A destination of rows (k, id, _gs_op), which it applies by k.
struct Mailbox {
  std::mutex mutex;
  std::map<std::string, std::string> table;
  std::vector<std::string> received;          // "OPERATION ID", without repeated chunks.
  std::map<std::string, std::string> chunks;  // Their contents by id.
  std::vector<std::chrono::sys_seconds> times;
  std::function<Result<>(const std::string&)> before = [](const auto&) { return Result<>(); };
  std::function<Result<>()> after = [] { return Result<>(); };
  outbox::Options options{.keeps_every_chunk = true};
  std::string incarnation = "first";
};

class Postman final : public outbox::Receiver, public outbox::Sender {
 public:
  explicit Postman(Mailbox& box) : box_(box) {}

  Result<> check(std::stop_token /*stop*/) override { return {}; }
  Result<outbox::Incarnation> prepare(std::stop_token /*stop*/) override {
    return box_.incarnation;
  }
  std::unique_ptr<Sender> sender() override { return std::make_unique<Postman>(box_); }

  Result<> send(const outbox::Chunk& chunk, std::stop_token /*stop*/) override {
    const auto text = [&](const std::string& column, std::int64_t row) {
      return arrow_text(*chunk.rows->GetColumnByName(column), row);
    };
    std::string contents;
    for (std::int64_t row = 0; row < chunk.rows->num_rows(); ++row) contents += text("id", row);
    TRY(box_.before(contents));
    const std::scoped_lock lock(box_.mutex);
    const auto [known, is_new] = box_.chunks.emplace(chunk.id, contents);
    if (known->second != contents) return fail("two parcels had one id");
    if (is_new) box_.times.push_back(chunk.time);
    for (std::int64_t row = 0; is_new && row < chunk.rows->num_rows(); ++row) {
      box_.received.push_back(text("_gs_op", row) + ' ' + text("id", row));
      box_.table[text("k", row)] = text("id", row);
      if (text("_gs_op", row) == "d") box_.table.erase(text("k", row));
    }
    return box_.after();
  }

 private:
  Mailbox& box_;
};

struct Post : World {
  Mailbox box;
  std::set<std::string> block_columns;

  Post() {
    sink_types.push_back({"mail", {}, [this](const NodeContext& node, const SinkInput& input) {
                            block_columns = input.block_columns;
                            return outbox::make_sink(node, input, box.options,
                                                     std::make_unique<Postman>(box));
                          }});
  }

  Result<> send(const std::string& query, const std::string& keys = "",
                const std::string& others = "") {
    const bool reads_b = query.contains("FROM b");
    return run_file(
        fmt::format("sources: {{a: {{type: chain}}{}}}\n"
                    "transforms: {{t: {{type: sql, primary_key: k, sql: \"{}\"}}}}\n"
                    "sinks: {{mail: {{type: mail, from: t, {}}}, {}}}\n",
                    reads_b ? ", b: {type: chain}" : "", query, keys, others));
  }

  std::vector<std::string> news() { return std::exchange(box.received, {}); }
};

constexpr auto kByRow = "SELECT id AS k, id FROM a";
constexpr auto kFirstOfEach = "SELECT 'only' AS k, id FROM a WHERE id LIKE '%-0'";

TEST(Relay, TheDestinationEndsWithTheCanonicalRowOfEachKey) {
  // Keys recur, some only after many blocks, and some rows delete theirs.
  const std::string query =
      "SELECT concat(right(id, 1), unit % CASE WHEN id LIKE '%-0' THEN 11 ELSE 2 END) AS k, id,"
      " CASE WHEN unit % 5 = 3 THEN 'd' ELSE 'i' END AS _gs_op FROM a";
  test::for_all(
      [&] {
        Post post;
        post.box.options = {.chunk_rows = between(1, 6),
                            .deduplicates = between(0, 1) == 1,
                            .keeps_every_chunk = between(0, 1) == 1};
        int until_crash = 0;
        post.box.after = [&] { return until_crash-- <= 0 ? Result<>(stopped()) : Result<>(); };
        for (int round = 0; round < 7; ++round) {
          post.grow(between(0, 5), between(1, 6));
          post.chain.final_unit =
              std::max(post.chain.final_unit, std::ssize(post.chain.forks) - between(1, 9));
          until_crash = round < 6 ? between(0, 14) : INT32_MAX;
          must(post.send(query, fmt::format("parallelism: {}, batch_size: {}", between(1, 3),
                                            between(1, 10))));
        }
        std::map<std::string, std::string> expected;
        for (const auto& [at, id, operation] :
             post.chain.rows("a", 0, std::ssize(post.chain.forks) - 1)) {
          const std::string key = fmt::format("{}{}", at.index, at.unit % (at.index == 0 ? 11 : 2));
          expected[key] = id;
          if (at.unit % 5 == 3) expected.erase(key);
        }
        RC_ASSERT(post.box.table == expected);
      },
      40);
}

TEST(Relay, AReorganisationComesAsDeletesNewestFirstAndRestoresAFinalRow) {
  Post post;
  post.grow(0, 4);
  post.chain.final_unit = 1;
  must(post.send(kFirstOfEach));
  post.news();
  post.box.times.erase(post.box.times.begin(), post.box.times.end() - 1);

  post.grow(2, 0);
  must(post.send(kFirstOfEach));
  EXPECT_THAT(post.news(),
              ElementsAre("d a-3-1-0", "d a-2-1-0", "i a-1-1-0", "i a-2-2-0", "i a-3-2-0"));
  ASSERT_EQ(post.box.times.size(), 3);
  EXPECT_LT(post.box.times[0], post.box.times[1]);
  EXPECT_LT(post.box.times[1], post.box.times[2]);
}

TEST(Relay, AChunkInDoubtComesAgainUnderItsIdAndIsUndoneIfItWasOrphanedMeanwhile) {
  Post post;
  post.grow(0, 2);
  post.box.after = [] { return Result<>(stopped()); };
  must(post.send(kFirstOfEach));
  post.grow(1, 0);
  post.box.after = Mailbox().after;
  must(post.send(kFirstOfEach));
  EXPECT_THAT(post.news(),
              ElementsAre("i a-0-1-0", "i a-1-1-0", "d a-1-1-0", "i a-0-1-0", "i a-1-2-0"));
}

TEST(Relay, NewSqlGetsPastARowThatIsRefused) {
  Post post;
  post.grow(0, 1);
  post.box.options.chunk_rows = 1;
  post.box.before = [](const std::string& id) {
    return id == "a-0-1-1" ? fail("refused") : Result<>();
  };
  for (int run = 0; run < 2; ++run) EXPECT_EQ(post.send(kByRow).error().message, "refused");
  must(post.send(kByRow + std::string(" WHERE id LIKE '%-2'")));
  EXPECT_THAT(post.news(), ElementsAre("i a-0-1-0", "d a-0-1-0", "i a-0-1-2"));
}

TEST(Relay, ARowThatMayHaveArrivedBeforeItWasRefusedIsTakenBack) {
  Post post;
  post.grow(0, 1);
  post.box.options.chunk_rows = 1;
  post.box.after = [] { return Result<>(stopped()); };
  must(post.send(kByRow));
  post.box.after = Mailbox().after;
  post.box.before = [](const std::string& /*id*/) { return Result<>(fail("a repeat")); };
  EXPECT_FALSE(post.send(kByRow));
  post.box.before = Mailbox().before;
  must(post.send(kByRow + std::string(" WHERE id LIKE '%-2'")));
  EXPECT_THAT(post.news(), ElementsAre("i a-0-1-0", "d a-0-1-0", "i a-0-1-2"));
}

TEST(Relay, AFinalRowThatWasRefusedIsNeverRestored) {
  Post post;
  post.grow(0, 2);
  post.chain.final_unit = 1;
  post.box.options.chunk_rows = 1;
  post.box.before = [](const std::string& id) {
    return id == "a-1-1-0" ? fail("refused") : Result<>();
  };
  EXPECT_FALSE(post.send(kFirstOfEach));
  const std::string without_it =
      kFirstOfEach + std::string(" AND unit <> 1 AND id NOT LIKE 'a-2-3%'");
  post.grow(0, 1);
  must(post.send(without_it));
  post.grow(1, 0);
  must(post.send(without_it));
  EXPECT_EQ(post.box.table.at("only"), "a-0-1-0");
}

TEST(Relay, WritersThatAreBroughtLevelForANewKeyLoseNothing) {
  test::for_all(
      [] {
        Post post;
        post.grow(0, 12);
        int until_crash = between(1, 12);
        post.box.after = [&] { return until_crash-- <= 0 ? Result<>(stopped()) : Result<>(); };
        must(post.send(kByRow, "parallelism: 4, batch_size: 2"));
        until_crash = INT32_MAX;
        must(post.send(kByRow, "parallelism: 4, batch_size: 2, primary_key: 'id,k'"));
        RC_ASSERT(post.box.table.size() == 36U);
      },
      15);
}

TEST(Relay, ADestinationThatWasReplacedIsFilledAgain) {
  Post post;
  post.grow(0, 4);
  post.chain.final_unit = 1;
  must(post.send(kByRow));
  // A copy that lacks a row, and has some that are about to be orphaned.
  post.box.incarnation = "another";
  post.box.table.erase(post.box.table.begin());
  post.grow(1, 0);
  must(post.send(kByRow));
  EXPECT_THAT(std::ranges::to<std::vector>(std::views::keys(post.box.table)),
              testing::ElementsAreArray(post.canonical_ids({"a"})));
}

TEST(Relay, AStuckSinkDoesNotHoldUpAnotherAndCatchesUp) {
  Post post;
  post.grow(0, 3000);  // More deliveries than a queue takes.
  post.chain.units_per_step = 1;
  post.chain.final_unit = 2900;
  Store& other = post.stores["other"];
  post.box.before = [&](const std::string& /*contents*/) -> Result<> {
    for (int waits = 0; waits < 6000; ++waits) {
      std::this_thread::sleep_for(std::chrono::milliseconds(10));
      const std::scoped_lock lock(other.mutex);
      if (other.rows.size() == 9000) return {};
    }
    return fail("the other sink was held up");
  };
  must(post.send(kByRow, "batch_size: 500", "other: {type: store, from: a}"));
  EXPECT_EQ(other.sorted_ids(), post.canonical_ids({"a"}));
  EXPECT_EQ(post.box.table.size(), 9000);
  EXPECT_EQ(post.box.received.size(), 9000);
}

TEST(Relay, KnowsWhichColumnsCannotRecurInAnotherBlock) {
  Post post;
  post.grow(0, 1);
  must(post.send(
      "SELECT id, lower(id || '-in') AS k, left(id, 1) AS part, id AS mixed FROM a"
      " UNION ALL SELECT id, concat('out', id) AS k, id AS part, 'same' AS mixed FROM b"));
  EXPECT_THAT(post.block_columns, ElementsAre("id", "k"));
}

std::shared_ptr<arrow::RecordBatch> result_of(const std::string& text) {
  Diagnostics diagnostics;
  const auto query = sql::parse_query(text, diagnostics).and_then([&](const auto& parsed) {
    return sql::bind_query(parsed, {}, make_functions({}, {}), diagnostics,
                           {.allow_missing_from = true});
  });
  if (!query) throw std::runtime_error(diagnostics.render("query", text));
  sql::EvalContext context;
  return must(query->run({}, context)).rows;
}

TEST(RowCodec, KeepsEveryValueOfEveryType) {
  const auto rows = result_of(
      "SELECT n, n % 2 = 0 AS even, CASE WHEN n % 3 > 0 THEN repeat('é', n) END AS text,"
      " to_u256(n) AS wide, CAST(n AS DECIMAL(100, 2)) AS huge, CAST(n AS DECIMAL(10, 2)) AS small,"
      " n / 3.0 AS real, to_timestamp(n) AS time, NULL AS nothing,"
      " CASE WHEN n % 4 > 0 THEN array_enumerate([to_i256(-n), NULL]) END AS nested,"
      " CASE WHEN n % 5 > 0 THEN array_enumerate([[n], []])[n % 3] END AS one"
      " FROM (SELECT unnest(_gs_generate_series(0, 39)) AS n)");
  const auto schema = must(outbox::decode_schema(must(outbox::encode_schema(*rows->schema()))));
  ASSERT_TRUE(schema->Equals(*rows->schema())) << schema->ToString();
  test::for_all([&] {
    const auto slice = rows->Slice(between(0, 39), between(1, 40));
    std::vector<std::string> encoded;
    encoded.reserve(slice->num_rows());
    for (std::int64_t row = 0; row < slice->num_rows(); ++row) {
      encoded.push_back(outbox::encode_row(*slice, row));
    }
    const auto decoded = must(outbox::decode_rows(schema, encoded));
    must(decoded->ValidateFull());
    RC_ASSERT(decoded->Equals(*slice));

    encoded.back().resize(between(0, static_cast<int>(encoded.back().size()) - 1));
    RC_ASSERT(!outbox::decode_rows(schema, encoded));
  });
}

}  // namespace
}  // namespace penstock::engine::scripted
