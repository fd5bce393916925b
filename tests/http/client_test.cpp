#include "http/client.h"

#include <atomic>
#include <functional>
#include <latch>
#include <map>
#include <thread>

#include <arpa/inet.h>
#include <fmt/format.h>
#include <gmock/gmock.h>
#include <sys/socket.h>
#include <unistd.h>

#include "base/text/text.h"
#include "support/check.h"

namespace penstock::http {
namespace {

using test::must;
using testing::HasSubstr;
using testing::Not;

// Answers each request with the bytes that the handler returns; with none, it keeps silent.
class LoopbackServer {
 public:
  using Handler = std::function<std::string(const std::string& request)>;

  explicit LoopbackServer(Handler handler) : handler_(std::move(handler)) {
    sockaddr_in address{.sin_family = AF_INET, .sin_addr = {htonl(INADDR_LOOPBACK)}};
    socklen_t size = sizeof address;
    auto* generic = reinterpret_cast<sockaddr*>(&address);
    EXPECT_EQ(bind(listener_, generic, size), 0);
    EXPECT_EQ(listen(listener_, 16), 0);
    getsockname(listener_, generic, &size);
    port_ = ntohs(address.sin_port);
    acceptor_ = std::jthread([this] {
      for (int peer = 0; (peer = accept(listener_, nullptr, nullptr)) >= 0;) {
        ++connections_;
        peers_.emplace_back([this, peer](std::stop_token stop) {
          serve(peer, stop);
          close(peer);
        });
      }
    });
  }
  ~LoopbackServer() {
    refuse_connections();
    close(listener_);
  }

  void refuse_connections() {
    shutdown(listener_, SHUT_RDWR);
    if (acceptor_.joinable()) acceptor_.join();
  }
  int connections() const { return connections_; }
  Request request(const std::string& body = "ping") const {
    return {.url = must(Url::parse(fmt::format("http://127.0.0.1:{}/v2/s3cretkey", port_))),
            .body = body + kEnd};
  }

 private:
  static constexpr char kEnd = '$';  // Marks the end of a body, which spares parsing its length.

  void serve(int peer, std::stop_token stop) {
    const std::stop_callback hang_up(stop, [peer] { shutdown(peer, SHUT_RDWR); });
    std::string request;
    for (char byte = 0; read(peer, &byte, 1) == 1;) {
      if (byte != kEnd) {
        request += byte;
        continue;
      }
      const std::string reply = handler_(std::exchange(request, {}));
      send(peer, reply.data(), reply.size(), MSG_NOSIGNAL);
    }
  }

