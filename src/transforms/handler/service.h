#pragma once

#include <cstddef>
#include <functional>
#include <memory>
#include <stop_token>
#include <string>

#include "base/batch.h"
#include "base/log.h"
#include "http/transport.h"
#include "webhook/endpoint.h"

namespace penstock::transforms {

// A handler's service. Safe to call from several threads.
struct Service {
  // Takes the rows of one request, and the body of its reply.
  using TakeReply = std::function<Result<>(const Batch& sent, const std::string& body)>;

  std::string owner;  // For messages.
  webhook::Endpoint endpoint;
  std::size_t parallelism = 1;
  bool is_patient = true;  // Otherwise somebody waits, and an outage is soon given up.
  Log log;
  std::shared_ptr<http::Transport> transport;

  // Posts the rows in as many requests as it takes, and gives their replies in order. Only a
  // request that has failed is repeated.
  Result<> ask(const Batch& rows, const TakeReply& take, std::stop_token stop) const;
};

}  // namespace penstock::transforms
