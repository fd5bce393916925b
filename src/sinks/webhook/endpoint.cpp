#include "sinks/webhook/endpoint.h"

#include <algorithm>
#include <atomic>
#include <chrono>
#include <utility>

#include <fmt/format.h>

#include "base/duration.h"
#include "base/text/json.h"
#include "base/text/text.h"
#include "connector/operation.h"
#include "http/client.h"

namespace penstock::sinks::webhook {
namespace {

using Clock = std::chrono::steady_clock;
using outbox::Chunk;

constexpr std::chrono::seconds kRequestTimeout{300};
constexpr std::chrono::seconds kLongestPause{300};
constexpr int kMostConflicts = 60;  // Some minutes, as the waits grow.
// Far more is read than shown, so that a secret which the reply repeats is whole when it is hidden.
constexpr std::size_t kReplyBytesRead = std::size_t{128} << 10U;
constexpr std::size_t kReplyBytesShown = 200;

std::string body_of(const arrow::RecordBatch& rows, const Endpoint& endpoint) {
  const connector::OperationReader operations(rows);
  std::string body = endpoint.sends_bare_rows ? "" : "[";
  for (std::int64_t row = 0; row < rows.num_rows(); ++row) {
    if (row > 0) body += ',';
    if (endpoint.wraps_rows) {
      body += fmt::format(R"({{"metadata":{{"op":"{}"}},"data":)", operations.at(row));
    }
    append_json_row(body, rows, row);
    if (endpoint.wraps_rows) body += '}';
  }
  if (!endpoint.sends_bare_rows) body += ']';
  return body;
}

std::string describe(const http::Response& response, const http::Url& url) {
  const std::string words = on_one_line(url.redact(response.body).substr(0, kReplyBytesShown));
  return fmt::format("{} answered HTTP {}{}{}", url.origin(), response.status,
                     trim(words).empty() ? "" : ": ", trim(words));
}

std::unexpected<Error> error_for(const http::Failure& failure, const http::Url& url) {
  using Kind = http::Failure::Kind;
  if (failure.kind == Kind::kStopped) return stopped();
  std::string message = fmt::format("cannot post to {}: {}", url.origin(), failure.message);
  if (failure.kind == Kind::kUntrusted) {
    return fail(std::move(message),
                "check 'url'; to trust a private authority, name its certificate in SSL_CERT_FILE");
  }
  return failure.kind == Kind::kBadRequest ? fail(std::move(message))
                                           : fail_for_now(std::move(message));
}

std::string remedy_for(int status) {
  if (status == 401 || status == 403) return "check 'secret_name' and 'headers'";
  if (status == 404 || status == 405) return "check 'url', which must take a POST";
  if (status == 409) return "have the receiver answer 2xx to a request that it has handled already";
  if (status == 413) return "lower 'batch_size'";
  return "mend the receiver and run again, or set 'skip_on_error: true' to drop such rows";
}

// What the senders of one sink have in common.
struct Route {
  Endpoint endpoint;
  Log log;
  std::shared_ptr<http::Transport> transport = http::make_client();
  std::atomic<std::int64_t> dropped_rows = 0;
};

class Poster final : public outbox::Sender {
 public:
  explicit Poster(Route& route) : route_(route), endpoint_(route.endpoint) {}

  Result<> send(const Chunk& chunk, std::stop_token stop) override {
    const auto pause = std::chrono::ceil<std::chrono::milliseconds>(not_before_ - Clock::now());
    if (pause.count() > 0 && !sleep_for(pause, stop)) return stopped();
    http::Request request = TRY(request_for(chunk));
    if (std::exchange(last_id_, chunk.id) != chunk.id) conflicts_ = 0;
    const http::Outcome outcome = route_.transport->send(std::move(request))->wait(stop);
    if (!outcome) return error_for(outcome.error(), endpoint_.url);
    return judge(*outcome, chunk);
  }

 private:
  Result<http::Request> request_for(const Chunk& chunk) const {
    http::Request request{.url = endpoint_.url,
                          .headers = endpoint_.headers,
                          .body = body_of(*chunk.rows, endpoint_),
                          .timeout = kRequestTimeout,
                          .max_reply_bytes = kReplyBytesRead,
                          .status_suffices = true};
    request.headers.push_back({"Idempotency-Key", chunk.id});
    if (endpoint_.signing_key) {
      // The time of this attempt, not of the chunk: receivers refuse an old one as a replay.
      const auto now = std::chrono::floor<std::chrono::seconds>(std::chrono::system_clock::now());
      const auto proof = TRY(endpoint_.signing_key->sign(chunk.id, now, request.body));
      request.headers.insert(request.headers.end(), proof.begin(), proof.end());
    }
    return request;
  }

  Result<> judge(const http::Response& response, const Chunk& chunk) {
    const int status = response.status;
    if (status / 100 == 2) return {};
    if (status / 100 == 3) {
      return fail(fmt::format("{} answered HTTP {}, a redirect, which is not followed",
                              endpoint_.url.origin(), status),
                  "set 'url' to the final address; check its scheme and any closing slash");
    }
    std::string message = describe(response, endpoint_.url);
    // A receiver that honours Idempotency-Key says so while it still handles an earlier attempt.
    const bool is_conflict_with_earlier =
        status == 409 && chunk.is_repeat && ++conflicts_ <= kMostConflicts;
    const bool may_pass =
        status == 408 || is_conflict_with_earlier || status == 429 || status / 100 == 5;
    if (may_pass && response.retry_after.count() > 0) {
      const auto pause = std::min(response.retry_after, kLongestPause);
      not_before_ = Clock::now() + pause;
      message += fmt::format("; its Retry-After holds the next request for {} s", pause.count());
    }
    if (endpoint_.skips_on_error && !chunk.is_dead_letter) {
      const std::int64_t rows = chunk.rows->num_rows();
      route_.log.warn("sink '{}' dropped {} row{} ({} in this run) under skip_on_error: {}",
                      endpoint_.sink, rows, rows == 1 ? "" : "s", route_.dropped_rows += rows,
                      message);
      return {};
    }
    if (may_pass) return fail_for_now(std::move(message));
    const Result<> refusal = fail(std::move(message), remedy_for(status));
    // Any other status is about the address, the credentials or the request as such.
    const bool is_about_body = status == 400 || status == 413 || status == 422;
    return is_about_body ? outbox::blame_a_row(refusal) : refusal;
  }

  Route& route_;
  const Endpoint& endpoint_;
  Clock::time_point not_before_;
  std::string last_id_;
  int conflicts_ = 0;
};

class Hook final : public outbox::Receiver {
 public:
  Hook(Endpoint endpoint, Log log) : route_{std::move(endpoint), std::move(log)} {}

  // Any request might set something off at the other end, so none is made without rows.
  Result<> check(std::stop_token /*stop*/) override { return {}; }
  Result<outbox::Incarnation> prepare(std::stop_token /*stop*/) override { return {}; }
  std::unique_ptr<outbox::Sender> sender() override { return std::make_unique<Poster>(route_); }

 private:
  Route route_;
};

}  // namespace

std::unique_ptr<outbox::Receiver> receiver_at(Endpoint endpoint, Log log) {
  return std::make_unique<Hook>(std::move(endpoint), std::move(log));
}

}  // namespace penstock::sinks::webhook
