#include "devnet/methods.h"

#include <algorithm>
#include <cstddef>
#include <utility>
#include <vector>

#include <fmt/format.h>

#include "base/text/json.h"

namespace penstock::devnet {
namespace {

constexpr std::size_t kMaxReplyBytes = std::size_t{256} << 20U;
constexpr std::int64_t kMaxBlocksPerCall = 1'000'000;
constexpr std::size_t kMaxTopics = 4;
// Room for the default limit of logs. Pages that stay untouched cost nothing; growing would copy.
constexpr std::size_t kLogReplyBytes = std::size_t{8} << 20U;

// Null, one value or an array of values, as a sorted list.
template <std::size_t N>
Result<std::vector<Bytes<N>>> read_choices(const Json& json, std::string_view what) {
  std::vector<Bytes<N>> choices;
  if (json.is_array()) {
    const auto array = TRY(read_array(json, what));
    for (const auto each : array) choices.push_back(TRY(read_bytes<N>(as_json(each), what)));
  } else if (!is_absent(json)) {
    choices.push_back(TRY(read_bytes<N>(json, what)));
  }
  std::ranges::sort(choices);
  return choices;
}

Result<LogFilter> read_filter(const Json& query) {
  if (!query.is_object()) return fail("the filter must be an object");
  LogFilter filter;
  filter.addresses = TRY(read_choices<20>(query["address"], "an address"));
  if (is_absent(query["topics"])) return filter;
  const auto topics = TRY(read_array(query["topics"], "topics"));
  if (topics.size() > kMaxTopics) return fail("a log has at most 4 topics");
  for (const auto each : topics) {
    filter.topics.push_back(TRY(read_choices<32>(as_json(each), "a topic")));
  }
  return filter;
}

// A plain number or a hex quantity; 1 if left out.
Result<std::int64_t> read_block_count(const Json& json) {
  if (is_absent(json)) return 1;
  std::int64_t count = 0;
  if (json.get(count) != simdjson::SUCCESS) count = parse_quantity(text_of(json)).value_or(0);
  if (count < 1 || count > kMaxBlocksPerCall) {
    return fail(fmt::format("the number of blocks must be from 1 to {}", kMaxBlocksPerCall));
  }
  return count;
}

Result<std::vector<std::string>> read_habits(const Json& params) {
  std::vector<std::string> texts;
  if (is_absent(params)) return texts;
  const auto array = TRY(read_array(params, "params"));
  for (const simdjson::dom::element each : array) {
    if (!each.is_string()) return fail("each parameter must be a string, such as cut-logs=100");
    texts.emplace_back(text_of(as_json(each)));
  }
  return texts;
}

// One call of a method, against the node as it was when the call began.
class Call {
 public:
  Call(const Caller& caller, Json params, std::string& out)
      : node_(caller.node),
        view_(node_.view(caller.manner)),
        chain_(*view_.chain),
        habits_(view_.habits),
        params_(std::move(params)),
        out_(out),
        json_(out),
        stop_(caller.stop) {}

  void answer(std::string_view method) {
    const std::size_t start = out_.size();
    json_.raw(R"("result":)");
    if (const Result<> done = dispatch(method); !done) {
      out_.resize(start);
      append_error(out_, code_, done.error().describe());
    }
  }

 private:
  Result<> dispatch(std::string_view method) {
    TRY(check_reply_size());
    if (method == "eth_chainId") return write_quantity(node_.settings().chain_id);
    if (method == "eth_blockNumber") return write_quantity(chain_.head());
    if (method == "eth_getBlockByNumber") return write_block(TRY(block_by_number(params_.at(0))));
    if (method == "eth_getBlockByHash") return write_block(TRY(block_by_hash(params_.at(0))));
    if (method == "eth_getBlockReceipts" && !habits_.no_block_receipts) {
      return write_receipts(params_.at(0));
    }
    if (method == "eth_getTransactionReceipt") return write_receipt(params_.at(0));
    if (method == "eth_getLogs" && !habits_.no_get_logs) return write_logs(params_.at(0));
    if (!habits_.no_debug_traces) {
      if (method == "debug_traceBlockByHash")
        return write_traces(TRY(block_by_hash(params_.at(0))), true);
      if (method == "debug_traceBlockByNumber")
        return write_traces(TRY(block_by_number(params_.at(0))), true);
    }
    if (!habits_.no_parity_traces) {
      if (method == "trace_block") return write_traces(TRY(block_by_number(params_.at(0))), false);
      if (method == "trace_filter") return write_filtered_traces(params_.at(0));
    }
    if (method == "eth_call") return write_call(params_.at(0), params_.at(1));
    if (method == "devnet_mine") return write_quantity(node_.mine(TRY(block_count())));
    if (method == "devnet_reorg") return write_quantity(TRY(node_.reorg(TRY(block_count()))));
    if (method == "devnet_revert") return write_quantity(TRY(node_.revert(TRY(block_count()))));
    if (method == "devnet_logQueries") return write_quantity(node_.log_queries());
    if (method == "devnet_habits") return replace_habits();
    return refuse(Code::kMethodNotFound, fmt::format("the method {} does not exist", method));
  }

