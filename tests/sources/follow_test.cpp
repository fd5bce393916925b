#include <random>
#include <ranges>

#include <arrow/array.h>
#include <gmock/gmock.h>

#include "sources/fake_node.h"
#include "support/check.h"

namespace penstock::test {
namespace {

using engine::Cursor;
using testing::AllOf;
using testing::HasSubstr;
using testing::Not;

// Plays the engine and a sink: commits at each Progress, undoes at each Rewind, reopens after
// passing faults, and checks the contract of every message.
class Consumer {
 public:
  Consumer(std::shared_ptr<FakeNode> node, const std::string& keys, Surroundings surroundings = {})
      : node_(std::move(node)),
        yaml_("dataset_name: ethereum.raw_logs\npoll_interval: 1ms\n" + keys),
        surroundings_(std::move(surroundings)) {
    restart_process();
  }

  engine::Source& source() { return *source_; }
  void close_reader() {
    reader_.reset();
    staged_.clear();
  }
  // Forgets all that the source has learnt.
  void restart_process() {
    close_reader();
    Made made = make_dataset(yaml_, node_, surroundings_);
    EXPECT_EQ(made.mistakes, "");
    source_ = std::move(made.source);
  }
  // As if only the rows through `earlier` had been committed.
  void go_back_to(Cursor earlier) {
    close_reader();
    undo_to(std::move(earlier));
  }

  // Handles one message or passing fault. False at the end.
  Result<bool> step() {
    auto more = try_step();
    if (more || more.error().retry != Retry::kBackoff) return more;
    close_reader();
    passing_faults.push_back(more.error().describe());
    return true;
  }

  Result<> read_through(std::int64_t last) {
    request = {.filter = {.last_unit = last}, .ends = true};
    while (TRY(step())) {
    }
    close_reader();
    return {};
  }

  std::vector<std::string> rows() const { return {std::from_range, std::views::values(table_)}; }

  engine::ReadRequest request;
  std::optional<Cursor> cursor;
  std::vector<Cursor> resume_points;
  std::vector<Cursor> rewinds;
  std::vector<std::string> passing_faults;
  std::int64_t largest_batch = 0;
  bool caught_up = false;

 private:
  Result<bool> try_step() {
    if (!cursor) {
      cursor = TRY(source_->locate(request.filter, {})).start;
      request.filter.first_unit = cursor->through.unit + 1;  // As the engine does.
    }
    request.after = *cursor;
    if (!reader_) reader_ = source_->read(request);
    const auto message = TRY(reader_->next({}));
    if (message) std::visit([this](const auto& kind) { handle(kind); }, *message);
    return message.has_value();
  }

  void handle(const engine::Rows& rows) {
    const Batch& batch = rows.batch;
    const arrow::StringArray ids(batch.rows->GetColumnByName("id")->data());
    const arrow::Int64Array times(batch.rows->GetColumnByName("block_timestamp")->data());
    largest_batch = std::max(largest_batch, batch.size());
    for (std::int64_t i = 0; i < batch.size(); ++i) {
      const Position position = batch.positions[i];
      EXPECT_GT(position, staged_.empty() ? cursor->through : staged_.rbegin()->first);
      staged_[position] = fmt::format("{}@{}", ids.GetView(i), times.Value(i));
    }
    staged_points_ = *rows.resume_points;
  }

  void handle(const engine::Progress& progress) {
    EXPECT_GE(progress.cursor.through, staged_.empty() ? cursor->through : staged_.rbegin()->first);
    EXPECT_GE(progress.cursor.final_through, cursor->final_through);
    EXPECT_LE(progress.cursor.final_through, progress.cursor.through);
    if (!staged_.empty()) resume_points.append_range(staged_points_);
    table_.merge(staged_);
    cursor = progress.cursor;
    caught_up = progress.caught_up;
    resume_points.push_back(*cursor);
  }

  void handle(const engine::Rewind& rewind) {
    EXPECT_LT(rewind.cursor.through, cursor->through);
    EXPECT_GE(rewind.cursor.through, cursor->final_through);
    rewinds.push_back(rewind.cursor);
    undo_to(rewind.cursor);
  }

  void undo_to(Cursor earlier) {
    table_.erase(table_.upper_bound(earlier.through), table_.end());
    std::erase_if(resume_points, [&](const Cursor& one) { return one.through > earlier.through; });
    cursor = std::move(earlier);
  }

