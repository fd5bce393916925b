#pragma once

#include <cstdint>
#include <deque>
#include <memory>
#include <stdexcept>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include <fmt/format.h>
#include <simdjson.h>

#include "base/text/hex.h"
#include "devnet/bloom.h"
#include "devnet/rpc.h"
#include "devnet/simulated_chain.h"
#include "support/check.h"

namespace penstock::devnet {

using Element = simdjson::dom::element;

inline std::string text(Element element) { return std::string(std::string_view(element)); }
inline std::int64_t number(Element element) { return parse_quantity(text(element)).value(); }

inline std::vector<Element> items(Element element) {
  std::vector<Element> all;
  for (const Element each : simdjson::dom::array(element)) all.push_back(each);
  return all;
}

inline std::vector<std::string> as_texts(const std::vector<Element>& elements) {
  std::vector<std::string> texts;
  texts.reserve(elements.size());
  for (const Element element : elements) texts.push_back(simdjson::minify(element));
  return texts;
}

// The hex of a logsBloom worked out afresh from logs.
inline std::string bloom_of(const std::vector<Element>& logs) {
  const BloomHasher hasher = test::must(BloomHasher::create());
  Bloom bloom{};
  for (const Element log : logs) {
    std::vector<Word> topics;
    for (const Element each : items(log["topics"])) topics.push_back(*parse_bytes<32>(text(each)));
    hasher.add(bloom, *parse_bytes<20>(text(log["address"])), topics);
  }
  return "0x" + to_hex(bloom);
}

// Calls a node as a client would, short of HTTP. Results live as long as the client.
class Client {
 public:
  explicit Client(std::shared_ptr<const Chain> chain, const NodeSettings& settings = {},
                  const Habits& habits = {})
      : node_(std::make_shared<Node>(std::move(chain), settings, habits)) {}
  explicit Client(const Simulation& simulation, const NodeSettings& settings = {},
                  const Habits& habits = {})
      : Client(test::must(simulate_chain(simulation)), settings, habits) {}

  // A client of the same node.
  Client at_path(std::string path) const { return Client(node_, std::move(path)); }

  http::Server::Answer post(std::string_view request) {
    return answer_rpc(*node_, {.path = path_, .body = request});
  }

  std::string send(const std::string& request) { return post(request).body; }

  Element reply_to(std::string_view method, std::string_view params) {
    const std::string reply = send(
        fmt::format(R"({{"jsonrpc":"2.0","id":1,"method":"{}","params":[{}]}})", method, params));
    return parsers_.emplace_back().parse(reply);
  }

  Element call(std::string_view method, std::string_view params = "") {
    const Element reply = reply_to(method, params);
    if (reply["error"].is_object()) throw std::runtime_error(simdjson::minify(reply));
    return reply["result"];
  }

  // "code: message"
  std::string error(std::string_view method, std::string_view params) {
    const Element error = reply_to(method, params)["error"];
    return fmt::format("{}: {}", error["code"].get_int64().value(), text(error["message"]));
  }

  Element block(std::int64_t height) {
    return call("eth_getBlockByNumber", fmt::format(R"("{:#x}",false)", height));
  }

  Element block(const std::string& hash) {
    return call("eth_getBlockByHash", fmt::format(R"("{}",false)", hash));
  }

  std::string hash(std::int64_t height) { return text(block(height)["hash"]); }

  // `members` are those of the filter object.
  std::vector<Element> logs(std::string_view members) {
    return items(call("eth_getLogs", fmt::format("{{{}}}", members)));
  }

  void expect_linked(std::int64_t first, std::int64_t last) {
    for (std::int64_t height = first + 1; height <= last; ++height) {
      EXPECT_EQ(text(block(height)["parentHash"]), hash(height - 1)) << height;
      EXPECT_EQ(number(block(hash(height))["number"]), height);
    }
  }

 private:
  Client(std::shared_ptr<Node> node, std::string path)
      : node_(std::move(node)), path_(std::move(path)) {}

  std::shared_ptr<Node> node_;
  std::string path_ = "/";
  std::deque<simdjson::dom::parser> parsers_;
};

}  // namespace penstock::devnet