  Result<std::int64_t> block_count() const { return read_block_count(params_.at(0)); }

  Result<> replace_habits() {
    const auto texts = TRY(read_habits(params_));
    TRY(node_.replace_habits(texts));
    json_.raw("true");
    return {};
  }

  Result<> write_quantity(std::int64_t value) {
    json_.quantity(value);
    return {};
  }

  Result<> write_block(const std::shared_ptr<const Block>& block) {
    bool full_transactions = false;
    if (params_.at(1).get(full_transactions) != simdjson::SUCCESS) {
      return fail("the second parameter must be true or false");
    }
    if (block) {
      block->write(json_, full_transactions, habits_);
    } else {
      json_.raw("null");
    }
    return {};
  }

  Result<> write_receipts(const Json& which) {
    const bool is_hash = parse_bytes<32>(text_of(which)).has_value();
    const auto block = TRY(is_hash ? block_by_hash(which) : block_by_number(which));
    if (!block || is_late(block->header().number)) {
      json_.raw("null");
    } else if (is_pruned(block->header().number)) {
      json_.raw("[]");
    } else {
      block->write_receipts(json_, habits_);
    }
    return {};
  }

  Result<> write_receipt(const Json& which) {
    const Word hash = TRY(read_bytes<32>(which, "a transaction hash"));
    const auto block = chain_.find_block_of(hash);
    if (!block || !chain_.is_canonical(*block) || is_late(block->header().number) ||
        is_pruned(block->header().number)) {
      json_.raw("null");
    } else {
      block->write_receipt(json_, hash, habits_);
    }
    return {};
  }

  Result<> write_traces(const std::shared_ptr<const Block>& block, bool is_nested) {
    if (is_nested && text_of(params_.at(1)["tracer"]) != "callTracer")
      return fail("the only tracer is callTracer");
    if (!block) return refuse(Code::kServerError, "block not found");
    return block->write_traces(json_, is_nested, habits_);
  }

  Result<> write_filtered_traces(const Json& query) {
    const TraceFilter filter{TRY(read_choices<20>(query["fromAddress"], "an address")),
                             TRY(read_choices<20>(query["toAddress"], "an address"))};
    const std::int64_t first = TRY(number_of(query["fromBlock"]));
    std::int64_t last = std::min(TRY(number_of(query["toBlock"])), chain_.head());
    if (last - first >= habits_.silent_range) last = -1;
    std::int64_t room = kUnlimited;
    if (!is_absent(query["count"]) && query["count"].get(room) != simdjson::SUCCESS)
      return fail("count must be a number");
    room = std::min(room, habits_.cut_logs);
    json_.raw("[");
    for (std::int64_t number = chain_.skip_empty_blocks(first); number <= last && room > 0;
         number = chain_.skip_empty_blocks(number + 1)) {
      if (stop_.stop_requested()) return refuse(Code::kServerError, "the node is shutting down");
      room -= TRY(chain_.block_at(number)->write_some_traces(json_, filter, room));
      TRY(check_reply_size());
    }
    json_.raw("]");
    return {};
  }

  Result<> write_call(const Json& call, const Json& which) {
    if (!is_absent(params_.at(2))) return fail("state overrides are not supported");
    const Address to = TRY(read_bytes<20>(call["to"], "to"));
    const std::string_view input = text_of(call[is_absent(call["data"]) ? "input" : "data"]);
    std::vector<std::uint8_t> data((input.size() / 2) - (input.size() < 2 ? 0 : 1));
    if (!input.empty() && (!input.starts_with("0x") || !decode_hex(input.substr(2), data)))
      return fail("data must be 0x and hex digits");
    const auto block =
        TRY(is_absent(which) ? Result<std::shared_ptr<const Block>>(chain_.block_at(chain_.head()))
            : which.is_object() ? block_by_hash(which["blockHash"])
                                : block_by_number(which));
    if (!block) return refuse(Code::kServerError, "header not found");
    if (chain_.head() - block->header().number >= habits_.state_depth)
      return refuse(Code::kServerError, "missing trie node");
    const Returned result = TRY(block->call(to, data, habits_));
    if (!result) return refuse(Code::kReverted, "execution reverted");
    json_.raw("\"0x").raw(*result).raw("\"");
    return {};
  }

  Result<> write_logs(const Json& query) {
    node_.count_log_query();
    const LogFilter filter = TRY(read_filter(query));
    out_.reserve(kLogReplyBytes);
    const std::size_t start = out_.size();
    json_.raw("[");
    TRY(is_absent(query["blockHash"]) ? write_logs_of_range(query, filter)
                                      : write_logs_of_hash(query, filter));
    json_.raw("]");
    if (habits_.null_lists && logs_found_ == 0) out_.replace(start, std::string::npos, "null");
    if (habits_.stream_status) {
      json_.raw(R"(,"_streamStatus":)").raw(is_cut() ? R"("truncated")" : R"("complete")");
    }
    return {};
  }

