#include "devnet/rpc.h"

#include <algorithm>
#include <cstddef>
#include <string_view>
#include <utility>
#include <vector>

#include <fmt/format.h>

#include "base/json.h"
#include "devnet/json_reader.h"

namespace penstock::devnet {
namespace {

constexpr std::size_t kMaxBatchSize = 1'000;
constexpr std::size_t kMaxReplyBytes = std::size_t{256} << 20U;
constexpr std::int64_t kMaxBlocksPerCall = 1'000'000;
constexpr std::size_t kMaxTopics = 4;
// Room for the default limit of logs. Pages that stay untouched cost nothing; growing would copy.
constexpr std::size_t kLogReplyBytes = std::size_t{8} << 20U;

enum class Code : std::int16_t {
  kParseError = -32'700,
  kInvalidRequest = -32'600,
  kMethodNotFound = -32'601,
  kInvalidParams = -32'602,
  kServerError = -32'000,
  kLimitExceeded = -32'005,
};

void append_error(std::string& out, Code code, std::string_view message) {
  out += fmt::format(R"("error":{{"code":{},"message":)", std::to_underlying(code));
  append_json_string(out, message);
  out += '}';
}

void append_refusal(std::string& out, Code code, std::string_view message) {
  out += R"({"jsonrpc":"2.0","id":null,)";
  append_error(out, code, message);
  out += '}';
}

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

// One call of a method, against the chain as it was when the call began.
class Call {
 public:
  Call(Node& node, Json params, std::string& out, std::stop_token stop)
      : node_(node),
        chain_(node.chain()),
        params_(std::move(params)),
        out_(out),
        json_(out),
        stop_(std::move(stop)) {}

  // Appends the reply's "result" or "error" member.
  void answer(std::string_view method) {
    const std::size_t start = out_.size();
    json_.raw(R"("result":)");
    if (const Result<> done = dispatch(method); !done) {
      out_.resize(start);
      append_error(out_, code_, done.error().message);
    }
  }

 private:
  Result<> dispatch(std::string_view method) {
    TRY(check_reply_size());
    if (method == "eth_chainId") return write_quantity(node_.settings().chain_id);
    if (method == "eth_blockNumber") return write_quantity(chain_->head());
    if (method == "eth_getBlockByNumber") return write_block(TRY(block_by_number(params_.at(0))));
    if (method == "eth_getBlockByHash") return write_block(TRY(block_by_hash(params_.at(0))));
    if (method == "eth_getBlockReceipts") return write_receipts(params_.at(0));
    if (method == "eth_getLogs") return write_logs(params_.at(0));
    if (method == "devnet_mine") return mine(params_.at(0));
    if (method == "devnet_reorg") return reorg(params_.at(0));
    return refuse(Code::kMethodNotFound, fmt::format("the method {} does not exist", method));
  }

  Result<> mine(const Json& count) {
    const std::int64_t blocks = TRY(read_block_count(count));
    return write_quantity(node_.mine(blocks));
  }

  Result<> reorg(const Json& count) {
    const std::int64_t depth = TRY(read_block_count(count));
    return write_quantity(TRY(node_.reorg(depth)));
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
      block->write(json_, full_transactions);
    } else {
      json_.raw("null");
    }
    return {};
  }

  Result<> write_receipts(const Json& which) {
    const bool is_hash = parse_bytes<32>(text_of(which)).has_value();
    if (const auto block = TRY(is_hash ? block_by_hash(which) : block_by_number(which))) {
      block->write_receipts(json_);
    } else {
      json_.raw("null");
    }
    return {};
  }

  Result<> write_logs(const Json& query) {
    const LogFilter filter = TRY(read_filter(query));
    out_.reserve(kLogReplyBytes);
    json_.raw("[");
    TRY(is_absent(query["blockHash"]) ? write_logs_of_range(query, filter)
                                      : write_logs_of_hash(query, filter));
    json_.raw("]");
    return {};
  }

  Result<> write_logs_of_hash(const Json& query, const LogFilter& filter) {
    if (!is_absent(query["fromBlock"]) || !is_absent(query["toBlock"])) {
      return fail("blockHash cannot be combined with fromBlock or toBlock");
    }
    const auto block = TRY(block_by_hash(query["blockHash"]));
    if (!block) return refuse(Code::kServerError, "unknown block");
    return check_log_count(block->write_logs(json_, filter));
  }

