#include "sources/fake_node.h"

#include <algorithm>
#include <ranges>
#include <set>

#include <fmt/ranges.h>

#include "base/text/hex.h"
#include "evm/keccak.h"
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

// The block's hash with the index in its first digits.
std::string transaction_of(const FakeNode::Block& block, int index) {
  return fmt::format("0x{:08x}{}", index, block.hash.substr(10));
}

// The lists of an eth_getLogs call: its addresses, then each place's topics. Empty means any.
std::vector<std::set<std::string>> lists_in(const std::string& call) {
  const auto read_list = [&](std::size_t& at) {
    const std::size_t end =
        call[at] == '[' ? call.find(']', at) + 1 : call.find_first_of(",]}", at);
    std::set<std::string> values;
    for (; at < end; ++at) {
      if (call[at] != '"') continue;
      const std::size_t close = call.find('"', at + 1);
      values.insert(call.substr(at + 1, close - at - 1));
      at = close;
    }
    return values;
  };
  constexpr std::string_view kAddress = R"("address":)";
  constexpr std::string_view kTopics = R"("topics":)";
  std::vector<std::set<std::string>> lists(1);
  if (std::size_t at = call.find(kAddress); at != std::string::npos) {
    lists.front() = read_list(at += kAddress.size());
  }
  if (std::size_t at = call.find(kTopics); at != std::string::npos) {
    for (at += kTopics.size(); call[at] != ']';) lists.push_back(read_list(++at));
  }
  return lists;
}