  Result<> write_logs_of_hash(const Json& query, const LogFilter& filter) {
    if (!is_absent(query["fromBlock"]) || !is_absent(query["toBlock"])) {
      return fail("blockHash cannot be combined with fromBlock or toBlock");
    }
    const auto block = habits_.ignores_block_hash ? chain_.block_at(chain_.head())
                                                  : TRY(block_by_hash(query["blockHash"]));
    if (!block || lags_behind(block->header().number)) {
      return refuse(Code::kServerError, "unknown block");
    }
    return add_logs(*block, filter);
  }

  Result<> write_logs_of_range(const Json& query, const LogFilter& filter) {
    const auto bound = [&](std::string_view key) {
      return is_absent(query[key]) ? Result<std::int64_t>(chain_.head()) : number_of(query[key]);
    };
    const std::int64_t first = TRY(bound("fromBlock"));
    std::int64_t last = TRY(bound("toBlock"));
    if (first > last) return fail("fromBlock is after toBlock");
    if (last > chain_.head()) return fail("block range extends beyond current head block");
    if (last - first >= habits_.silent_range) return {};
    if (lags_behind(last)) last = habits_.lagging_head;
    for (std::int64_t number = chain_.skip_empty_blocks(first); number <= last && !is_cut();
         number = chain_.skip_empty_blocks(number + 1)) {
      if (stop_.stop_requested()) return refuse(Code::kServerError, "the node is shutting down");
      TRY(add_logs(*chain_.block_at(number), filter));
    }
    return {};
  }

  Result<> add_logs(const Block& block, const LogFilter& filter) {
    if (omits_logs(block.header().number, filter)) return {};
    logs_found_ += block.write_logs(json_, filter, habits_.cut_logs - logs_found_, habits_);
    return check_log_count(std::min(logs_found_, habits_.cut_logs));
  }

  bool omits_logs(std::int64_t number, const LogFilter& filter) const {
    return is_late(number) || is_pruned(number) || habits_.log_hole.contains(number) ||
           (habits_.filtered_hole.contains(number) && filter.has_conditions());
  }

  bool is_late(std::int64_t number) const { return number >= view_.first_late_block; }
  bool is_pruned(std::int64_t number) const { return number < habits_.pruned_below; }
  bool is_cut() const { return logs_found_ > habits_.cut_logs; }

  // Whether this call falls to the lagging backend, and that lacks the block.
  bool lags_behind(std::int64_t number) {
    return number > habits_.lagging_head && node_.take_lagging_answer();
  }

  std::int64_t finalized() const {
    const std::int64_t number = std::clamp<std::int64_t>(
        chain_.head() - node_.settings().finality_depth, 0, habits_.stuck_finality);
    return chain_.skips(number) ? number - 1 : number;
  }

  Result<std::int64_t> number_of(const Json& block) const {
    const std::string_view tag = text_of(block);
    if (tag == "earliest") return 0;
    if (tag == "latest" || tag == "pending") return chain_.head();
    if (tag == "finalized" || tag == "safe") return finalized();
    return read_quantity(block, "a block that is not a tag");
  }

  Result<std::shared_ptr<const Block>> block_by_number(const Json& block) {
    const std::int64_t number = TRY(number_of(block));
    if (number > chain_.head()) return nullptr;
    if (!chain_.skips(number)) return chain_.block_at(number);
    if (!habits_.shape.refuses_skipped_heights) return nullptr;
    return refuse(Code::kNullRound, "requested epoch was a null round");
  }

  Result<std::shared_ptr<const Block>> block_by_hash(const Json& hash) const {
    const auto block = chain_.find_block(TRY(read_bytes<32>(hash, "a block hash")));
    return block && habits_.drops_orphans && !chain_.is_canonical(*block) ? nullptr : block;
  }

  Result<> check_log_count(std::int64_t count) {
    const std::int64_t limit = node_.settings().max_logs;
    if (count <= limit) return check_reply_size();
    return refuse(Code::kLimitExceeded, fmt::format("query returned more than {} results", limit));
  }

  Result<> check_reply_size() {
    if (out_.size() <= kMaxReplyBytes) return {};
    return refuse(Code::kLimitExceeded, "response too large");
  }

  std::unexpected<Error> refuse(Code code, std::string message) {
    code_ = code;
    return fail(std::move(message));
  }

  Node& node_;
  View view_;
  const Chain& chain_;
  const Habits& habits_;
  Json params_;
  std::string& out_;
  JsonWriter json_;
  std::stop_token stop_;
  std::int64_t logs_found_ = 0;       // With those that cut-logs leaves out.
  Code code_ = Code::kInvalidParams;  // What a failure is, unless refuse() says otherwise.
};

}  // namespace

void append_error(std::string& out, Code code, std::string_view message) {
  out += fmt::format(R"("error":{{"code":{},"message":)", std::to_underlying(code));
  append_json_string(out, message);
  out += '}';
}

void append_outcome(std::string& out, const Caller& caller, std::string_view method,
                    const Json& params) {
  Call(caller, params, out).answer(method);
}

}  // namespace penstock::devnet
