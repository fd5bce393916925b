#include "http/client.h"

#include <condition_variable>
#include <list>
#include <mutex>
#include <optional>
#include <thread>

#include "http/socket_client.h"
#include "http/transfer.h"

namespace penstock::http {
namespace {

constexpr long kMaxConnections = 64;
constexpr int kIdleWaitMs = 60'000;  // Work and libcurl's own timers end the wait sooner.

// Shared by a caller and the client's thread. The client's mutex guards the last two fields.
struct Job {
  explicit Job(Request request) : transfer(std::move(request)) {}

  Transfer transfer;
  std::optional<Outcome> outcome;
  bool abandoned = false;
};

class Client final : public Transport, public std::enable_shared_from_this<Client> {
 public:
  std::unique_ptr<Pending> send(Request request) override;

  Outcome wait(Job& job, std::stop_token stop) {
    std::unique_lock lock(mutex_);
    if (!finished_.wait(lock, stop, [&] { return job.outcome.has_value(); })) {
      return std::unexpected(Failure{Failure::Kind::kStopped, "stopped on request"});
    }
    return *std::move(job.outcome);
  }

  void abandon(Job& job) {
    const std::scoped_lock lock(mutex_);
    job.abandoned = true;
    if (!job.outcome) curl_multi_wakeup(multi_.get());
  }

 private:
  using Jobs = std::list<std::shared_ptr<Job>>;

  void run(std::stop_token stop) {
    const std::stop_callback wake(stop, [this] { curl_multi_wakeup(multi_.get()); });
    Jobs active;
    while (!stop.stop_requested()) {
      update(active);
      int running = 0;
      curl_multi_perform(multi_.get(), &running);
      collect(active);
      curl_multi_poll(multi_.get(), nullptr, 0, kIdleWaitMs, nullptr);
    }
    for (const auto& job : active) retire(*job);
  }

  // A handle shares memory with the pooled connections, so only this thread may close it.
  void retire(Job& job) {
    curl_multi_remove_handle(multi_.get(), job.transfer.handle());
    job.transfer.close();
  }

  // Starts the submitted jobs and drops the abandoned ones.
  void update(Jobs& active) {
    const std::scoped_lock lock(mutex_);
    for (auto& job : std::exchange(submitted_, {})) {
      const CURLMcode code = curl_multi_add_handle(multi_.get(), job->transfer.handle());
      if (code == CURLM_OK) {
        active.push_back(std::move(job));
      } else {
        job->transfer.close();
        job->outcome =
            std::unexpected(Failure{Failure::Kind::kConnection, curl_multi_strerror(code)});
        finished_.notify_all();
      }
    }
    active.remove_if([&](const auto& job) {
      if (job->abandoned) retire(*job);
      return job->abandoned;
    });
  }

  void collect(Jobs& active) {
    int queued = 0;
    while (const CURLMsg* message = curl_multi_info_read(multi_.get(), &queued)) {
      const auto found = std::ranges::find(active, message->easy_handle,
                                           [](const auto& job) { return job->transfer.handle(); });
      Job& job = **found;
      Outcome outcome = job.transfer.conclude(message->data.result);
      retire(job);
      const std::scoped_lock lock(mutex_);
      job.outcome = std::move(outcome);
      active.erase(found);
      finished_.notify_all();
    }
  }

  std::unique_ptr<CURLM, decltype(&curl_multi_cleanup)> multi_{curl_multi_init(),
                                                               curl_multi_cleanup};
  std::mutex mutex_;
  std::condition_variable_any finished_;
  Jobs submitted_;
  std::once_flag has_sockets_;
  std::shared_ptr<Transport> sockets_;
  std::jthread thread_;  // Last, so that it ends before the rest goes.
};

class PendingJob final : public Pending {
 public:
  PendingJob(std::shared_ptr<Client> client, std::shared_ptr<Job> job)
      : client_(std::move(client)), job_(std::move(job)) {}
  PendingJob(const PendingJob&) = delete;
  PendingJob& operator=(const PendingJob&) = delete;
  ~PendingJob() override { client_->abandon(*job_); }

  Outcome wait(std::stop_token stop) override { return client_->wait(*job_, stop); }

 private:
  std::shared_ptr<Client> client_;
  std::shared_ptr<Job> job_;
};

std::unique_ptr<Pending> Client::send(Request request) {
  if (request.url.is_web_socket()) {
    std::call_once(has_sockets_, [&] { sockets_ = make_socket_client(); });
    return sockets_->send(std::move(request));
  }
  auto job = std::make_shared<Job>(std::move(request));
  if (auto prepared = job->transfer.prepare(); !prepared) {
    job->transfer.close();
    job->outcome = std::unexpected(std::move(prepared).error());
  } else {
    const std::scoped_lock lock(mutex_);
    if (!thread_.joinable()) {
      curl_multi_setopt(multi_.get(), CURLMOPT_MAX_TOTAL_CONNECTIONS, kMaxConnections);
      curl_multi_setopt(multi_.get(), CURLMOPT_MAXCONNECTS, kMaxConnections);
      thread_ = std::jthread([this](std::stop_token stop) { run(stop); });
    }
    submitted_.push_back(job);
    curl_multi_wakeup(multi_.get());
  }
  return std::make_unique<PendingJob>(shared_from_this(), std::move(job));
}

}  // namespace

std::shared_ptr<Transport> make_client() {
  // A failure here shows again, with a message, when the first request is prepared.
  [[maybe_unused]] static const CURLcode initialised = curl_global_init(CURL_GLOBAL_DEFAULT);
  return std::make_shared<Client>();
}

}  // namespace penstock::http
