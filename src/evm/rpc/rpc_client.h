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
#include <utility>
#include <vector>

#include "base/error.h"
#include "evm/rpc/calls.h"
#include "evm/rpc/endpoint.h"
#include "evm/rpc/reply_parser.h"
#include "http/transport.h"

namespace penstock::evm {

inline constexpr std::size_t kMaxReplyBytes = std::size_t{32} << 20U;
// A request ends with the call that takes it past this. Nodes refuse 5 MiB, and gateways less.
inline constexpr std::size_t kRequestBytes = std::size_t{768} << 10U;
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
    std::vector<std::size_t> calls;  // Indexes into `calls_`.
    std::int64_t last_id_before = 0;
    Throttle::Clock::time_point sent_at;
    std::unique_ptr<http::Pending> pending;
  };

  // Takes the calls of the next request from `unsent_`: at most `most`, and not too many bytes.
  std::vector<std::size_t> take_calls(std::size_t most);
  void send_again(std::size_t call);
  void keep(std::size_t call, Answer answer, Reply& reply);

  std::vector<Call> calls_;
  std::optional<std::size_t> witness_;
  bool has_testimony_ = false;
  std::size_t max_reply_bytes_ = 0;
  Results results_ = Results::kTyped;
  std::deque<std::size_t> unsent_;
  int fruitless_requests_ = 0;  // In a row.
  bool was_split_ = false;      // After a batch failed as a whole.
  std::deque<Part> parts_;
};

// Talks JSON-RPC to one endpoint, in batches of a size that it accepts. For one thread.
//
// Calls that meet a rate limit, or fail in a batch that otherwise succeeds, are sent again.
// What concerns the endpoint as a whole (no connection, a lasting rate limit, a wrong key) is an
// Error. What concerns a call is a Fault among the answers, since the caller may have a way round
// it.
class RpcClient {
 public:
  RpcClient(http::Transport& transport, Endpoint& endpoint, std::stop_token stop,
            Priority priority = Priority::kLive)
      : transport_(&transport), endpoint_(&endpoint), stop_(std::move(stop)), priority_(priority) {}

  Priority priority() const { return priority_; }
  void set_priority(Priority priority) { priority_ = priority; }

  Endpoint& endpoint() const { return *endpoint_; }
  const std::stop_token& stop() const { return stop_; }

  Result<Exchange> start(std::vector<Call> calls, std::size_t max_reply_bytes = kMaxReplyBytes,
                         Results results = Results::kTyped);
  Result<Reply> finish(Exchange exchange);
  Result<Reply> call(std::vector<Call> calls, std::size_t max_reply_bytes = kMaxReplyBytes,
                     Results results = Results::kTyped);
  // For calls that can be done without: if the endpoint denies them, each answer is a Fault.
  Result<Reply> call_if_allowed(std::vector<Call> calls, std::size_t max_reply_bytes);
  Result<Reply> finish_if_allowed(Exchange exchange);

  // The header in `answer`, checked against `number` if given. Empty if the node lacks the block.
  Result<std::optional<BlockHeader>> header_in(const Answer& answer,
                                               std::optional<std::int64_t> number = {}) const;

  // The error for an answer that is not the wanted one, free of the endpoint's key.
  std::unexpected<Error> error_for(const Answer& answer, std::string_view asked_for) const;
  // For a step that gives nothing for now: notes why, in case that lasts.
  std::nullopt_t not_yet(std::string cause);
  std::string take_cause_of_wait() { return std::exchange(cause_of_wait_, {}); }

 private:
  Result<> send_more(Exchange& exchange);
  Throttle& throttle() const;
  Result<std::shared_ptr<void>> wait_for_permit(std::size_t calls);
  // The answers to one request; a failure of the whole request is repeated for each of its calls.
  Result<std::vector<Answer>> receive(const Exchange& exchange, const Exchange::Part& part,
                                      Reply& reply);
  void note_answers(const Exchange& exchange, const Exchange::Part& part,
                    const Result<std::vector<Answer>>& answers) const;
  // Whether the node may have refused the request for being a batch of that size, in any words.
  bool may_refuse_batch(const Exchange::Part& part, const Result<std::vector<Answer>>& answers);
  // Adapts the load to how a request fared. Fails if the endpoint denies access.
  Result<> learn_from(const Exchange& exchange, const Exchange::Part& part,
                      std::span<const Answer> answers);
  std::unexpected<Error> error_for_certificate(std::string_view cause) const;

  http::Transport* transport_;
  Endpoint* endpoint_;
  std::stop_token stop_;
  Priority priority_;
  ReplyParser parser_;
  std::string cause_of_wait_;
};

}  // namespace penstock::evm