  std::shared_ptr<FakeNode> node_;
  std::string yaml_;
  Surroundings surroundings_;
  std::unique_ptr<engine::Source> source_;
  std::unique_ptr<engine::Reader> reader_;
  std::map<Position, std::string> table_;
  std::map<Position, std::string> staged_;
  std::vector<Cursor> staged_points_;
};

// Mines, forks and misbehaves at random for some requests, and then turns calm.
class Storm {
 public:
  Storm(FakeNode& node, unsigned seed) : node_(node), random_(seed) {
    node.has_finalized_tag = below(3) > 0;
    node.keeps_orphans = below(2) > 0;
    node.sends_timestamps = below(2) > 0;
    node.finality_lag = below(2) > 0 ? 24 : 3;
    node.max_range = 1 + below(60);
    node.max_batch = below(2) > 0 ? 1 + below(8) : 1000;
    mine(below(90));
    node.on_request = [this](const http::Request&) { return on_request(); };
    node.on_call = [this](const FakeCall& call) { return on_call(call); };
  }

  bool is_over() const { return requests_left_ == 0; }

 private:
  int below(std::int64_t limit) { return static_cast<int>(random_() % limit); }

  void mine(int blocks) {
    for (; blocks > 0; --blocks) node_.mine(1, below(3));
  }

  void maybe_fork(int one_in) {
    const std::int64_t open = node_.head - node_.final_block();
    if (open == 0 || below(one_in) > 0) return;
    const int depth = 1 + below(open);
    node_.drop_blocks(depth);
    mine(depth - 1 + below(3));
  }

  std::optional<http::Outcome> on_request() {
    if (is_over()) return std::nullopt;
    if (--requests_left_ == 0) {
      node_.lag = 0;
      mine(30);
      return std::nullopt;
    }
    if (below(4) == 0) mine(below(20) == 0 ? 45 : 1);
    maybe_fork(12);
    node_.lag = below(8) == 0 ? below(6) : 0;
    switch (below(70)) {
      case 0:
        return http::Response{.status = 502, .body = "<html>"};
      case 1:
        return http::Response{.status = 429};
      case 2:
        return http::Response{.body = R"([{"id":1,"result":[)"};
      case 3:
        return std::unexpected(http::Failure{http::Failure::Kind::kTimeout});
      case 4:
        return std::unexpected(http::Failure{http::Failure::Kind::kConnection});
      default:
        return std::nullopt;
    }
  }

  std::optional<std::string> on_call(const FakeCall& /*call*/) {
    if (is_over()) return std::nullopt;
    maybe_fork(80);  // So that one batch can straddle two forks.
    if (below(150) == 0) return R"("result":null)";
    if (below(150) == 0) return FakeNode::error("something new");
    return std::nullopt;
  }

