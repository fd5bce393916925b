#include "evm/rpc/rpc_client.h"

#include <algorithm>
#include <iterator>
#include <ranges>

#include <fmt/format.h>

#include "base/duration.h"
#include "base/text/text.h"

namespace penstock::evm {
namespace {

using Kind = Fault::Kind;

constexpr std::size_t kMaxQuotedBytes = 300;
constexpr std::int64_t kMostIds = 1'000'000'000;  // Some nodes keep an id in 32 bits.
constexpr std::int64_t kInvalidRequest = -32600;
// Splitting a batch this small only adds requests, unless the node counts each call.
constexpr std::size_t kSmallBatch = 4;
constexpr int kRepeatsBeforeSplitting = 3;
constexpr int kFailuresBeforeSingleCall = 3;

std::string encode(std::span<const Call> calls, std::span<const std::size_t> chosen,
                   std::int64_t last_id) {
  std::string body = chosen.size() > 1 ? "[" : "";
  for (std::size_t i = 0; i < chosen.size(); ++i) {
    const Call& call = calls[chosen[i]];
    fmt::format_to(std::back_inserter(body),
                   R"({}{{"jsonrpc":"2.0","id":{},"method":"{}","params":{}}})", i > 0 ? "," : "",
                   ++last_id, call.method, call.params);
  }
  return chosen.size() > 1 ? body + "]" : body;
}

bool has_fault(std::span<const Answer> answers, Kind kind) {
  return std::ranges::any_of(answers, [&](const Answer& answer) { return is_fault(answer, kind); });
}

bool is_served(const Answer& answer) {
  return !std::holds_alternative<Fault>(answer) || is_fault(answer, Kind::kBehind) ||
         is_fault(answer, Kind::kReverted);
}

bool may_be_about_batch(const Answer& answer) {
  // Status 413 may be, but a node that says what is too wide has read the call.
  if (is_fault(answer, Kind::kTooWide)) return std::get<Fault>(answer).is_only_status;
  return is_fault(answer, Kind::kUnknown) || is_fault(answer, Kind::kDenied) ||
         is_fault(answer, Kind::kDisabled);
}

// Which of a request's calls to send again. Every repeat follows a rate limit, which slows down
// until it fails, or some success, or leads to smaller batches; so they end.
std::vector<bool> worth_repeating(std::span<const Answer> answers, bool belong_together) {
  const bool is_batch = answers.size() > 1;
  const bool some_served = std::ranges::any_of(answers, is_served);
  std::vector<bool> again;
  for (const Answer& answer : answers) {
    again.push_back(is_fault(answer, Kind::kRateLimited) ||
                    (is_batch && is_fault(answer, Kind::kUnanswered)) ||
                    (some_served && !belong_together && is_fault(answer, Kind::kUnknown)) ||
                    (is_batch && is_fault(answer, Kind::kBatchTooLarge)));
  }
  if (belong_together && std::ranges::contains(again, true)) again.assign(again.size(), true);
  return again;
}

// Calls that the reply leaves out get its error without an id, if it has one, or else `otherwise`.
std::vector<Answer> match_by_id(std::vector<Envelope> envelopes, std::size_t count,
                                Fault otherwise) {
  std::vector<std::optional<Answer>> matched(count);
  for (auto& [id, answer, bytes] : envelopes) {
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
  if (fault.kind == Kind::kUnknown && status >= 401 && status <= 403) fault.kind = Kind::kDenied;
  if (fault.kind == Kind::kUnknown && status == 413) fault.kind = Kind::kTooWide;
  fault.retry_after = std::max<std::chrono::milliseconds>(fault.retry_after, response.retry_after);
}

std::string printable(std::string text) {
  if (text.size() > kMaxQuotedBytes) text.replace(kMaxQuotedBytes, std::string::npos, "...");
  return on_one_line(text);
}

}  // namespace

std::vector<std::size_t> Exchange::take_calls(std::size_t most) {
  std::vector<std::size_t> chosen;
  if (witness_ && most > 1) {
    chosen.push_back(*witness_);
    std::erase(unsent_, *witness_);
  }
  for (std::size_t bytes = 0; !unsent_.empty() && chosen.size() < most && bytes < kRequestBytes;) {
    chosen.push_back(unsent_.front());
    unsent_.pop_front();
    bytes += calls_[chosen.back()].params.size();
  }
  std::ranges::sort(chosen);
  return chosen;
}

void Exchange::send_again(std::size_t call) {
  if (call != witness_ || !std::ranges::contains(unsent_, call)) unsent_.push_front(call);
}

// The witness's answer is a header only if every request gave that one.
void Exchange::keep(std::size_t call, Answer answer, Reply& reply) {
  Answer& kept = reply.answers[call];
  if (call == witness_ && std::exchange(has_testimony_, true)) {
    const auto* before = std::get_if<BlockHeader>(&kept);
    const auto* now = std::get_if<BlockHeader>(&answer);
    if (before == nullptr && !std::holds_alternative<RawResult>(kept)) return;
    if (before != nullptr && now != nullptr && now->hash != before->hash) answer = NullResult{};
  }
  kept = std::move(answer);
}

Result<Exchange> RpcClient::start(std::vector<Call> calls, std::size_t max_reply_bytes,
                                  Results results) {
  Exchange exchange;
  exchange.calls_ = std::move(calls);
  exchange.unsent_.append_range(std::views::iota(0UZ, exchange.calls_.size()));
  const auto witness = std::ranges::find_if(exchange.calls_, &Call::is_witness);
  if (witness != exchange.calls_.end()) exchange.witness_ = witness - exchange.calls_.begin();
  exchange.max_reply_bytes_ = max_reply_bytes;
  exchange.results_ = results;
  TRY(send_more(exchange));
  return exchange;
}

Result<> RpcClient::send_more(Exchange& exchange) {
  Upstream& upstream = endpoint_->upstream();
  const Load load = endpoint_->load();
  while (!exchange.unsent_.empty() && exchange.parts_.size() < load.requests) {
    if (stop_.stop_requested()) return stopped();
    std::size_t most = upstream.budget->fit(load.batch_calls);
    if (priority_ == Priority::kBackground)
      most = upstream.spare_rate.fit(most, SpareRate::Clock::now());
    std::vector<std::size_t> chosen = exchange.take_calls(most);

    http::Request request = upstream.request;
    // On a socket, a stray answer to an earlier request must match no call.
    const std::int64_t last_id =
        request.url.is_web_socket() ? upstream.last_id.fetch_add(std::ssize(chosen)) % kMostIds : 0;
    request.body = encode(exchange.calls_, chosen, last_id);
    request.max_reply_bytes = exchange.max_reply_bytes_;
    request.permit = TRY(wait_for_permit(chosen.size()));
    for (const std::size_t call : chosen)
      upstream.traffic.add(exchange.calls_[call].method, {.calls = 1});
    exchange.parts_.push_back(
        {std::move(chosen), last_id, Throttle::Clock::now(), transport_->send(std::move(request))});
  }
  return {};
}

Throttle& RpcClient::throttle() const {
  Upstream& upstream = endpoint_->upstream();
  return priority_ == Priority::kLive ? upstream.throttle : upstream.background_throttle;
}

Result<std::shared_ptr<void>> RpcClient::wait_for_permit(std::size_t calls) {
  using Clock = SpareRate::Clock;
  Upstream& upstream = endpoint_->upstream();
  if (priority_ == Priority::kBackground) {
    const auto now = Clock::now();
    const auto wait = upstream.spare_rate.book(calls, now) - now;
    if (wait.count() > 0 && !sleep_for(std::chrono::ceil<std::chrono::milliseconds>(wait), stop_))
      return stopped();
  }
  std::shared_ptr<void> permit;
  do {  // Another request may meet a limit while this one waits for the budget.
    permit.reset();
    TRY(throttle().wait_for_turn(stop_));
    permit = TRY(upstream.budget->admit(calls, stop_, priority_));
  } while (throttle().is_paused());
  upstream.spare_rate.sent(priority_, calls, Clock::now());
  return permit;
}

std::unexpected<Error> RpcClient::error_for_certificate(std::string_view cause) const {
  auto error = fail(fmt::format("{}: {}", endpoint_->url().origin(), cause),
                    "for a private authority, set SSL_CERT_FILE to the file with its certificate");
  // An endpoint that has worked is likely to have its certificate renewed.
  if (endpoint_->upstream().is_verified) error.error().retry = Retry::kBackoff;
  return error;
}

Result<std::vector<Answer>> RpcClient::receive(const Exchange& exchange, const Exchange::Part& part,
                                               Reply& reply) {
  const std::string& origin = endpoint_->url().origin();
  const std::size_t count = part.calls.size();
  auto response = part.pending->wait(stop_);
  if (!response) {
    const auto& [kind, message] = response.error();
    switch (kind) {
      case http::Failure::Kind::kStopped:
        return stopped();
      case http::Failure::Kind::kBadRequest:
        return fail(fmt::format("{}: {}", origin, message));
      case http::Failure::Kind::kUntrusted:
        return error_for_certificate(message);
      case http::Failure::Kind::kConnection:
        return fail_for_now(fmt::format("{}: {}", origin, message));
      case http::Failure::Kind::kTooLarge:
        return match_by_id({}, count, {.kind = Kind::kTooWide, .message = message});
      case http::Failure::Kind::kTimeout:
        return match_by_id({}, count, {.message = message});
    }
  }
  if (response->status / 100 == 3) {
    return fail(fmt::format("{} answers with a redirect (HTTP {})", origin, response->status),
                "redirects are not followed; set the endpoint to the final address");
  }

  reply.bytes += response->body.size();
  std::string& body = reply.bodies.emplace_back(std::move(response->body));
  auto envelopes = parser_.parse(body, exchange.results_);
  std::size_t uncounted = body.size();
  const auto count_bytes = [&](std::size_t call, std::size_t bytes) {
    uncounted -= bytes;
    endpoint_->upstream().traffic.add(exchange.calls_[call].method,
                                      {.bytes = static_cast<std::int64_t>(bytes)});
  };
  for (Envelope& each : envelopes ? std::span(*envelopes) : std::span<Envelope>()) {
    if (each.id) each.id = std::max(*each.id, part.last_id_before) - part.last_id_before;
    if (each.id >= 1 && std::cmp_less_equal(*each.id, count))
      count_bytes(part.calls[static_cast<std::size_t>(*each.id - 1)], each.bytes);
  }
  count_bytes(part.calls.back(), uncounted);

  Fault otherwise{.kind = Kind::kUnanswered, .message = "the reply leaves this call unanswered"};
  if (!envelopes) otherwise = {.message = "the reply is malformed: " + envelopes.error()};
  if (response->status != 200) {
    otherwise = {.message = fmt::format("HTTP {}", response->status), .is_only_status = true};
  }
  auto answers = match_by_id(std::move(envelopes).value_or(std::vector<Envelope>{}), count,
                             std::move(otherwise));
  for (auto& answer : answers) {
    if (auto* fault = std::get_if<Fault>(&answer)) apply_status(*response, *fault);
  }
  return answers;
}

void RpcClient::note_answers(const Exchange& exchange, const Exchange::Part& part,
                             const Result<std::vector<Answer>>& answers) const {
  if (!answers && answers.error().retry == Retry::kStopped) return;
  Upstream& upstream = endpoint_->upstream();
  for (std::size_t i = 0; i < part.calls.size(); ++i) {
    upstream.traffic.add(exchange.calls_[part.calls[i]].method, {.ended = 1});
    if (!answers || !is_served((*answers)[i])) {
      upstream.traffic.add(exchange.calls_[part.calls[i]].method, {.errors = 1});
    } else if (const auto* header = std::get_if<BlockHeader>(&(*answers)[i])) {
      upstream.block_times.note(*header);
    }
  }
}

bool RpcClient::may_refuse_batch(const Exchange::Part& part,
                                 const Result<std::vector<Answer>>& answers) {
  if (part.calls.size() == 1) return false;
  Upstream& upstream = endpoint_->upstream();
  if (answers ? !std::ranges::all_of(*answers, may_be_about_batch)
              : answers.error().retry != Retry::kBackoff) {
    upstream.batches_failed = 0;
    return false;
  }
  if (part.calls.size() > upstream.largest_batch_served) return true;
  if (++upstream.batches_failed < kFailuresBeforeSingleCall) return false;
  // It has served such batches, so this is an outage unless a single call still passes.
  upstream.batches_failed = 0;
  const auto single = call({chain_id_call()});
  if (!single || !is_served(single->answers.front())) return false;
  upstream.largest_batch_served = 1;
  return true;
}

Result<> RpcClient::learn_from(const Exchange& exchange, const Exchange::Part& part,
                               std::span<const Answer> answers) {
  const std::string_view method = exchange.calls_[part.calls.back()].method;
  const bool some_served = std::ranges::any_of(answers, is_served);
  const bool is_limited = has_fault(answers, Kind::kRateLimited);
  const bool is_partial = has_fault(answers, Kind::kUnanswered) || (is_limited && some_served);
  const std::size_t half = answers.size() / 2;
  if (answers.size() > 1 && has_fault(answers, Kind::kBatchTooLarge)) {
    endpoint_->limit_batches(half);
  } else if (exchange.fruitless_requests_ >= kRepeatsBeforeSplitting &&
             (is_partial || answers.size() > endpoint_->upstream().largest_batch_served)) {
    endpoint_->lighten_batches(half);
  } else if ((is_partial || !some_served) && answers.size() > kSmallBatch) {
    endpoint_->lighten_batches(std::max(half, kSmallBatch));
  }

  Upstream& upstream = endpoint_->upstream();
  if (some_served) {
    if (priority_ == Priority::kLive) upstream.throttle.passed(/*wholly=*/!is_limited);
    upstream.background_throttle.passed(/*wholly=*/!is_limited);
  }
  if (is_limited) endpoint_->lighten_requests();
  for (const auto& answer : answers) {
    if (is_fault(answer, Kind::kDenied)) return error_for(answer, method);
    if (!is_fault(answer, Kind::kRateLimited)) continue;
    const auto slow_down = [&](Throttle& slowed) {
      return slowed.limited(part.sent_at, std::get<Fault>(answer).retry_after,
                            error_for(answer, method).error().message);
    };
    if (priority_ == Priority::kLive) slow_down(upstream.throttle);
    upstream.spare_rate.refused(priority_, SpareRate::Clock::now());
    if (slow_down(upstream.background_throttle))
      upstream.spare_rate.limited(SpareRate::Clock::now());
  }
  return {};
}

Result<Reply> RpcClient::finish(Exchange exchange) {
  Reply reply{.answers = std::vector<Answer>(exchange.calls_.size())};
  while (!exchange.parts_.empty()) {
    const Exchange::Part part = std::move(exchange.parts_.front());
    exchange.parts_.pop_front();
    Reply received;
    auto outcome = receive(exchange, part, received);
    note_answers(exchange, part, outcome);
    if (may_refuse_batch(part, outcome)) {
      endpoint_->lighten_batches(
          std::max<std::size_t>(part.calls.size() / 2, endpoint_->upstream().largest_batch_served));
      exchange.was_split_ = true;
      for (const std::size_t call : part.calls | std::views::reverse) exchange.send_again(call);
      TRY(send_more(exchange));
      continue;
    }
    if (!outcome) return std::unexpected(std::move(outcome).error());
    std::vector<Answer>& answers = *outcome;
    if (std::ranges::any_of(answers, is_served)) {
      endpoint_->served_batch(answers.size(), std::exchange(exchange.was_split_, false));
    }
    TRY(learn_from(exchange, part, answers));
    const std::vector<bool> again = worth_repeating(answers, exchange.witness_.has_value());
    for (std::size_t i = answers.size(); i-- > 0;) {
      if (again[i]) {
        exchange.send_again(part.calls[i]);
      } else {
        exchange.keep(part.calls[i], std::move(answers[i]), reply);
      }
    }
    ++exchange.fruitless_requests_;
    if (std::ranges::contains(again, false)) {
      exchange.fruitless_requests_ = 0;
      reply.bytes += received.bytes;
      reply.bodies.splice(reply.bodies.end(), received.bodies);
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

Result<Reply> RpcClient::call_if_allowed(std::vector<Call> calls, std::size_t max_reply_bytes) {
  return finish_if_allowed(TRY(start(std::move(calls), max_reply_bytes)));
}

Result<Reply> RpcClient::finish_if_allowed(Exchange exchange) {
  const std::size_t count = exchange.calls_.size();
  auto reply = finish(std::move(exchange));
  if (reply || reply.error().kind != Error::Kind::kRefused) return reply;
  return Reply{.answers = std::vector<Answer>(count, Fault{.kind = Kind::kDenied})};
}

Result<std::optional<BlockHeader>> RpcClient::header_in(const Answer& answer,
                                                        std::optional<std::int64_t> number) const {
  if (is_not_yet(answer)) return std::nullopt;
  const auto* header = std::get_if<BlockHeader>(&answer);
  if (header != nullptr && header->number == number.value_or(header->number)) return *header;
  return error_for(answer, number ? fmt::format("block {}", *number) : "a block");
}

std::nullopt_t RpcClient::not_yet(std::string cause) {
  cause_of_wait_ = fmt::format("{} {}", endpoint_->url().origin(), cause);
  return std::nullopt;
}

std::unexpected<Error> RpcClient::error_for(const Answer& answer,
                                            std::string_view asked_for) const {
  const http::Url& url = endpoint_->url();
  const auto* fault = std::get_if<Fault>(&answer);
  const std::string cause = fault != nullptr ? printable(url.redact(fault->message))
                                             : "the answer is not what was asked for";
  std::string message = fmt::format("{}, asked for {}: {}", url.origin(), asked_for, cause);
  const auto refusal = [&](std::string hint) {
    return std::unexpected(Error{
        .message = std::move(message), .hint = std::move(hint), .kind = Error::Kind::kRefused});
  };
  switch (fault != nullptr ? fault->kind : Kind::kUnknown) {
    case Kind::kDenied:
      return refusal(
          "the endpoint denies access; check the API key in its address or headers, and its plan");
    case Kind::kPruned:
      return refusal(
          fmt::format("the node no longer has these blocks; use an archive node or a later {}",
                      priority_ == Priority::kLive ? "start_at" : "backfill_from"));
    case Kind::kDisabled:
      return refusal("use an endpoint or a plan that offers this method");
    default:
      return fail_for_now(std::move(message));
  }
}

}  // namespace penstock::evm
