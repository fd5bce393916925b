#include "sources/fake_node.h"

#include <algorithm>

#include <fmt/ranges.h>

#include "sources/dataset/dataset_source.h"

namespace penstock::test {
namespace {

class Answered final : public http::Pending {
 public:
  explicit Answered(http::Outcome outcome) : outcome_(std::move(outcome)) {}
  http::Outcome wait(std::stop_token /*stop*/) override { return std::move(outcome_); }

 private:
  http::Outcome outcome_;
};

std::string after(const std::string& text, std::string_view marker) {
  const std::size_t found = text.find(marker);
  if (found == std::string::npos) return {};
  const std::size_t start = found + marker.size();
  return text.substr(start, text.find_first_of("\",", start) - start);
}

std::int64_t from_hex(const std::string& text) { return std::stoll(text, nullptr, 16); }

// Differs between forks, so that a timestamp from the wrong one shows.
std::int64_t timestamp_of(const FakeNode::Block& block) {
  return 1 + (block.number * 1000) + from_hex(block.hash.substr(2, 32));
}

std::string header_result(const std::optional<FakeNode::Block>& block) {
  if (!block) return R"("result":null)";
  return fmt::format(R"("result":{{"number":"{:#x}","hash":"{}","parentHash":"{}",)"
                     R"("transactions":[],"timestamp":"{:#x}"}})",
                     block->number, block->hash, block->parent_hash, timestamp_of(*block));
}

}  // namespace

std::string FakeNode::error(std::string_view message) {
  return fmt::format(R"("error":{{"code":-32005,"message":"{}"}})", message);
}

void FakeNode::mine(int blocks, int logs_in_each) {
  runs_[head + 1] = {forks_, logs_in_each};
  head += blocks;
  highest_ = std::max(highest_, head);
}

void FakeNode::drop_blocks(std::int64_t count) {
  for (; count > 0; --count, --head) orphans_[block(head).hash] = block(head);
  runs_.erase(runs_.upper_bound(head), runs_.end());
  ++forks_;
}

FakeNode::Block FakeNode::block(std::int64_t number) const {
  const auto run = [&](std::int64_t at) { return std::prev(runs_.upper_bound(at))->second; };
  const auto hash = [&](std::int64_t at) {
    return fmt::format("0x{:032x}{:032x}", at < 0 ? 0 : run(at).fork, at + 1);
  };
  return {number, hash(number), hash(number - 1), run(number).logs};
}

std::optional<FakeNode::Block> FakeNode::find(const std::string& hash) const {
  const std::int64_t number = from_hex(hash.substr(34)) - 1;
  if (number <= head - lag && block(number).hash == hash) return block(number);
  if (keeps_orphans && orphans_.contains(hash)) return orphans_.at(hash);
  return std::nullopt;
}

std::vector<FakeNode::Block> FakeNode::blocks_with_logs(std::int64_t first,
                                                        std::int64_t last) const {
  std::vector<Block> blocks;
  for (auto run = runs_.begin(); run != runs_.end(); ++run) {
    if (run->second.logs == 0) continue;
    const std::int64_t end = std::next(run) == runs_.end() ? head : std::next(run)->first - 1;
    for (auto at = std::max(first, run->first); at <= std::min(last, end); ++at) {
      blocks.push_back(block(at));
    }
  }
  return blocks;
}

std::vector<std::string> FakeNode::rows(std::int64_t first, std::int64_t last) const {
  std::vector<std::string> found;
  for (const Block& one : blocks_with_logs(first, last)) {
    for (int i = 0; i < one.logs; ++i) {
      found.push_back(fmt::format("log_{}_{}@{}", one.hash, i, timestamp_of(one)));
    }
  }
  return found;
}

std::string FakeNode::answer_logs(const std::string& call) const {
  std::vector<Block> blocks;
  if (const std::string hash = after(call, R"("blockHash":")"); !hash.empty()) {
    if (!find(hash)) return error("unknown block");
    blocks = {*find(hash)};
  } else {
    const std::int64_t first = from_hex(after(call, R"("fromBlock":")"));
    const std::int64_t last = from_hex(after(call, R"("toBlock":")"));
    if (last - first >= max_range) return error("block range is too wide");
    blocks = blocks_with_logs(first, std::min(last, head - lag));  // Silently, as real nodes do.
  }
  std::vector<std::string> logs;
  for (const Block& one : blocks) {
    const std::string stamp =
        sends_timestamps ? fmt::format(R"(,"blockTimestamp":"{:#x}")", timestamp_of(one)) : "";
    for (int i = 0; i < one.logs; ++i) {
      logs.push_back(
          fmt::format(R"({{"address":"0x{0:040x}","topics":[],"data":"0x","blockNumber":"{1:#x}",)"
                      R"("blockHash":"{2}","transactionHash":"{2}","transactionIndex":"0x0",)"
                      R"("logIndex":"{0:#x}"{3}}})",
                      i, one.number, one.hash, stamp));
    }
  }
  return fmt::format(R"("result":[{}])", fmt::join(logs, ","));
}

std::string FakeNode::answer(const FakeCall& call) const {
  if (auto scripted = on_call ? on_call(call) : std::nullopt) return *scripted;
  if (call.method == "eth_chainId") return fmt::format(R"("result":"{:#x}")", chain_id);
  if (call.method == "eth_getLogs") return answer_logs(call.text);
  const std::string wanted = after(call.text, R"("params":[")");
  if (call.method == "eth_getBlockByHash") return header_result(find(wanted));
  const std::int64_t newest = std::max<std::int64_t>(head - lag, 0);
  if (wanted == "latest") return header_result(block(newest));
  if (wanted == "finalized") {
    if (!has_finalized_tag) return error("invalid block tag");
    return header_result(block(std::min(final_block(), newest)));
  }
  if (from_hex(wanted) > newest) return header_result(std::nullopt);
  return header_result(block(from_hex(wanted)));
}

http::Outcome FakeNode::answer_request(const http::Request& request) {
  if (++requests > kMaxRequests) return http::Response{.status = 401};
  if (auto scripted = on_request ? on_request(request) : std::nullopt) return *scripted;
  std::vector<std::string> answers;
  constexpr std::string_view kCallStart = R"({"jsonrpc")";
  for (std::size_t at = request.body.find(kCallStart); at != std::string::npos;) {
    const std::size_t next = request.body.find(kCallStart, at + 1);
    const std::string text = request.body.substr(at, next - at);
    const FakeCall call{after(text, R"("method":")"), text};
    ++calls[call.method];
    answers.push_back(fmt::format(R"({{{},"id":{}}})", answer(call), after(text, R"("id":)")));
    at = next;
  }
  if (!request.body.starts_with('[')) return http::Response{.body = answers.front()};
  if (answers.size() > max_batch) {
    return http::Response{.body = fmt::format(R"({{"id":null,{}}})", error("batch too large"))};
  }
  std::ranges::reverse(answers);  // Only ids may be relied on.
  return http::Response{.body = fmt::format("[{}]", fmt::join(answers, ","))};
}

std::unique_ptr<http::Pending> FakeNode::send(http::Request request) {
  const std::scoped_lock lock(mutex);
  return std::make_unique<Answered>(answer_request(request));
}

Made make_dataset(const std::string& yaml, std::shared_ptr<http::Transport> transport,
                  const Surroundings& surroundings) {
  const engine::SourceType type = sources::dataset_source_over(std::move(transport));
  Diagnostics diagnostics;
  const auto settings = config::Settings::read(config::parse_yaml(yaml, diagnostics).value(),
                                               type.keys, "source 'chain'", {}, diagnostics);
  const Environment environment({{"PENSTOCK_RPC_ETHEREUM", surroundings.endpoints},
                                 {"PENSTOCK_RPC_MY_CHAIN", surroundings.endpoints}});
  auto source = type.make({.name = "chain",
                           .job = surroundings.job,
                           .offline = surroundings.offline,
                           .settings = settings,
                           .environment = environment,
                           .diagnostics = diagnostics});
  return {std::move(source), diagnostics.render("p.yaml", yaml)};
}

}  // namespace penstock::test
