#include <chrono>

#include "sources/dataset/dataset_source.h"
#include "sources/following.h"

namespace penstock::test {
namespace {

using namespace std::chrono_literals;
using testing::AllOf;
using testing::Contains;
using testing::HasSubstr;
using testing::IsEmpty;

using OnRequest = decltype(FakeNode::on_request);

OnRequest answering_logs_with(const http::Outcome& outcome) {
  return [=](const http::Request& request) {
    return request.body.contains("eth_getLogs") ? std::optional(outcome) : std::nullopt;
  };
}

http::Response error_for_all(std::string_view message) {
  return {.body = fmt::format(R"({{"id":null,{}}})", FakeNode::error(message))};
}

class TwoNodes final : public http::Transport {
 public:
  std::unique_ptr<http::Pending> send(http::Request request) override {
    FakeNode& node = request.url.origin() == "https://main.test" ? main : spare;
    return node.send(std::move(request));
  }

  FakeNode main;
  FakeNode spare;
};

class Failover : public testing::Test {
 protected:
  Failover() { mine({&main, &spare}, 50); }

  Consumer consumer_with(const std::string& keys = "") {
    return {nullptr,
            keys,
            {.endpoints = "https://main.test, https://spare.test",
             .type = std::make_shared<connector::SourceType>(sources::dataset_source_over(nodes))}};
  }
  static void mine(std::initializer_list<FakeNode*> miners, int blocks) {
    for (FakeNode* node : miners) {
      const std::scoped_lock lock(node->mutex);
      node->mine(blocks, 1);
    }
  }
  static void follow_to(Consumer& consumer, std::int64_t block) {
    while (!consumer.cursor || consumer.cursor->through.unit < block) must(consumer.step());
  }
  static void follow_until_told(Consumer& consumer, std::string_view words) {
    const auto& told = consumer.passing_faults;
    while (told.empty() || !told.back().contains(words)) must(consumer.step());
  }

