#include "transforms/handler/service.h"

#include <algorithm>
#include <deque>
#include <random>
#include <utility>

#include <fmt/format.h>

#include "base/retry.h"
#include "transforms/row_mapping.h"
#include "webhook/exchange.h"

namespace penstock::transforms {
namespace {

constexpr std::size_t kMostReplyBytes = std::size_t{32} << 20U;

struct Call {
  Batch rows;
  std::string id;
  std::unique_ptr<http::Pending> pending;  // Null between two attempts.
};

class Calls {
 public:
  Calls(const Service& service, std::stop_token stop)
      : service_(service), rules_(service.endpoint), stop_(std::move(stop)) {}

  std::size_t size() const { return under_way_.size(); }

  Result<> start(Batch rows) {
    return send(under_way_.emplace_back(std::move(rows), fmt::format("{}-{}", token_, ++count_)));
  }

  Result<> finish_oldest(const Service::TakeReply& take) {
    Call call = std::move(under_way_.front());
    under_way_.pop_front();
    const auto attempt = [&]() -> Result<http::Response> {
      const bool is_repeat = !call.pending;
      if (is_repeat) TRY(send(call));
      return rules_.judge(std::exchange(call.pending, nullptr)->wait(stop_), call.id, is_repeat);
    };
    auto response = service_.is_patient ? retry(service_.owner, service_.log, stop_, attempt)
                                        : retry_briefly(service_.owner, Log(), stop_, attempt);
    if (response) return take(call.rows, response->body);
    Error error = std::move(response).error();
    error.context.clear();
    if (error.hint.empty()) error.hint = "mend the service, or filter such rows out before it";
    if (call.rows.size() > 1)
      error.message += fmt::format(", for a request of {} rows that begins here", call.rows.size());
    return fail_at(call.rows, 0, std::move(error));
  }

 private:
  static std::string random_token() {
    std::random_device random;
    return fmt::format("{:08x}{:08x}{:08x}{:08x}", random(), random(), random(), random());
  }

  Result<> send(Call& call) {
    TRY(rules_.wait(stop_));
    http::Request request = TRY(webhook::request_for(service_.endpoint, *call.rows.rows, call.id));
    request.max_reply_bytes = kMostReplyBytes;
    request.status_suffices = false;
    call.pending = service_.transport->send(std::move(request));
    return {};
  }

  const Service& service_;
  webhook::RetryRules rules_;
  std::stop_token stop_;
  std::string token_ = random_token();
  std::int64_t count_ = 0;
  std::deque<Call> under_way_;
};

}  // namespace

Result<> Service::ask(const Batch& rows, const TakeReply& take, std::stop_token stop) const {
  const auto overlap = static_cast<std::int64_t>(parallelism);
  const auto fitting = static_cast<std::int64_t>(rows.size() * webhook::kMostBytes / rows.bytes());
  const std::int64_t most = std::clamp<std::int64_t>(
      std::min(fitting, (rows.size() + overlap - 1) / overlap), 1, endpoint.most_rows);
  Calls calls(*this, std::move(stop));
  for (std::int64_t first = 0; first < rows.size(); first += most) {
    if (calls.size() == parallelism) TRY(calls.finish_oldest(take));
    TRY(calls.start(rows.slice(first, std::min(most, rows.size() - first))));
  }
  while (calls.size() > 0) TRY(calls.finish_oldest(take));
  return {};
}

}  // namespace penstock::transforms
