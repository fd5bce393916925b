#pragma once

#include <cstddef>
#include <cstdint>
#include <deque>
#include <list>
#include <memory>
#include <optional>
#include <span>
#include <stop_token>
#include <string>
#include <string_view>
#include <vector>

#include "base/error.h"
#include "evm/calls.h"
#include "evm/endpoint.h"
#include "evm/reply_parser.h"
#include "http/transport.h"

namespace penstock::evm {

inline constexpr std::size_t kMaxReplyBytes = std::size_t{32} << 20U;
// A single block's logs cannot be split, so they are allowed more.
inline constexpr std::size_t kMaxBlockReplyBytes = std::size_t{256} << 20U;

struct Reply {
  std::vector<Answer> answers;    // One for each call, in the calls' order.
  std::list<std::string> bodies;  // What the logs in `answers` point into.
  std::size_t bytes = 0;
};

// Calls under way. Destroying it cancels them.
class Exchange {
 private:
  friend class RpcClient;

  struct Part {
    std::size_t first = 0;
    std::size_t count = 0;
    std::unique_ptr<http::Pending> pending;
  };

  std::vector<Call> calls_;
  std::size_t max_reply_bytes_ = 0;
  Results results_ = Results::kTyped;
  std::size_t sent_ = 0;
  std::deque<Part> parts_;
};

// Talks JSON-RPC to one endpoint, in batches of a size that it accepts. For one thread.
//
// What concerns the endpoint as a whole (no connection, a rate limit, a wrong key) is an Error.
// What concerns a call is a Fault among the answers, since the caller may have a way round it.
class RpcClient {
 public:
  RpcClient(http::Transport& transport, Endpoint& endpoint, std::stop_token stop)
      : transport_(&transport), endpoint_(&endpoint), stop_(std::move(stop)) {}

  Endpoint& endpoint() const { return *endpoint_; }
  const std::stop_token& stop() const { return stop_; }

  Result<Exchange> start(std::vector<Call> calls, std::size_t max_reply_bytes = kMaxReplyBytes,
                         Results results = Results::kTyped);
  Result<Reply> finish(Exchange exchange);
  Result<Reply> call(std::vector<Call> calls, std::size_t max_reply_bytes = kMaxReplyBytes,
                     Results results = Results::kTyped);

  // The header in `answer`, checked against `number` if given. Empty if the node lacks the block.
  Result<std::optional<BlockHeader>> header_in(const Answer& answer,
                                               std::optional<std::int64_t> number = {}) const;
  // One header for each number. Empty if the node lacks any of the blocks.
  Result<std::optional<std::vector<BlockHeader>>> headers(std::span<const std::int64_t> numbers);

  // The error for an answer that is not the wanted one, free of the endpoint's key.
  std::unexpected<Error> error_for(const Answer& answer, std::string_view asked_for) const;

 private:
  Result<> send_more(Exchange& exchange);
  // The answers to one request; a failure of the whole request is repeated for each of its calls.
  Result<std::vector<Answer>> receive(const Exchange::Part& part, Results results, Reply& reply);
  Result<> check_endpoint_faults(std::span<const Answer> answers, std::string_view method);

  http::Transport* transport_;
  Endpoint* endpoint_;
  std::stop_token stop_;
  ReplyParser parser_;
};

}  // namespace penstock::evm
