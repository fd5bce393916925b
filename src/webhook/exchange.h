#pragma once

#include <chrono>
#include <stop_token>
#include <string>

#include <arrow/type_fwd.h>

#include "base/error.h"
#include "http/transport.h"
#include "webhook/endpoint.h"

namespace penstock::webhook {

// For one attempt. `id` is the same whenever these rows are sent again.
Result<http::Request> request_for(const Endpoint& endpoint, const arrow::RecordBatch& rows,
                                  const std::string& id);

// The start of what the service wrote, fit for a message.
std::string quote(const Endpoint& endpoint, std::string_view reply);

// The rules for repeating requests. For one thread.
class RetryRules {
 public:
  explicit RetryRules(const Endpoint& endpoint) : endpoint_(endpoint) {}

  // Waits for as long as a Retry-After has asked.
  Result<> wait(std::stop_token stop) const;
  // The response, if it is a success. The error for a 4xx or 5xx has that status as its code.
  // `is_repeat`: an earlier attempt with this id may have arrived.
  Result<http::Response> judge(http::Outcome outcome, const std::string& id, bool is_repeat);

 private:
  const Endpoint& endpoint_;
  std::chrono::steady_clock::time_point not_before_;
  std::string last_id_;
  int conflicts_ = 0;
};

}  // namespace penstock::webhook
