#include <chrono>
#include <thread>

#include "sources/dataset/dataset_source.h"
#include "sources/following.h"

namespace penstock::test {
namespace {

using namespace std::chrono_literals;
using Clock = std::chrono::steady_clock;
using testing::AllOf;
using testing::HasSubstr;
using testing::Not;

// Sources of one pipeline.
class Sharing : public Following {
 protected:
  Made make(const std::string& keys) {
    return make_dataset("dataset_name: ethereum.raw_logs\n" + keys, node, together);
  }
  static Cursor catch_up(connector::Reader& reader) {
    for (;;) {
      const auto message = must(reader.next({})).value();
      const auto* progress = std::get_if<connector::Progress>(&message);
      if (progress != nullptr && progress->caught_up) return progress->cursor;
    }
  }

  Surroundings together{
      .type = std::make_shared<connector::SourceType>(sources::dataset_source_over(node))};
};

TEST_F(Sharing, IdleSourcesCostOneCallInEachInterval) {
  node->mine(50, 1);
  std::vector<Made> sources;
  std::vector<std::unique_ptr<connector::Reader>> readers;
  sources.reserve(6);
  for (int i = 0; i < 6; ++i) sources.push_back(make("poll_interval: 20ms"));
  for (const Made& made : sources) {
    for (int i = 0; i < 2; ++i) catch_up(*readers.emplace_back(made.source->read({})));
  }
  std::unique_lock lock(node->mutex);
  EXPECT_EQ(node->calls["eth_chainId"], 1);
  node->calls.clear();
  const auto began = Clock::now();
  lock.unlock();
  std::this_thread::sleep_for(200ms);
  lock.lock();
  EXPECT_LE(node->calls["eth_getBlockByNumber"], 2 + ((Clock::now() - began) / 20ms));
  EXPECT_EQ(node->calls.size(), 1);
  node->mine(1, 1);
  lock.unlock();
  for (const auto& reader : readers) EXPECT_EQ(catch_up(*reader).anchor, node->block(51).hash);
}

TEST_F(Sharing, ReopeningAReaderCostsNoRequest) {
  node->mine(50, 1);
  const Made made = make("poll_interval: 1h\nconfirmations: 3");
  must(made.source->locate({}, {}));
  const Cursor cursor = catch_up(*made.source->read({}));
  const Made other = make("poll_interval: 1h");
  catch_up(*other.source->read({}));
  const int before = node->requests;
  for (int i = 0; i < 3; ++i) {
    EXPECT_EQ(must(made.source->surviving(cursor, {})), cursor);
    EXPECT_EQ(must(made.source->locate({}, {})).last_unit, 47);
    EXPECT_EQ(catch_up(*made.source->read({.after = cursor})), cursor);
  }
  EXPECT_EQ(node->requests, before);
}

TEST_F(Sharing, AForkThatAnyReaderHasSeenIsNeverHiddenByAnEarlierPoll) {
  node->mine(50, 1);
  const Made made = make("poll_interval: 1h");
  const Cursor cursor = catch_up(*made.source->read({}));
  node->drop_blocks(3);
  node->mine(3, 2);
  // This reader takes the old poll, but reads blocks of the new fork by number.
  EXPECT_EQ(catch_up(*made.source->read({.filter = {.last_unit = 49}})).anchor,
            node->block(49).hash);
  EXPECT_EQ(must(made.source->surviving(cursor, {})).through.unit, 47);
}

TEST_F(Sharing, ASourceIsFirstLocatedAfreshAndByItsOwnKeys) {
  node->has_finalized_tag = false;
  node->mine(50, 1);
  const Made first = make("poll_interval: 1h\nstart_at: latest\nfinality_depth: 10");
  const Made second =
      make("poll_interval: 1h\nstart_at: latest\nfinality_depth: 20\nconfirmations: 2");
  EXPECT_EQ(must(first.source->locate({}, {})).start.final_through.unit, 40);
  node->mine(10, 1);
  const Cursor start = must(second.source->locate({}, {})).start;
  EXPECT_EQ(start.through.unit, 58);
  EXPECT_EQ(start.final_through.unit, 40);
}

TEST_F(Sharing, TheRateThatOneSourceGivesBindsAllAndCountsEachCall) {
  node->mine(12, 1);
  const Made reading = make("");
  const Made limiting = make("requests_per_second: 20");
  EXPECT_THAT(make("requests_per_second: 9").mistakes,
              AllOf(HasSubstr("p.yaml:2:22"), HasSubstr("differs from that of source")));
  std::size_t calls = 0;
  const auto began = Clock::now();
  node->on_call = [&](const FakeCall&) {
    EXPECT_GE(Clock::now() - began, 1s * (calls++ / 20));
    return std::nullopt;
  };
  catch_up(*reading.source->read({}));
  EXPECT_GT(calls, 20);
}

TEST_F(Sharing, HeadersGoToTheirOwnEndpointAndAreNeverShown) {
  together.endpoints = "https://joe:hunter2@main.test,https://spare.test";
  together.variables = {
      {"PENSTOCK_SECRET_RPC",
       R"({"type":"httpauth","secretKey":"X-Key","secretValue":"Bearer s3cret-one"})"},
      {"PENSTOCK_HEADERS_ETHEREUM_2", "X-Key: s3cret-two\n\nX-Team: s3cret-team\n"}};
  node->on_request = [](const http::Request& request) {
    const bool is_main = request.url.origin() == "https://main.test";
    EXPECT_EQ(request.headers.size(), is_main ? 2 : 3);
    EXPECT_EQ(request.headers.front(),
              (http::Header{"X-Key", is_main ? "Bearer s3cret-one" : "s3cret-two"}));
    const auto error = FakeNode::error(is_main ? "unauthorized: s3cret-one am9lOmh1bnRlcjI="
                                               : "unauthorized: S3CRET-TWO s3cret-team");
    return http::Response{.body = fmt::format(R"({{"id":1,{}}})", error)};
  };
  const Made made = make("secret_name: RPC");
  for (const Retry retry : {Retry::kBackoff, Retry::kNever}) {
    const Error error = made.source->locate({}, {}).error();
    EXPECT_EQ(error.retry, retry);
    EXPECT_THAT(error.message, HasSubstr("unauthorized: *** ***;"));
  }
}

TEST_F(Sharing, MistakesInHeadersAreExplainedWithoutQuotingThem) {
  for (const char* text : {"s3cret", "A b: s3cret", ": s3cret", "A:", "A: s3\x01 s3cret"}) {
    together.variables = {{"PENSTOCK_HEADERS_ETHEREUM", text}};
    EXPECT_THAT(make("").mistakes,
                AllOf(HasSubstr("PENSTOCK_HEADERS_ETHEREUM, line 1"), Not(HasSubstr("s3cret"))));
  }
  for (const char* text :
       {"s3cret", R"({"secretKey":"s3cret"})", "{s3cret", "postgres://joe:s3cret@db"}) {
    together.variables = {{"PENSTOCK_SECRET_RPC", text}};
    EXPECT_THAT(make("secret_name: RPC").mistakes,
                AllOf(HasSubstr("'RPC' cannot be used"), Not(HasSubstr("s3cret"))));
  }
}

}  // namespace
}  // namespace penstock::test