  std::shared_ptr<TwoNodes> nodes = std::make_shared<TwoNodes>();
  FakeNode& main = nodes->main;
  FakeNode& spare = nodes->spare;
};

TEST_F(Failover, ASpareIsLeftAloneWhileThePreferredEndpointServes) {
  must(consumer_with().read_through(50));
  EXPECT_EQ(spare.requests, 0);
}

TEST_F(Failover, AnEndpointThatCannotServeIsLeftAndNotAskedAgainSoon) {
  const std::vector<http::Outcome> active_errors{
      http::Response{.status = 502, .body = "<html>"},
      http::Response{.status = 401},
      http::Response{.status = 429, .retry_after = 600s},
      error_for_all("call rate limit exhausted, retry in 10m0s"),
      error_for_all("pruned history unavailable"),
      std::unexpected(http::Failure{http::Failure::Kind::kConnection}),
      std::unexpected(http::Failure{http::Failure::Kind::kTimeout}),
  };
  for (const auto& trouble : active_errors) {
    main.on_request = answering_logs_with(trouble);
    Consumer consumer = consumer_with();
    must(consumer.read_through(20));
    const int asked = main.requests;
    must(consumer.read_through(50));
    EXPECT_EQ(consumer.rows(), spare.rows(0, 50));
    EXPECT_EQ(consumer.passing_faults.size(), 1);
    EXPECT_EQ(main.requests, asked);
  }
}

TEST_F(Failover, AnErrorIsPermanentOnlyIfNoEndpointCanServe) {
  main.on_request = answering_logs_with(error_for_all("pruned history unavailable"));
  int outages = 5;
  spare.on_request = [&](const http::Request&) -> std::optional<http::Outcome> {
    if (--outages < 0) return std::nullopt;
    return http::Response{.status = 503};
  };
  must(consumer_with().read_through(50));

  spare.on_request = main.on_request;
  EXPECT_THAT(consumer_with().read_through(50).error().describe(),
              AllOf(HasSubstr("no other endpoint"), HasSubstr("archive node")));
}

TEST_F(Failover, AnEndpointOfAnotherChainIsNeverRead) {
  main.chain_id = 137;
  Consumer consumer = consumer_with();
  must(consumer.read_through(50));
  EXPECT_THAT(consumer.passing_faults, Contains(HasSubstr("https://main.test serves chain id 137, "
                                                          "but 'ethereum' is chain id 1")));
  EXPECT_EQ(main.requests, 1);
  spare.chain_id = 56;
  EXPECT_THAT(consumer_with().read_through(50).error().message, HasSubstr("chain id 56"));
}

TEST_F(Failover, TheEndpointsOfAUsersOwnChainMustAgree) {
  main.chain_id = 7;
  spare.chain_id = 8;
  const Made made = make_dataset("dataset_name: my_chain.logs", nodes,
                                 {.endpoints = "https://main.test, https://spare.test"});
  EXPECT_EQ(must(made.source->locate({}, {})).start.identity, "chain 7");
  main.on_request = answering_logs_with(http::Response{.status = 503});
  EXPECT_FALSE(made.source->read({})->next({}));
  EXPECT_THAT(made.source->locate({}, {}).error().message, HasSubstr("earlier endpoint serves 7"));
}

TEST_F(Failover, AStalledEndpointIsLeftAndTakenBackOnceItHasCaughtUp) {
  Consumer consumer = consumer_with("health_check_interval: 10ms");
  follow_to(consumer, 50);
  mine({&spare}, 5);
  follow_to(consumer, 55);
  EXPECT_THAT(consumer.passing_faults, Contains(HasSubstr("to https://spare.test")));

  mine({&main}, 5);
  follow_until_told(consumer, "to https://main.test");
  mine({&main}, 1);
  follow_to(consumer, 56);
  consumer.close_reader();
  EXPECT_EQ(consumer.rows(), main.rows(0, 56));
  EXPECT_THAT(consumer.rewinds, IsEmpty());
}

TEST_F(Failover, ThePreferredEndpointIsTriedAgainAfterAFailure) {
  bool failed = false;
  main.on_request = [&](const http::Request& request) -> std::optional<http::Outcome> {
    if (!request.body.contains("eth_getLogs") || std::exchange(failed, true)) return std::nullopt;
    return http::Response{.status = 503};
  };
  Consumer consumer = consumer_with("health_check_interval: 200ms");
  follow_to(consumer, 50);
  mine({&main}, 1);
  follow_to(consumer, 51);
  EXPECT_THAT(consumer.passing_faults.at(0), HasSubstr("HTTP 503"));
}

TEST_F(Failover, ASyncingNodeNeverFixesAStartOrAnEnd) {
  main.lag = 50;
  Consumer consumer = consumer_with("start_at: latest");
  EXPECT_THAT(consumer.source().locate({}, {}).error().message, HasSubstr("head as 0"));
  EXPECT_EQ(must(consumer.source().locate({}, {})).last_unit, 50);
}

class Batches : public Following {};

TEST_F(Batches, OnlyWhatFailedIsAskedForAgain) {
  node->mine(10, 1);
  const std::map<std::string, std::string> mishaps{
      {R"(["0x3")", FakeNode::error("request limit reached")},
      {R"(["0x5")", R"("error":{"code":-32503,"message":"never seen before"})"},
  };
  std::map<std::string, int> asked;
  node->on_call = [&](const FakeCall& call) -> std::optional<std::string> {
    if (call.method != "eth_getBlockByNumber") return std::nullopt;
    for (const char* block : {R"(["0x2")", R"(["0x3")", R"(["0x5")"}) {
      if (call.text.contains(block) && ++asked[block] == 1 && mishaps.contains(block)) {
        return mishaps.at(block);
      }
    }
    return std::nullopt;
  };
  Consumer consumer(node, "");
  must(consumer.read_through(10));
  EXPECT_EQ(consumer.rows(), node->rows(0, 10));
  EXPECT_THAT(consumer.passing_faults, IsEmpty());
  EXPECT_EQ(asked,
            (std::map<std::string, int>{{R"(["0x2")", 1}, {R"(["0x3")", 2}, {R"(["0x5")", 2}}));
}

TEST_F(Batches, OnlyWhatIsAbsentIsAskedForAgain) {
  node->mine(10, 1);
  FakeNode twin;
  twin.mine(10, 1);
  std::vector<std::string> later;
  node->on_request = [&](const http::Request& request) -> std::optional<http::Outcome> {
    if (twin.requests > 0) later.push_back(request.body);
    if (twin.requests > 0 || !request.body.contains(R"(["0x3")")) return std::nullopt;
    http::Request cut = request;
    cut.body.replace(cut.body.rfind(R"(,{"jsonrpc")"), std::string::npos, "]");
    return twin.send(cut)->wait({});
  };
  Consumer consumer(node, "");
  must(consumer.read_through(10));
  EXPECT_EQ(consumer.rows(), node->rows(0, 10));
  EXPECT_THAT(later.at(0), AllOf(testing::StartsWith("{"), HasSubstr(R"(["0x9")")));
}

TEST_F(Batches, ARateLimitRepeatsTheSameRangeWithItsHeaderAfterTheStatedDelay) {
  node->mine(5000, 0);
  std::vector<std::pair<std::string, std::chrono::steady_clock::time_point>> seen;
  node->on_request = [&](const http::Request& request) -> std::optional<http::Outcome> {
    if (!request.body.contains("eth_getLogs")) return std::nullopt;
    seen.emplace_back(request.body, std::chrono::steady_clock::now());
    if (seen.size() == 1) return error_for_all("call rate limit exhausted, retry in 150ms");
    if (seen.size() == 2) return http::Response{.status = 429};
    return std::nullopt;
  };
  Consumer consumer(node, "");
  must(consumer.read_through(4000));
  EXPECT_GE(seen.at(1).second - seen.at(0).second, 150ms);
  EXPECT_EQ(seen.at(1).first, seen.at(0).first);
  EXPECT_EQ(seen.at(2).first, seen.at(0).first);
  EXPECT_THAT(consumer.passing_faults, IsEmpty());
}

TEST_F(Batches, NothingIsSentDuringALongStatedDelay) {
  node->on_request = [](const http::Request&) {
    return error_for_all("call rate limit exhausted, retry in 10m0s");
  };
  Consumer consumer(node, "");
  for (int i = 0; i < 3; ++i) must(consumer.step());
  EXPECT_EQ(node->requests, 1);
  EXPECT_THAT(consumer.passing_faults.at(2), HasSubstr("nothing is sent to it for"));
}

TEST_F(Batches, ARangeErrorIsReadFromTheBodyWhateverTheStatus) {
  node->mine(200, 1);
  for (const int status : {400, 403, 413}) {
    bool refused = false;
    node->on_request = [&](const http::Request& request) -> std::optional<http::Outcome> {
      if (!request.body.contains("fromBlock") || std::exchange(refused, true)) return std::nullopt;
      http::Response response = error_for_all("eth_getLogs is limited to a 5 range");
      response.status = status;
      return response;
    };
    Consumer consumer(node, "");
    must(consumer.read_through(200));
    EXPECT_EQ(consumer.rows(), node->rows(0, 200));
    EXPECT_THAT(consumer.passing_faults, IsEmpty());
  }
}

}  // namespace
}  // namespace penstock::test