  FakeNode& node_;
  std::mt19937 random_;
  int requests_left_ = 150;
};

TEST(Follower, EndsWithExactlyTheCanonicalRowsWhateverHappens) {
  std::size_t rewinds = 0;
  const auto property = [&] {
    const auto seed = *rc::gen::noShrink(rc::gen::resize(100, rc::gen::arbitrary<unsigned>()));
    std::mt19937 random(seed);
    const auto node = std::make_shared<FakeNode>();
    const Storm storm(*node, seed + 1);
    const std::int64_t confirmations = random() % 3 == 0 ? 2 : 0;
    const std::int64_t first = random() % 3 == 0 ? node->head - (node->head / 8) : 0;
    Consumer consumer(node, fmt::format("finality_depth: {}\nconfirmations: {}\nstart_at: {}",
                                        node->finality_lag, confirmations, first));
    const auto is_done = [&] {
      const std::scoped_lock lock(node->mutex);
      return storm.is_over() && consumer.cursor &&
             consumer.cursor->anchor == node->block(node->head - confirmations).hash;
    };
    while (!is_done()) {
      RC_ASSERT(must(consumer.step()));
      const auto& points = consumer.resume_points;
      if (random() % 25 == 0) consumer.restart_process();
      if (random() % 25 == 0 && !points.empty()) {
        consumer.go_back_to(points[points.size() - 1 - (random() % std::min(points.size(), 9UZ))]);
      }
    }
    consumer.close_reader();
    RC_ASSERT(consumer.rows() == node->rows(first, node->head - confirmations));
    rewinds += consumer.rewinds.size();
  };
  for_all(property, 60);
  EXPECT_GT(rewinds, 50);
}

class Following : public testing::Test {
 protected:
  std::shared_ptr<FakeNode> node = std::make_shared<FakeNode>();
};

TEST_F(Following, SparseHistoryTakesFewRequestsAndOnlyTheHeadersItNeeds) {
  node->sends_timestamps = false;
  for (int i = 0; i < 5; ++i) {
    node->mine(1, 2);
    node->mine(2'000'000, 0);
  }
  Consumer consumer(node, "");
  must(consumer.read_through(node->head));
  EXPECT_EQ(consumer.rows(), node->rows(0, node->head));
  EXPECT_TRUE(consumer.caught_up);
  EXPECT_LT(node->requests, 60);
  EXPECT_LT(node->calls["eth_getBlockByNumber"], 100);
}

TEST_F(Following, ASuddenlyDenseRangeArrivesInBoundedBatches) {
  node->mine(5000, 0);
  node->mine(200, 100);
  node->mine(100, 0);
  Consumer consumer(node, "");
  must(consumer.read_through(node->head));
  EXPECT_EQ(consumer.rows(), node->rows(0, node->head));
  EXPECT_LT(consumer.largest_batch, 17'000);
}

TEST_F(Following, AFixedRangeLimitIsSeldomHitAgain) {
  node->max_range = 1000;
  node->mine(300'000, 0);
  Consumer consumer(node, "");
  must(consumer.read_through(node->final_block()));
  EXPECT_LT(node->calls["eth_getLogs"], 450);
}

TEST_F(Following, RateLimitsKeepTheRangeAndStillLetItFinish) {
  node->sends_timestamps = false;
  node->mine(300, 1);
  int allowance = 0;
  node->on_request = [&](const http::Request&) {
    allowance = 10;
    return std::nullopt;
  };
  node->on_call = [&](const FakeCall&) -> std::optional<std::string> {
    if (--allowance < 0) return FakeNode::error("request rate exceeded");
    return std::nullopt;
  };
  Consumer consumer(node, "");
  must(consumer.read_through(node->final_block()));
  EXPECT_EQ(consumer.rows(), node->rows(0, node->final_block()));
  EXPECT_FALSE(consumer.passing_faults.empty());
  EXPECT_LT(node->calls["eth_getLogs"], 40);
}

TEST_F(Following, AForkWhileStoppedRewindsAsLittleAsCanBeProved) {
  for (const bool keeps_orphans : {true, false}) {
    node = std::make_shared<FakeNode>();
    node->keeps_orphans = keeps_orphans;
    node->mine(50, 1);
    Consumer consumer(node, "");
    must(consumer.read_through(50));
    node->drop_blocks(3);
    node->mine(200, 2);  // The fork is final by now.
    EXPECT_EQ(must(consumer.source().surviving(*consumer.cursor, {})).through.unit, 47);

    consumer.restart_process();
    must(consumer.read_through(node->head));
    EXPECT_EQ(consumer.rewinds.at(0).anchor, node->block(keeps_orphans ? 47 : 26).hash);
    EXPECT_EQ(consumer.rows(), node->rows(0, node->head));
  }
}

TEST_F(Following, AReaderAtItsBoundReportsForksUntilTheBoundIsFinal) {
  node->mine(50, 1);
  Consumer consumer(node, "end_block: 45");
  while (!consumer.caught_up) must(consumer.step());
  {
    const std::scoped_lock lock(node->mutex);
    node->drop_blocks(8);
    node->mine(40, 2);
  }
  while (consumer.cursor->final_through.unit < 45) must(consumer.step());
  consumer.close_reader();
  EXPECT_EQ(consumer.rows(), node->rows(0, 45));
}

TEST_F(Following, HeadersThatStraddleTwoForksAreNotTrusted) {
  node->mine(10, 1);
  bool forked = false;
  node->on_call = [&](const FakeCall& call) -> std::optional<std::string> {
    if (call.text.contains(R"(["0x7")") && !std::exchange(forked, true)) {
      node->drop_blocks(6);
      node->mine(6, 2);
    }
    return std::nullopt;
  };
  Consumer consumer(node, "");
  must(consumer.read_through(9));
  EXPECT_TRUE(forked);
  EXPECT_EQ(consumer.rows(), node->rows(0, 9));
}

TEST_F(Following, LogsOfAnotherForkThanTheHeaderAreNotTrusted) {
  node->mine(3, 1);
  bool misled = false;
  node->on_call = [&](const FakeCall& call) -> std::optional<std::string> {
    const bool asks = call.method == "eth_getLogs" && call.text.contains(node->block(2).hash);
    if (!asks || std::exchange(misled, true)) return std::nullopt;
    return fmt::format(
        R"("result":[{{"address":"0x{0:040x}","topics":[],"data":"0x","blockNumber":"0x2",)"
        R"("blockHash":"0x{0:064x}","transactionHash":"0x{0:064x}","transactionIndex":"0x0",)"
        R"("logIndex":"0x0","blockTimestamp":"0x1"}}])",
        0xbad);
  };
  Consumer consumer(node, "");
  must(consumer.read_through(3));
  EXPECT_TRUE(misled);
  EXPECT_EQ(consumer.rows(), node->rows(0, 3));
}

TEST_F(Following, ASecondForkDuringTheSearchForTheFirstIsFollowed) {
  node->keeps_orphans = false;
  node->mine(50, 1);
  Consumer consumer(node, "");
  must(consumer.read_through(50));
  node->drop_blocks(3);
  node->mine(4, 2);
  bool forked_again = false;
  node->on_call = [&](const FakeCall& call) -> std::optional<std::string> {
    if (call.text.contains(R"(["0x30")") && !std::exchange(forked_again, true)) {
      node->drop_blocks(9);
      node->mine(10, 3);
    }
    return std::nullopt;
  };
  must(consumer.read_through(52));
  EXPECT_TRUE(forked_again);
  EXPECT_EQ(consumer.rows(), node->rows(0, 52));
}

TEST_F(Following, AHeadThatGoesBackIsNoFork) {
  node->mine(50, 1);
  Consumer consumer(node, "");
  must(consumer.read_through(50));
  node->lag = 40;
  consumer.request = {};
  must(consumer.step());
  EXPECT_THAT(consumer.passing_faults.at(0), HasSubstr("reports its head as 10"));
  EXPECT_TRUE(consumer.rewinds.empty());
}

TEST_F(Following, AForkBelowFinalityStops) {
  node->mine(50, 1);
  Consumer consumer(node, "");
  must(consumer.read_through(50));
  node->drop_blocks(30);
  node->mine(40, 1);
  EXPECT_THAT(consumer.read_through(60).error().describe(),
              AllOf(HasSubstr("block 26 was final"), HasSubstr("--clear-state")));
}

TEST_F(Following, ARestartedDevelopmentChainStops) {
  node->chain_id = 31337;
  node->keeps_orphans = false;
  node->mine(10, 1);
  Consumer consumer(node, "");
  must(consumer.read_through(10));
  node->drop_blocks(11);
  node->mine(3, 1);
  consumer.restart_process();
  EXPECT_THAT(consumer.read_through(20).error().describe(),
              AllOf(HasSubstr("at block 2"), HasSubstr("block 10"), HasSubstr("--clear-state")));
}

TEST_F(Following, LatestStartsAfterTheNewestConfirmedBlock) {
  node->mine(50, 1);
  Consumer consumer(node, "start_at: latest\nconfirmations: 5");
  const auto extent = must(consumer.source().locate({}, {}));
  EXPECT_EQ(extent.last_unit, 45);
  EXPECT_EQ(extent.start, (Cursor{Position::end_of(45), Position::end_of(26), node->block(45).hash,
                                  extent.start.identity}));
  EXPECT_TRUE(extent.starts_now);
}

TEST_F(Following, PermanentFaultsNameTheirRemedyButNeverTheKey) {
  node->mine(50, 1);
  const std::map<std::string, std::string> remedies{{"response too large", "logs of block 0"},
                                                    {"pruned history", "archive node"},
                                                    {"method not found", "offers this method"},
                                                    {"invalid api key", "check the API key"}};
  for (const auto& [message, remedy] : remedies) {
    const std::string error = FakeNode::error(message + " for S3CRETKEY");
    node->on_call = [&](const FakeCall& call) -> std::optional<std::string> {
      if (call.method != "eth_getLogs") return std::nullopt;
      return error;
    };
    EXPECT_THAT(Consumer(node, "").read_through(50).error().describe(),
                AllOf(HasSubstr(remedy), HasSubstr("https://node.test"), Not(HasSubstr("S3CRET"))));
  }
  node->on_request = [](const http::Request&) { return http::Response{.status = 403}; };
  EXPECT_THAT(Consumer(node, "").read_through(50).error().hint, HasSubstr("API key"));
}

TEST_F(Following, MovesToTheNextEndpointAndChecksItsChainId) {
  node->mine(50, 1);
  std::int64_t spare_chain_id = 1;
  node->on_request = [&](const http::Request& request) -> std::optional<http::Outcome> {
    const bool is_spare = request.url.origin() == "https://spare.test";
    node->chain_id = is_spare ? spare_chain_id : 1;
    if (is_spare || !request.body.contains("eth_getLogs")) return std::nullopt;
    return http::Response{.status = 503};
  };
  const Surroundings both{.endpoints = "https://main.test, https://spare.test"};
  Consumer consumer(node, "", both);
  must(consumer.read_through(50));
  EXPECT_EQ(consumer.rows(), node->rows(0, 50));

  spare_chain_id = 137;
  EXPECT_THAT(Consumer(node, "", both).read_through(50).error().message,
              HasSubstr("https://spare.test serves chain id 137, but 'ethereum' is chain id 1"));
  EXPECT_TRUE(make_dataset("dataset_name: my_chain.logs", node, {"https://spare.test"})
                  .source->locate({}, {}));
}

}  // namespace
}  // namespace penstock::test
