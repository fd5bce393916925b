#include "webhook/exchange.h"

#include <algorithm>
#include <utility>

#include <fmt/format.h>

#include "base/duration.h"
#include "base/text/json.h"
#include "base/text/text.h"
#include "connector/operation.h"

namespace penstock::webhook {
namespace {

using Clock = std::chrono::steady_clock;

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

std::unexpected<Error> error_for(const http::Failure& failure, const http::Url& url) {
  using Kind = http::Failure::Kind;
  if (failure.kind == Kind::kStopped) return stopped();
  std::string message = fmt::format("cannot post to {}: {}", url.origin(), failure.message);
  if (failure.kind == Kind::kUntrusted) {
    return fail(std::move(message),
                "check 'url'; to trust a private authority, name its certificate in SSL_CERT_FILE");
  }
  if (failure.kind == Kind::kTooLarge) return fail(std::move(message), "lower 'batch_size'");
  return failure.kind == Kind::kBadRequest ? fail(std::move(message))
                                           : fail_for_now(std::move(message));
}

std::string remedy_for(int status) {
  if (status == 401 || status == 403) return "check 'secret_name' and 'headers'";
  if (status == 404 || status == 405) return "check 'url', which must take a POST";
  if (status == 409) return "have the receiver answer 2xx to a request that it has handled already";
  if (status == 413) return "lower 'batch_size'";
  return "";
}

}  // namespace

Result<http::Request> request_for(const Endpoint& endpoint, const arrow::RecordBatch& rows,
                                  const std::string& id) {
  http::Request request{.url = endpoint.url,
                        .headers = endpoint.headers,
                        .body = body_of(rows, endpoint),
                        .timeout = kRequestTimeout,
                        .max_reply_bytes = kReplyBytesRead,
                        .status_suffices = true};
  request.headers.push_back({"Idempotency-Key", id});
  if (endpoint.signing_key) {
    // The time of this attempt, not of the first: receivers refuse an old one as a replay.
    const auto now = std::chrono::floor<std::chrono::seconds>(std::chrono::system_clock::now());
    request.headers.append_range(TRY(endpoint.signing_key->sign(id, now, request.body)));
  }
  return request;
}

std::string quote(const Endpoint& endpoint, std::string_view reply) {
  const std::string redacted = endpoint.url.redact(reply.substr(0, kReplyBytesRead));
  return std::string(trim(on_one_line(redacted.substr(0, kReplyBytesShown))));
}

Result<> RetryRules::wait(std::stop_token stop) const {
  const auto pause = std::chrono::ceil<std::chrono::milliseconds>(not_before_ - Clock::now());
  if (pause.count() > 0 && !sleep_for(pause, std::move(stop))) return stopped();
  return {};
}

Result<http::Response> RetryRules::judge(http::Outcome outcome, const std::string& id,
                                         bool is_repeat) {
  if (std::exchange(last_id_, id) != id) conflicts_ = 0;
  if (!outcome) return error_for(outcome.error(), endpoint_.url);
  const int status = outcome->status;
  if (status / 100 == 2) return *std::move(outcome);
  std::string message = fmt::format("{} answered HTTP {}", endpoint_.url.origin(), status);
  if (status / 100 == 3) {
    return fail(message + ", a redirect, which is not followed",
                "set 'url' to the final address; check its scheme and any closing slash");
  }
  if (const std::string words = quote(endpoint_, outcome->body); !words.empty())
    message += ": " + words;
  // A receiver that honours Idempotency-Key says so while it still handles an earlier attempt.
  const bool is_conflict_with_earlier =
      status == 409 && is_repeat && ++conflicts_ <= kMostConflicts;
  const bool may_pass =
      status == 408 || is_conflict_with_earlier || status == 429 || status / 100 == 5;
  if (may_pass && outcome->retry_after.count() > 0) {
    const auto pause = std::min(outcome->retry_after, kLongestPause);
    not_before_ = Clock::now() + pause;
    message += fmt::format("; its Retry-After holds the next request for {} s", pause.count());
  }
  auto failure =
      may_pass ? fail_for_now(std::move(message)) : fail(std::move(message), remedy_for(status));
  failure.error().code = std::to_string(status);
  return failure;
}

}  // namespace penstock::webhook
