#include "http/socket_client.h"

#include <algorithm>
#include <condition_variable>
#include <list>
#include <mutex>
#include <thread>
#include <utility>

#include <fmt/format.h>

#include "http/web_socket.h"

namespace penstock::http {
namespace {

using Clock = std::chrono::steady_clock;

constexpr std::chrono::seconds kIdleSocketLife{60};
constexpr int kSwitchingProtocols = 101;

// Shared by a caller and the client's thread. The client's mutex guards the last two fields.
struct Errand {
  Request request;
  std::optional<Outcome> outcome;
  bool is_abandoned = false;
};

struct Line {
  explicit Line(const Request& request) : socket(request) {}

  WebSocket socket;
  std::shared_ptr<Errand> errand;  // Null while it is idle.
  Clock::time_point deadline;
  bool is_open = false;
  bool was_idle = false;
  bool has_ended = false;
};

// The statuses that say as much here as in a reply.
Outcome refused_upgrade(Response response) {
  const int status = response.status;
  if (status / 100 == 3 || (status >= 401 && status <= 403) || status == 429) return response;
  return std::unexpected(
      Failure{Failure::Kind::kConnection,
              fmt::format("it answers HTTP {} where it should open a WebSocket", status)});
}

class SocketClient final : public Transport, public std::enable_shared_from_this<SocketClient> {
 public:
  std::unique_ptr<Pending> send(Request request) override {
    auto errand = std::make_shared<Errand>(std::move(request));
    const std::scoped_lock lock(mutex_);
    submitted_.push_back(errand);
    curl_multi_wakeup(multi_.get());
    return std::make_unique<PendingErrand>(shared_from_this(), std::move(errand));
  }

 private:
  class PendingErrand final : public Pending {
   public:
    PendingErrand(std::shared_ptr<SocketClient> client, std::shared_ptr<Errand> errand)
        : client_(std::move(client)), errand_(std::move(errand)) {}
    PendingErrand(const PendingErrand&) = delete;
    PendingErrand& operator=(const PendingErrand&) = delete;

    ~PendingErrand() override {
      const std::scoped_lock lock(client_->mutex_);
      errand_->is_abandoned = true;
      if (!errand_->outcome) curl_multi_wakeup(client_->multi_.get());
    }

    Outcome wait(std::stop_token stop) override {
      std::unique_lock lock(client_->mutex_);
      if (!client_->finished_.wait(lock, stop, [&] { return errand_->outcome.has_value(); }))
        return std::unexpected(Failure{Failure::Kind::kStopped, "stopped on request"});
      return *std::move(errand_->outcome);
    }

   private:
    std::shared_ptr<SocketClient> client_;
    std::shared_ptr<Errand> errand_;
  };

  void run(std::stop_token stop) {
    const std::stop_callback wake(stop, [this] { curl_multi_wakeup(multi_.get()); });
    while (!stop.stop_requested()) {
      take_orders();
      shake_hands();
      for (Line& line : lines_) {
        if (line.is_open && !line.has_ended) converse(line);
      }
      remove_ended();
      wait_for_work();
    }
    for (Line& line : lines_) line.has_ended = true;
    remove_ended();
  }

  void take_orders() {
    std::unique_lock lock(mutex_);
    for (Line& line : lines_) line.has_ended |= line.errand && line.errand->is_abandoned;
    auto errands = std::exchange(submitted_, {});
    std::erase_if(errands, [](const auto& errand) { return errand->is_abandoned; });
    lock.unlock();
    for (auto& errand : errands) {
      // Always the oldest, so that those which a burst has left over expire.
      const auto idle = std::ranges::find_if(lines_, [&](const Line& line) {
        return !line.errand && !line.has_ended && line.socket.leads_to(errand->request);
      });
      if (idle == lines_.end()) {
        dial(std::move(errand));
      } else {
        assign(*idle, std::move(errand));
      }
    }
  }

  static void assign(Line& line, std::shared_ptr<Errand> errand) {
    line.socket.send(errand->request.body);
    line.deadline = errand->request.listener ? Clock::time_point::max()
                                             : Clock::now() + errand->request.timeout;
    line.errand = std::move(errand);
  }