  Handler handler_;
  int listener_ = socket(AF_INET, SOCK_STREAM, 0);
  int port_ = 0;
  std::atomic<int> connections_ = 0;
  std::vector<std::jthread> peers_;
  std::jthread acceptor_;
};

std::string reply(std::string_view body, int status = 200, std::string_view headers = "") {
  return fmt::format("HTTP/1.1 {} X\r\nContent-Length: {}\r\n{}\r\n{}", status, body.size(),
                     headers, body);
}

LoopbackServer::Handler always(std::string bytes) {
  return [bytes = std::move(bytes)](const std::string&) { return bytes; };
}

std::string body_of(const std::string& request) {
  return request.substr(request.find("\r\n\r\n") + 4);
}

Outcome post(Request request) { return make_client()->send(std::move(request))->wait({}); }

TEST(HttpClient, ReusesOneConnectionAndPadsBodies) {
  const LoopbackServer server([](const std::string& request) { return reply(body_of(request)); });
  const auto client = make_client();
  for (const std::size_t size : {0, 5, 100'000}) {
    const std::string sent(size, 'x');
    const Response response = client->send(server.request(sent))->wait({}).value();
    EXPECT_EQ(response.body, sent);
    EXPECT_GE(response.body.capacity(), size + kBodyPadding);
  }
  EXPECT_EQ(server.connections(), 1);
}

TEST(HttpClient, KeepsSeveralRequestsInFlight) {
  std::latch all_arrived(4);
  const LoopbackServer server([&](const std::string& request) {
    all_arrived.arrive_and_wait();
    return reply(body_of(request));
  });
  const auto client = make_client();
  std::map<std::string, std::unique_ptr<Pending>> pending;
  for (const char* body : {"a", "b", "c", "d"}) pending[body] = client->send(server.request(body));
  for (auto& [body, request] : pending) EXPECT_EQ(request->wait({}).value().body, body);
}

TEST(HttpClient, GivesErrorStatusesWithTheirBodyAndDelay) {
  const LoopbackServer server(always(reply("slow down", 429, "Retry-After: 7\r\n")));
  const Response response = post(server.request()).value();
  EXPECT_EQ(response.status, 429);
  EXPECT_EQ(response.body, "slow down");
  EXPECT_EQ(response.retry_after, std::chrono::seconds(7));
}

TEST(HttpClient, FollowsNoRedirect) {
  const LoopbackServer server(always(reply("", 307, "Location: /elsewhere\r\n")));
  EXPECT_EQ(post(server.request()).value().status, 307);
}

TEST(HttpClient, DecompressesAndLimitsTheDecompressedSize) {
  const std::string thousand_letters(
      "\x78\x9c\x4b\x4c\x1c\x05\xa3\x60\x14\x0c\x77\x00\x00\xf9\xd8\x7a\xf8", 17);
  const LoopbackServer server(
      always(reply(thousand_letters, 200, "Content-Encoding: deflate\r\n")));
  Request request = server.request();
  request.max_reply_bytes = 1000;
  EXPECT_EQ(post(request).value().body, std::string(1000, 'a'));
  request.max_reply_bytes = 999;
  EXPECT_EQ(post(request).error().kind, Failure::Kind::kTooLarge);
}

TEST(HttpClient, ASilentServerTimesOut) {
  const LoopbackServer server(
      [](const std::string& request) { return body_of(request) == "connect" ? reply("") : ""; });
  const auto client = make_client();
  ASSERT_TRUE(client->send(server.request("connect"))->wait({}));
  Request request = server.request();
  request.timeout = std::chrono::milliseconds(200);
  EXPECT_EQ(client->send(request)->wait({}).error().kind, Failure::Kind::kTimeout);
}

TEST(HttpClient, AStopRequestEndsTheWait) {
  std::stop_source stop;
  const LoopbackServer server([&](const std::string&) {
    stop.request_stop();
    return "";
  });
  EXPECT_EQ(make_client()->send(server.request())->wait(stop.get_token()).error().kind,
            Failure::Kind::kStopped);
}

TEST(HttpClient, ARefusedConnectionDoesNotShowTheKey) {
  LoopbackServer server(always(""));
  server.refuse_connections();
  const Failure failure = post(server.request()).error();
  EXPECT_EQ(failure.kind, Failure::Kind::kConnection);
  EXPECT_THAT(failure.message, Not(HasSubstr("s3cretkey")));
}

TEST(HttpClient, RefusesAHeaderWithALineBreak) {
  const LoopbackServer server(always(reply("")));
  Request request = server.request();
  request.headers = {{"X-Note", "a\r\nX-Other: b"}};
  EXPECT_EQ(post(request).error().kind, Failure::Kind::kBadRequest);
}

TEST(Url, ShowsOnlyItsOriginAndRedactsTheRest) {
  const Url url = must(Url::parse(" https://joe:p%40ss@node.example:8545/v2/PathKey?k=QueryKey "));
  EXPECT_EQ(url.origin(), "https://node.example:8545");
  EXPECT_EQ(url.redact("v2: joe p@ss p%40ss pathkey /v2/PathKey QueryKey."),
            "v2: *** *** *** *** *** ***.");
}

TEST(Url, HidesAKeyInItsHostButNoOrdinaryName) {
  for (const std::string key :
       {"0123456789abcdef0123456789abcdef", "1b9d6bcd-bbfd-4b2d-9b5d-ab8dfbbd4bed",
        "x7kq2m9zpw4rt8vy", "Zk3-pQ9xLm2Rt-7vB"}) {
    const std::string address = fmt::format("https://{}.eth.rpc.example:81", key);
    const Url url = must(Url::parse(address + "/v1"));
    EXPECT_EQ(url.origin(), "https://***.eth.rpc.example:81");
    EXPECT_EQ(url.origin_with_secrets(), address);
    EXPECT_EQ(url.redact("no such key: " + key), "no such key: ***");
    EXPECT_THAT(mask_addresses("url: " + address), Not(HasSubstr(key)));
  }
  for (const char* address : {"https://eth-mainnet.g.alchemy.com", "http://192.168.100.200:8545",
                              "https://ec2-54-210-167-204.compute-1.example",
                              "https://arbitrum-sepolia-archive.example", "http://[::1]:8545"}) {
    EXPECT_EQ(must(Url::parse(address)).origin(), address);
  }
}

TEST(Url, RefusesOtherSchemesWithoutQuotingThem) {
  for (const char* text :
       {"wss://node.example/s3cret", "node.example/s3cret", "http://:x/s3cret"}) {
    EXPECT_THAT(Url::parse(text).error().describe(), Not(HasSubstr("s3cret")));
  }
}

}  // namespace
}  // namespace penstock::http
