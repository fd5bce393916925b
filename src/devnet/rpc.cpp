#include "devnet/rpc.h"

#include <cstddef>
#include <string>
#include <string_view>
#include <utility>

#include <fmt/format.h>

#include "devnet/json_reader.h"
#include "devnet/methods.h"

namespace penstock::devnet {
namespace {

constexpr std::size_t kMaxBatchSize = 1'000;

void append_refusal(std::string& out, Code code, std::string_view message) {
  out += R"({"jsonrpc":"2.0","id":null,)";
  append_error(out, code, message);
  out += '}';
}

// Appends nothing for a notification, which is a request with no id.
void append_reply(std::string& out, const Caller& caller, simdjson::dom::element request) {
  const std::string_view method = text_of(request["method"]);
  const Json params = request["params"];
  if (method.empty() || !(is_absent(params) || params.is_array())) {
    return append_refusal(out, Code::kInvalidRequest,
                          "a request needs a method, and its params must be an array");
  }
  simdjson::dom::element id;
  if (request["id"].get(id) != simdjson::SUCCESS) {
    std::string unsent;
    return append_outcome(unsent, caller, method, params);
  }
  out += fmt::format(R"({{"jsonrpc":"2.0","id":{},)", simdjson::minify(id));
  append_outcome(out, caller, method, params);
  out += '}';
}

void append_batch_reply(std::string& out, const Caller& caller, simdjson::dom::array batch) {
  if (batch.size() == 0 || batch.size() > kMaxBatchSize) {
    return append_refusal(out, Code::kInvalidRequest,
                          fmt::format("a batch must hold 1 to {} requests", kMaxBatchSize));
  }
  for (const simdjson::dom::element request : batch) {
    const std::size_t start = out.size();
    out += start == 0 ? '[' : ',';
    append_reply(out, caller, request);
    if (out.size() == start + 1) out.pop_back();
  }
  if (!out.empty()) out += ']';
}

}  // namespace

http::Server::Answer answer_rpc(Node& node, const http::Server::Question& question,
                                std::stop_token stop) {
  // Any other path will do, as providers put their keys there.
  const Manner manner = question.path == "/truth" ? Manner::kTruthful : Manner::kHabitual;
  const Caller caller{node, manner, std::move(stop)};
  const View view = node.view(manner);
  if (view.is_rate_limited) return {.status = 429, .body = "Too Many Requests\n"};

  std::string reply;
  simdjson::dom::parser parser;
  simdjson::dom::element document;
  simdjson::dom::array batch;
  if (parser.parse(question.body.data(), question.body.size()).get(document) != simdjson::SUCCESS) {
    append_refusal(reply, Code::kParseError, "the request is not valid JSON");
  } else if (document.get(batch) == simdjson::SUCCESS) {
    if (view.habits.no_batches) return {.status = 400, .body = "Bad Request\n"};
    append_batch_reply(reply, caller, batch);
  } else {
    append_reply(reply, caller, document);
  }
  return {.type = "application/json", .body = std::move(reply)};
}

}  // namespace penstock::devnet