  void dial(std::shared_ptr<Errand> errand) {
    Line& line = lines_.emplace_back(errand->request);
    assign(line, std::move(errand));
    Transfer& handshake = line.socket.handshake();
    if (auto prepared = handshake.prepare(); !prepared)
      return end(line, std::unexpected(std::move(prepared).error()));
    if (const CURLMcode code = curl_multi_add_handle(multi_.get(), handshake.handle());
        code != CURLM_OK) {
      end(line, std::unexpected(Failure{Failure::Kind::kConnection, curl_multi_strerror(code)}));
    }
  }

  void shake_hands() {
    int count = 0;
    curl_multi_perform(multi_.get(), &count);
    while (const CURLMsg* message = curl_multi_info_read(multi_.get(), &count)) {
      Line& line = *std::ranges::find(lines_, message->easy_handle,
                                      [](Line& each) { return each.socket.handshake().handle(); });
      Outcome outcome = line.socket.handshake().conclude(message->data.result);
      line.is_open = outcome && outcome->status == kSwitchingProtocols;
      if (!line.is_open) end(line, std::move(outcome).and_then(refused_upgrade));
    }
  }

  void converse(Line& line) {
    while (!line.has_ended) {
      // On an idle socket, a message answers nothing.
      auto message = line.socket.advance(line.errand ? line.errand->request.max_reply_bytes : 0);
      if (!message) return fail_line(line, std::move(message).error());
      if (!*message) break;
      deliver(line, **std::move(message));
    }
    if (Clock::now() < line.deadline) return;
    const auto waited = line.errand ? line.errand->request.timeout.count() : 0;
    end(line, std::unexpected(Failure{Failure::Kind::kTimeout,
                                      fmt::format("no complete reply within {} ms", waited)}));
  }

  void deliver(Line& line, std::string message) {
    if (line.errand && line.errand->request.listener) {
      const std::scoped_lock lock(mutex_);
      if (!line.errand->is_abandoned) line.errand->request.listener(message);
      return;
    }
    line.has_ended = !line.errand || line.socket.is_sending();
    finish(line, Response{.body = std::move(message)});
    line.was_idle = true;
    line.deadline = Clock::now() + kIdleSocketLife;
  }

  // The server may have closed an idle socket just as it was used again.
  void fail_line(Line& line, Failure failure) {
    if (line.errand && line.was_idle && failure.kind == Failure::Kind::kConnection) {
      dial(std::exchange(line.errand, nullptr));
      curl_multi_wakeup(multi_.get());
    }
    end(line, std::unexpected(std::move(failure)));
  }

  void end(Line& line, Outcome outcome) {
    line.has_ended = true;
    finish(line, std::move(outcome));
  }

  void finish(Line& line, Outcome outcome) {
    const std::shared_ptr<Errand> errand = std::exchange(line.errand, nullptr);
    if (!errand) return;
    errand->request.permit.reset();
    const std::scoped_lock lock(mutex_);
    if (errand->request.listener && !errand->is_abandoned) errand->request.listener(std::nullopt);
    errand->outcome = std::move(outcome);
    finished_.notify_all();
  }

  void remove_ended() {
    lines_.remove_if([&](Line& line) {
      if (line.has_ended) curl_multi_remove_handle(multi_.get(), line.socket.handshake().handle());
      return line.has_ended;
    });
  }

  // libcurl waits for the handshakes by itself, and ends them in time.
  void wait_for_work() {
    std::vector<curl_waitfd> sockets;
    const auto now = Clock::now();
    auto until = now + kIdleSocketLife;
    for (const Line& line : lines_) {
      if (!line.is_open) continue;
      sockets.push_back(line.socket.to_wait_for());
      until = std::min(until, line.deadline);
    }
    const auto wait = std::chrono::ceil<std::chrono::milliseconds>(std::max(until, now) - now);
    curl_multi_poll(multi_.get(), sockets.data(), static_cast<unsigned>(sockets.size()),
                    static_cast<int>(wait.count()), nullptr);
  }

  std::unique_ptr<CURLM, decltype(&curl_multi_cleanup)> multi_{curl_multi_init(),
                                                               curl_multi_cleanup};
  std::mutex mutex_;
  std::condition_variable_any finished_;
  std::vector<std::shared_ptr<Errand>> submitted_;
  std::list<Line> lines_;  // The thread's alone.
  // Last, so that it ends before the rest goes.
  std::jthread thread_{[this](std::stop_token stop) { run(stop); }};
};

}  // namespace

std::shared_ptr<Transport> make_socket_client() { return std::make_shared<SocketClient>(); }

}  // namespace penstock::http