  Result<> write_logs_of_range(const Json& query, const LogFilter& filter) {
    const auto bound = [&](std::string_view key) {
      return is_absent(query[key]) ? Result<std::int64_t>(chain_->head()) : number_of(query[key]);
    };
    const std::int64_t first = TRY(bound("fromBlock"));
    const std::int64_t last = TRY(bound("toBlock"));
    if (first > last) return fail("fromBlock is after toBlock");
    if (last > chain_->head()) return fail("block range extends beyond current head block");
    std::int64_t count = 0;
    for (std::int64_t number = chain_->skip_empty_blocks(first); number <= last;
         number = chain_->skip_empty_blocks(number + 1)) {
      if (stop_.stop_requested()) return refuse(Code::kServerError, "the node is shutting down");
      count += chain_->block_at(number)->write_logs(json_, filter);
      TRY(check_log_count(count));
    }
    return {};
  }

  Result<std::int64_t> number_of(const Json& block) const {
    const std::string_view tag = text_of(block);
    if (tag == "earliest") return 0;
    if (tag == "latest" || tag == "pending") return chain_->head();
    if (tag == "finalized" || tag == "safe") {
      return std::max<std::int64_t>(0, chain_->head() - node_.settings().finality_depth);
    }
    return read_quantity(block, "a block that is not a tag");
  }

  Result<std::shared_ptr<const Block>> block_by_number(const Json& block) const {
    const std::int64_t number = TRY(number_of(block));
    return number <= chain_->head() ? chain_->block_at(number) : nullptr;
  }

  Result<std::shared_ptr<const Block>> block_by_hash(const Json& hash) const {
    return chain_->find_block(TRY(read_bytes<32>(hash, "a block hash")));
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
  std::shared_ptr<const Chain> chain_;
  Json params_;
  std::string& out_;
  JsonWriter json_;
  std::stop_token stop_;
  Code code_ = Code::kInvalidParams;  // What a failure is, unless refuse() says otherwise.
};

// Appends nothing for a notification, which is a request with no id.
void append_reply(std::string& out, Node& node, simdjson::dom::element request,
                  const std::stop_token& stop) {
  const std::string_view method = text_of(request["method"]);
  const Json params = request["params"];
  if (method.empty() || !(is_absent(params) || params.is_array())) {
    return append_refusal(out, Code::kInvalidRequest,
                          "a request needs a method, and its params must be an array");
  }
  simdjson::dom::element id;
  if (request["id"].get(id) != simdjson::SUCCESS) {
    std::string unsent;
    return Call(node, params, unsent, stop).answer(method);
  }
  out += fmt::format(R"({{"jsonrpc":"2.0","id":{},)", simdjson::minify(id));
  Call(node, params, out, stop).answer(method);
  out += '}';
}

void append_batch_reply(std::string& out, Node& node, simdjson::dom::array batch,
                        const std::stop_token& stop) {
  if (batch.size() == 0 || batch.size() > kMaxBatchSize) {
    return append_refusal(out, Code::kInvalidRequest,
                          fmt::format("a batch must hold 1 to {} requests", kMaxBatchSize));
  }
  for (const simdjson::dom::element request : batch) {
    const std::size_t start = out.size();
    out += start == 0 ? '[' : ',';
    append_reply(out, node, request, stop);
    if (out.size() == start + 1) out.pop_back();
  }
  if (!out.empty()) out += ']';
}

}  // namespace

std::string answer_rpc(Node& node, const std::string& request, std::stop_token stop) {
  std::string reply;
  simdjson::dom::parser parser;
  simdjson::dom::element document;
  simdjson::dom::array batch;
  if (parser.parse(request).get(document) != simdjson::SUCCESS) {
    append_refusal(reply, Code::kParseError, "the request is not valid JSON");
  } else if (document.get(batch) == simdjson::SUCCESS) {
    append_batch_reply(reply, node, batch, stop);
  } else {
    append_reply(reply, node, document, stop);
  }
  return reply;
}

}  // namespace penstock::devnet
