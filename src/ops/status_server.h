#pragma once

#include <atomic>
#include <chrono>
#include <filesystem>
#include <memory>
#include <string>

#include "base/error.h"
#include "engine/monitor/monitor.h"
#include "http/server.h"
#include "ops/metrics.h"

namespace penstock::ops {

// The status page, /status, /metrics, /healthz and /readyz. None of them shows a row.
class StatusServer {
 public:
  // The monitor must outlive the server.
  static Result<std::unique_ptr<StatusServer>> listen(engine::Monitor& monitor,
                                                      const http::Address& address);
  // If a page is open, it stays a moment to tell it how the run ended.
  ~StatusServer();

  std::string url() const { return server_->url(); }

 private:
  using Clock = std::chrono::steady_clock;

  explicit StatusServer(engine::Monitor& monitor) : monitor_(monitor) {}
  http::Server::Answer answer(const http::Server::Question& question);

  engine::Monitor& monitor_;
  std::atomic<int> pages_waiting_ = 0;
  std::atomic<Clock::time_point> watched_until_;
  std::unique_ptr<http::Server> server_;  // Last, so that it ends before the rest goes.
};

// The same routes, in place of a run that has failed.
Result<std::unique_ptr<http::Server>> serve_failure(Failure failure, const http::Address& address);

// For Penstock's own verbs, on a Unix socket whose folder is private:
//
//   /status              as engine::to_json gives it
//   /rows?node=N&from=F  {"rows": [...], "next": F}, or 404 if there is no such node
Result<std::unique_ptr<http::Server>> serve_control(engine::Monitor& monitor,
                                                    const std::filesystem::path& socket);

}  // namespace penstock::ops
