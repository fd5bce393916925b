#include "evm/chain/head_subscription.h"

#include <algorithm>
#include <utility>

#include <fmt/format.h>
#include <simdjson.h>

#include "evm/rpc/reply_parser.h"

namespace penstock::evm {
namespace {

constexpr std::string_view kSubscribe = "eth_subscribe";
constexpr std::size_t kMaxAnnouncementBytes = std::size_t{4} << 20U;
constexpr std::chrono::minutes kLongestPatience{5};

std::optional<BlockHeader> announced_in(std::string_view message) {
  simdjson::dom::parser parser;
  simdjson::dom::object result;
  if (parser.parse(message.data(), message.size())["params"]["result"].get(result) !=
      simdjson::SUCCESS) {
    return std::nullopt;
  }
  std::string reply = fmt::format(R"({{"id":1,"result":{}}})", simdjson::minify(result));
  reply.reserve(reply.size() + http::kBodyPadding);
  auto envelopes = ReplyParser().parse(reply);
  auto* header = envelopes ? std::get_if<BlockHeader>(&envelopes->front().answer) : nullptr;
  return header == nullptr ? std::nullopt : std::optional(std::move(*header));
}

}  // namespace

void HeadSubscription::hear(std::optional<std::string_view> message) {
  if (!message) {
    ended_at_ = Clock::now();
    return heads_.forget_announcements();
  }
  traffic_.add(kSubscribe, {.bytes = std::ssize(*message)});
  if (auto header = announced_in(*message)) {
    has_heard_ = true;
    last_block_heard_ = header->number;
    heads_.announce(*std::move(header));
  }
}

HeadPoll::Clock::time_point HeadSubscription::next_attempt() const {
  const auto since = std::min(ended_at_.load(), doubted_at_.load());
  return since == kNever ? kNever : since + patience_.load();
}

void HeadSubscription::keep_up(http::Transport& transport, const http::Request& blank) {
  if (!blank.url.is_web_socket()) return;
  const auto poll = heads_.newest();
  const auto now = Clock::now();
  const std::scoped_lock lock(mutex_);
  if (has_heard_.exchange(false)) {
    if (std::exchange(has_warned_, false))
      log_.info("{} announces blocks again", blank.url.origin());
    patience_ = kFirstPatience;
  }
  if (socket_) {
    const bool has_missed =
        poll && poll->moved_at > began_at_ && poll->head.number > last_block_heard_;
    doubted_at_ = has_missed ? std::min(doubted_at_.load(), now) : kNever;
    if (now < next_attempt()) return;
    if (patience_.load() > kFirstPatience && !std::exchange(has_warned_, true))
      log_.warn("{} does not announce its blocks, so it is polled", blank.url.origin());
    patience_ = std::min<Clock::duration>(2 * patience_.load(), kLongestPatience);
    socket_.reset();
    heads_.forget_announcements();
  }
  ended_at_ = doubted_at_ = kNever;
  began_at_ = now;
  http::Request request = blank;
  request.body =
      fmt::format(R"({{"jsonrpc":"2.0","id":1,"method":"{}","params":["newHeads"]}})", kSubscribe);
  request.max_reply_bytes = kMaxAnnouncementBytes;
  request.listener = [this](std::optional<std::string_view> message) { hear(message); };
  traffic_.add(kSubscribe, {.calls = 1, .ended = 1});
  socket_ = transport.send(std::move(request));
}

}  // namespace penstock::evm
