#include "evm/rpc_client.h"

#include <algorithm>
#include <iterator>

#include <fmt/format.h>

#include "base/duration.h"
#include "base/text.h"

namespace penstock::evm {
namespace {

using Kind = Fault::Kind;

constexpr std::size_t kMaxQuotedBytes = 300;
constexpr std::int64_t kInvalidRequest = -32600;
// Splitting a batch this small only adds requests, unless the node counts each call.
constexpr std::size_t kSmallBatch = 4;

std::string encode(std::span<const Call> calls) {
  std::string body = calls.size() > 1 ? "[" : "";
  for (std::size_t i = 0; i < calls.size(); ++i) {
    fmt::format_to(std::back_inserter(body),
                   R"({}{{"jsonrpc":"2.0","id":{},"method":"{}","params":{}}})", i > 0 ? "," : "",
                   i + 1, calls[i].method, calls[i].params);
  }
  return calls.size() > 1 ? body + "]" : body;
}

bool is_fault(const Answer& answer, Kind kind) {
  const auto* fault = std::get_if<Fault>(&answer);
  return fault != nullptr && fault->kind == kind;
}

// Calls that the reply leaves out get its error without an id, if it has one, or else `otherwise`.
std::vector<Answer> match_by_id(std::vector<Envelope> envelopes, std::size_t count,
                                Fault otherwise) {
  std::vector<std::optional<Answer>> matched(count);
  for (auto& [id, answer] : envelopes) {
    if (id && *id >= 1 && std::cmp_less_equal(*id, count)) {
      auto& slot = matched[static_cast<std::size_t>(*id - 1)];
      slot =
          slot ? Answer(Fault{.message = "the reply answers one call twice"}) : std::move(answer);
    } else if (auto* fault = std::get_if<Fault>(&answer)) {
      otherwise = std::move(*fault);
      // This is how a node that knows no batches refuses an array.
      if (count > 1 && otherwise.kind == Kind::kUnknown && otherwise.code == kInvalidRequest) {
        otherwise.kind = Kind::kBatchTooLarge;
      }
    }
  }
  std::vector<Answer> answers;
  answers.reserve(count);
  for (auto& slot : matched) answers.push_back(std::move(slot).value_or(otherwise));
  return answers;
}

// The body has the first word: providers send range errors with status 400, 403 or 413.
void apply_status(const http::Response& response, Fault& fault) {
  const int status = response.status;
  if (status == 429) fault.kind = Kind::kRateLimited;
  if (fault.kind == Kind::kUnknown && (status == 401 || status == 403)) fault.kind = Kind::kDenied;
  if (fault.kind == Kind::kUnknown && status == 413) fault.kind = Kind::kTooWide;
  fault.retry_after = std::max<std::chrono::milliseconds>(fault.retry_after, response.retry_after);
}

std::string printable(std::string text) {
  if (text.size() > kMaxQuotedBytes) text.replace(kMaxQuotedBytes, std::string::npos, "...");
  std::ranges::replace_if(text, [](unsigned char byte) { return byte < ' '; }, ' ');
  return repair_utf8(text);
}

}  // namespace

Result<Exchange> RpcClient::start(std::vector<Call> calls, std::size_t max_reply_bytes,
                                  Results results) {
  Exchange exchange;
  exchange.calls_ = std::move(calls);
  exchange.max_reply_bytes_ = max_reply_bytes;
  exchange.results_ = results;
  TRY(send_more(exchange));
  return exchange;
}

Result<> RpcClient::send_more(Exchange& exchange) {
  const Load load = endpoint_->load();
  while (exchange.sent_ < exchange.calls_.size() && exchange.parts_.size() < load.requests) {
    const auto wait = endpoint_->book_request();
    if (stop_.stop_requested() || (wait.count() > 0 && !sleep_for(wait, stop_))) return stopped();
    const std::size_t count = std::min(load.batch_calls, exchange.calls_.size() - exchange.sent_);
    auto pending =
        transport_->send({.url = endpoint_->url(),
                          .headers = {{"Content-Type", "application/json"}},
                          .body = encode(std::span(exchange.calls_).subspan(exchange.sent_, count)),
                          .max_reply_bytes = exchange.max_reply_bytes_});
    exchange.parts_.push_back({exchange.sent_, count, std::move(pending)});
    exchange.sent_ += count;
  }
  return {};
}

Result<std::vector<Answer>> RpcClient::receive(const Exchange::Part& part, Results results,
                                               Reply& reply) {
  const std::string& origin = endpoint_->url().origin();
  auto response = part.pending->wait(stop_);
  if (!response) {
    const auto& [kind, message] = response.error();
    switch (kind) {
      case http::Failure::Kind::kStopped:
        return stopped();
      case http::Failure::Kind::kBadRequest:
        return fail(fmt::format("{}: {}", origin, message));
      case http::Failure::Kind::kConnection:
        return fail_for_now(fmt::format("{}: {}", origin, message));
      case http::Failure::Kind::kTooLarge:
        return match_by_id({}, part.count, {.kind = Kind::kTooWide, .message = message});
      case http::Failure::Kind::kTimeout:
        return match_by_id({}, part.count, {.message = message});
    }
  }
  if (response->status / 100 == 3) {
    return fail(fmt::format("{} answers with a redirect (HTTP {})", origin, response->status),
                "redirects are not followed; set the endpoint to the final address");
  }

  reply.bytes += response->body.size();
  auto envelopes = parser_.parse(reply.bodies.emplace_back(std::move(response->body)), results);
  Fault otherwise{.message = "the reply leaves this call unanswered"};
  if (!envelopes) otherwise.message = "the reply is malformed: " + envelopes.error();
  if (response->status != 200) otherwise.message = fmt::format("HTTP {}", response->status);
  auto answers = match_by_id(std::move(envelopes).value_or(std::vector<Envelope>{}), part.count,
                             std::move(otherwise));
  for (auto& answer : answers) {
    if (auto* fault = std::get_if<Fault>(&answer)) apply_status(*response, *fault);
  }
  return answers;
}

Result<> RpcClient::check_endpoint_faults(std::span<const Answer> answers,
                                          std::string_view method) {
  const auto all_failed = std::ranges::all_of(answers, [](const Answer& answer) {
    return std::holds_alternative<Fault>(answer) && !is_fault(answer, Kind::kBehind);
  });
  const std::size_t half = answers.size() / 2;
  if (all_failed && answers.size() > kSmallBatch) {
    endpoint_->lighten_batches(std::max(half, kSmallBatch));
  }
  for (const auto& answer : answers) {
    if (is_fault(answer, Kind::kDenied)) return error_for(answer, method);
    if (is_fault(answer, Kind::kRateLimited)) {
      if (!all_failed) endpoint_->lighten_batches(half);
      endpoint_->rate_limited(std::get<Fault>(answer).retry_after);
      return error_for(answer, method);
    }
  }
  return {};
}

Result<Reply> RpcClient::finish(Exchange exchange) {
  Reply reply;
  while (!exchange.parts_.empty()) {
    const Exchange::Part part = std::move(exchange.parts_.front());
    exchange.parts_.pop_front();
    auto answers = TRY(receive(part, exchange.results_, reply));
    const auto refuses_batch = [](const Answer& one) {
      return is_fault(one, Kind::kBatchTooLarge);
    };
    if (part.count > 1 && std::ranges::any_of(answers, refuses_batch)) {
      endpoint_->limit_batches(part.count / 2);
      exchange.parts_.clear();
      exchange.sent_ = part.first;
    } else {
      TRY(check_endpoint_faults(answers, exchange.calls_[part.first + part.count - 1].method));
      std::ranges::move(answers, std::back_inserter(reply.answers));
    }
    TRY(send_more(exchange));
  }
  return reply;
}

Result<Reply> RpcClient::call(std::vector<Call> calls, std::size_t max_reply_bytes,
                              Results results) {
  auto exchange = TRY(start(std::move(calls), max_reply_bytes, results));
  return finish(std::move(exchange));
}

Result<std::optional<BlockHeader>> RpcClient::header_in(const Answer& answer,
                                                        std::optional<std::int64_t> number) const {
  if (std::holds_alternative<NullResult>(answer) || is_fault(answer, Kind::kBehind)) {
    return std::nullopt;
  }
  const auto* header = std::get_if<BlockHeader>(&answer);
  if (header != nullptr && header->number == number.value_or(header->number)) return *header;
  return error_for(answer, number ? fmt::format("block {}", *number) : "a block");
}

Result<std::optional<std::vector<BlockHeader>>> RpcClient::headers(
    std::span<const std::int64_t> numbers) {
  std::vector<Call> calls;
  std::ranges::transform(numbers, std::back_inserter(calls), header_by_number);
  const Reply reply = TRY(call(std::move(calls)));
  std::vector<BlockHeader> found;
  for (std::size_t i = 0; i < numbers.size(); ++i) {
    auto header = TRY(header_in(reply.answers[i], numbers[i]));
    if (!header) return std::nullopt;
    found.push_back(*std::move(header));
  }
  return found;
}

std::unexpected<Error> RpcClient::error_for(const Answer& answer,
                                            std::string_view asked_for) const {
  const http::Url& url = endpoint_->url();
  const auto* fault = std::get_if<Fault>(&answer);
  const std::string cause = fault != nullptr ? printable(url.redact(fault->message))
                                             : "the answer is not what was asked for";
  std::string message = fmt::format("{}, asked for {}: {}", url.origin(), asked_for, cause);
  switch (fault != nullptr ? fault->kind : Kind::kUnknown) {
    case Kind::kDenied:
      return fail(std::move(message),
                  "the endpoint denies access; check the API key in its address");
    case Kind::kPruned:
      return fail(std::move(message),
                  "the node no longer has these blocks; use an archive node or a later start_at");
    case Kind::kDisabled:
      return fail(std::move(message), "use an endpoint or a plan that offers this method");
    default:
      return fail_for_now(std::move(message));
  }
}

}  // namespace penstock::evm