bool matches(const std::vector<std::set<std::string>>& lists, const FakeNode::Log& log) {
  if (lists.size() > log.topics.size() + 1) return false;  // Even for null, as in geth.
  for (std::size_t i = 0; i < lists.size(); ++i) {
    const std::string& value = i == 0 ? log.address : log.topics[i - 1];
    if (!lists[i].empty() && !lists[i].contains(value)) return false;
  }
  return true;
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
  std::int64_t parent = number - 1;
  while (skipped.contains(parent)) --parent;
  return {number, hash(number), hash(parent), skipped.contains(number) ? 0 : run(number).logs};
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

std::vector<FakeNode::Log> FakeNode::logs_of(const Block& block) const {
  std::vector<Log> logs;
  logs.reserve(block.logs);
  for (int i = 0; i < block.logs; ++i) {
    logs.push_back({fmt::format("0x{:040x}", i), {}, transaction_of(block, i / 2), i / 2, i});
  }
  if (on_logs && !logs.empty()) on_logs(block, logs);
  return logs;
}

std::vector<std::string> FakeNode::rows(
    std::int64_t first, std::int64_t last,
    const std::function<bool(const Block&, const Log&)>& keep) const {
  std::vector<std::string> found;
  for (const Block& one : blocks_with_logs(first, last)) {
    for (const Log& log : logs_of(one)) {
      if (keep && !keep(one, log)) continue;
      found.push_back(fmt::format("log_{}_{}@{}", one.hash, log.log_index, timestamp_of(one)));
    }
  }
  return found;
}

evm::Bloom FakeNode::bloom_of(const Block& block) const {
  static const evm::Keccak keccak = evm::Keccak::create().value();
  evm::Bloom bloom{};
  if (!has_blooms) return bloom;
  if (has_full_blooms && block.logs > 0) bloom.fill(0xff);
  const auto add = [&](const std::string& value) {
    std::vector<std::uint8_t> bytes((value.size() / 2) - 1);
    decode_hex(value.substr(2), bytes);
    const evm::Hash hash = keccak(bytes);
    for (std::size_t i = 0; i < 6; i += 2) {
      const unsigned bit = ((256U * hash[i]) + hash[i + 1]) % 2048;
      bloom[255 - (bit / 8)] |= 1U << (bit % 8);
    }
  };
  for (const Log& log : logs_of(block)) {
    add(log.address);
    std::ranges::for_each(log.topics, add);
  }
  return bloom;
}

std::string FakeNode::header_result(const std::optional<Block>& block, bool is_full) const {
  if (!block) return R"("result":null)";
  std::vector<std::string> transactions;
  const bool has_body = !prunes_bodies || block->number >= pruned_below;
  for (int i = 0; has_body && 2 * i < block->logs; ++i) {
    const std::string hash = fmt::format("{:?}", transaction_of(*block, i));
    transactions.push_back(is_full ? fmt::format(R"({{"hash":{}}})", hash) : hash);
  }
  return fmt::format(R"("result":{{"number":"{:#x}","hash":"{}","parentHash":"{}",)"
                     R"("logsBloom":"0x{}","gasUsed":"{:#x}","transactions":[{}],)"
                     R"("timestamp":"{:#x}"}})",
                     block->number, block->hash, block->parent_hash, to_hex(bloom_of(*block)),
                     block->logs, fmt::join(transactions, ","), timestamp_of(*block));
}

std::string FakeNode::log_json(const Block& block, const Log& log) const {
  const std::string stamp =
      sends_timestamps ? fmt::format(R"(,"blockTimestamp":"{:#x}")", timestamp_of(block)) : "";
  return fmt::format(R"({{"address":"{}","topics":{},"data":"0x","blockNumber":"{:#x}",)"
                     R"("blockHash":"{}","transactionHash":"{}","transactionIndex":"{:#x}",)"
                     R"("logIndex":"{:#x}"{}}})",
                     log.address, log.topics, block.number, block.hash, log.transaction_hash,
                     log.transaction_index, log.log_index, stamp);
}

std::string FakeNode::answer_receipts(const std::string& method, const std::string& wanted) const {
  const bool of_block = method == "eth_getBlockReceipts";
  if (of_block && !has_block_receipts) return error("the method does not exist");
  const std::int64_t number = of_block ? from_hex(wanted) : from_hex(wanted.substr(34)) - 1;
  if (number > head - lag || skipped.contains(number)) return R"("result":null)";
  if (number < pruned_below) return of_block ? R"("result":[])" : R"("result":null)";
  const Block one = block(number);
  std::map<std::string, std::vector<std::string>> logs;  // By transaction.
  for (int i = 0; 2 * i < one.logs; ++i) logs.try_emplace(transaction_of(one, i));
  for (const Log& log : logs_of(one)) logs[log.transaction_hash].push_back(log_json(one, log));
  std::vector<std::string> receipts;
  for (const auto& [hash, own] : logs | std::views::reverse) {  // Only hashes may be relied on.
    if ((!of_block && hash != wanted) || (has_receipt && !has_receipt(hash))) continue;
    receipts.push_back(fmt::format(R"({{"logs":[{}],"blockHash":"{}","transactionHash":"{}"}})",
                                   fmt::join(own, ","), one.hash, hash));
  }
  if (of_block) return fmt::format(R"("result":[{}])", fmt::join(receipts, ","));
  return R"("result":)" + (receipts.empty() ? "null" : receipts.front());
}

std::string FakeNode::answer_logs(const std::string& call) const {
  std::vector<Block> blocks;
  if (const std::string hash = after(call, R"("blockHash":")"); !hash.empty()) {
    if (!find(hash)) return error("unknown block");
    blocks = {ignores_block_hash ? block(head) : *find(hash)};
  } else {
    std::int64_t first = from_hex(after(call, R"("fromBlock":")"));
    const std::int64_t last = from_hex(after(call, R"("toBlock":")"));
    if (last - first >= max_range) return error("block range is too wide");
    if (keeps_newest) first = std::max(first, last - silent_range + 1);
    if (last - first >= silent_range) return R"("result":[])";
    blocks = blocks_with_logs(first, std::min(last, head - lag));  // Silently, as real nodes do.
  }
  const auto lists = lists_in(call);
  if (std::ranges::any_of(lists, [&](const auto& one) { return one.size() > max_filter_values; })) {
    return error("exceed max addresses or topics per search position");
  }
  std::vector<std::string> logs;
  for (const Block& one : blocks) {
    if (one.number < pruned_below) continue;
    auto indexed = logs_of(one);
    if (on_indexed_logs) on_indexed_logs(one, indexed);
    for (const Log& log : indexed) {
      if (matches(lists, log)) logs.push_back(log_json(one, log));
    }
    if (logs.size() > max_results) {
      return error(fmt::format("query returned more than {} results", max_results));
    }
  }
  if (keeps_newest && logs.size() > silent_cap) {
    logs.erase(logs.begin(), logs.end() - static_cast<std::ptrdiff_t>(silent_cap));
  }
  logs.resize(std::min(logs.size(), silent_cap));
  if (logs.empty() && sends_null_for_no_logs) return R"("result":null)";
  return fmt::format(R"("result":[{}])", fmt::join(logs, ","));
}

std::string FakeNode::answer(const FakeCall& call) const {
  if (auto scripted = on_call ? on_call(call) : std::nullopt) return *scripted;
  if (call.method == "eth_chainId") return fmt::format(R"("result":"{:#x}")", chain_id);
  if (call.method == "eth_getLogs") return answer_logs(call.text);
  const std::string wanted = after(call.text, R"("params":[")");
  if (call.method.contains("Receipt")) return answer_receipts(call.method, wanted);
  if (call.method == "eth_getBlockByHash") return header_result(find(wanted));
  const std::int64_t newest = std::max<std::int64_t>(head - lag, 0);
  if (wanted == "latest") return header_result(block(newest));
  if (wanted == "finalized") {
    if (!has_finalized_tag) return error("invalid block tag");
    return header_result(block(std::min(final_block(), newest)));
  }
  if (from_hex(wanted) > newest || skipped.contains(from_hex(wanted)))
    return header_result(std::nullopt);
  return header_result(block(from_hex(wanted)), call.text.contains("true"));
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
  http::Outcome outcome = answer_request(request);
  if (outcome) reply_bytes += outcome->body.size();
  return std::make_unique<Answered>(std::move(outcome));
}

Made make_dataset(const std::string& yaml, std::shared_ptr<http::Transport> transport,
                  const Surroundings& surroundings) {
  const connector::SourceType type =
      surroundings.type ? *surroundings.type : sources::dataset_source_over(std::move(transport));
  Diagnostics diagnostics;
  const auto settings = config::Settings::read(config::parse_yaml(yaml, diagnostics).value(),
                                               type.keys, "source 'chain'", {}, diagnostics);
  Environment::Variables variables = surroundings.variables;
  variables["PENSTOCK_RPC_ETHEREUM"] = variables["PENSTOCK_RPC_MY_CHAIN"] = surroundings.endpoints;
  const Environment environment(std::move(variables));
  auto source = type.make({.name = "chain",
                           .job = surroundings.job,
                           .offline = surroundings.offline,
                           .settings = settings,
                           .environment = environment,
                           .diagnostics = diagnostics});
  return {std::move(source), diagnostics.render("p.yaml", yaml)};
}

}  // namespace penstock::test
