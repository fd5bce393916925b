#pragma once

#include <filesystem>
#include <memory>

#include "base/error.h"
#include "engine/monitor/monitor.h"
#include "http/server.h"
#include "ops/metrics.h"

namespace penstock::ops {

// The status page, /status, /metrics, /healthz and /readyz. None of them shows a row. The monitor
// must outlive the server.
Result<std::unique_ptr<http::Server>> serve_status(engine::Monitor& monitor,
                                                   const http::Address& address);

// The same routes, in place of a run that has failed.
Result<std::unique_ptr<http::Server>> serve_failure(Failure failure, const http::Address& address);

// For Penstock's own verbs, on a Unix socket whose folder is private:
//
//   /status              as engine::to_json gives it
//   /rows?node=N&from=F  {"rows": [...], "next": F}, or 404 if there is no such node
Result<std::unique_ptr<http::Server>> serve_control(engine::Monitor& monitor,
                                                    const std::filesystem::path& socket);

}  // namespace penstock::ops
