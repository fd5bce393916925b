#include "ops/status_server.h"

#include <functional>
#include <utility>

#include <fmt/chrono.h>
#include <fmt/format.h>
#include <fmt/ranges.h>

#include "base/text/json_object.h"
#include "base/text/text.h"

namespace penstock::ops {
namespace {

using Answer = http::Server::Answer;
using Question = http::Server::Question;

// NOLINTBEGIN(modernize-avoid-c-arrays): only an array takes its length from #embed.
constexpr unsigned char kHtml[] = {
#embed "page/page.html"
};
constexpr unsigned char kCss[] = {
#embed "page/page.css"
};
constexpr unsigned char kScript[] = {
#embed "page/page.js"
};
// NOLINTEND(modernize-avoid-c-arrays)

constexpr const char* kPolicy =
    "default-src 'none'; script-src 'self'; style-src 'self'; connect-src 'self'; img-src data:; "
    "base-uri 'none'; form-action 'none'; frame-ancestors 'none'";

Answer file(std::string_view type, std::span<const unsigned char> bytes) {
  return {200, fmt::format("{}; charset=utf-8", type), {bytes.begin(), bytes.end()}};
}

Answer json(std::string text) { return {200, "application/json", std::move(text) + '\n'}; }
Answer plain(int status, std::string text) {
  return {.status = status, .body = std::move(text) + '\n'};
}

std::string history_json(const engine::Monitor& monitor) {
  std::vector<double> rates;
  std::vector<std::int64_t> lags;
  for (const auto& [rate, lag] : monitor.history()) {
    rates.push_back(rate);
    lags.push_back(lag);
  }
  return JsonObject().add("rows_per_second", rates).add("lag", lags).text();
}

Answer readiness(const engine::Status& status) {
  const bool is_ready =
      status.state == engine::State::kRunning || status.state == engine::State::kCompleted;
  return plain(is_ready ? 200 : 503,
               fmt::format("{}{}{}", name_of(status.state), status.cause ? ": " : "",
                           status.cause.value_or("")));
}

Answer metrics(std::string text) {
  return {200, "text/plain; version=0.0.4; charset=utf-8", std::move(text)};
}

Answer fixed_answer(std::string_view path) {
  if (path == "/") return file("text/html", kHtml);
  if (path == "/page.css") return file("text/css", kCss);
  if (path == "/page.js") return file("text/javascript", kScript);
  return plain(404, "the routes are /, /status, /history, /metrics, /healthz and /readyz");
}

Answer public_answer(engine::Monitor& monitor, std::string_view path) {
  if (path == "/status") return json(to_json(monitor.status_with_keys()));
  if (path == "/history") return json(history_json(monitor));
  if (path == "/healthz") return plain(200, "alive");
  if (path == "/readyz") return readiness(monitor.status());
  if (path == "/metrics") return metrics(metrics_text(monitor.status_with_keys()));
  return fixed_answer(path);
}

// With the members of a run's status.
std::string failure_json(const Failure& failure) {
  const std::string time =
      fmt::format("{:%FT%TZ}", std::chrono::floor<std::chrono::seconds>(failure.time));
  return JsonObject()
      .add("name", failure.pipeline)
      .add("job", failure.job)
      .add("state", Failure::kState)
      .add("cause", failure.cause)
      .add("started_at", time)
      .add("last_error", JsonObject().add("time", time).add("message", failure.cause))
      .add("memory_bytes", 0)
      .add("memory_budget_bytes", 0)
      .add("nodes", std::vector<JsonObject>())
      .text();
}

Answer failure_answer(const Failure& failure, std::string_view path) {
  if (path == "/status") return json(failure_json(failure));
  if (path == "/history") return json(R"({"rows_per_second":[],"lag":[]})");
  if (path == "/healthz" || path == "/readyz") {
    return plain(503, fmt::format("{}: {}", Failure::kState, failure.cause));
  }
  if (path == "/metrics") return metrics(metrics_text(failure));
  return fixed_answer(path);
}

// A web page elsewhere could otherwise read a loopback server, by pointing its own name at it.
bool names_loopback(const std::string& host) {
  const auto with_port =
      http::Address::parse(host.contains(':') && !host.ends_with(']') ? host : host + ":80");
  return host.empty() || (with_port && with_port->is_loopback());
}

Answer sampled_rows(const engine::Monitor& monitor, const Question& question) {
  const auto parameter = [&](const std::string& name) {
    const auto found = question.parameters.find(name);
    return found == question.parameters.end() ? "" : found->second;
  };
  const auto from = static_cast<std::uint64_t>(parse_int64(parameter("from")).value_or(0));
  const auto sample = monitor.sample(parameter("node"), from);
  if (!sample) return plain(404, "no such node");
  return json(
      fmt::format(R"({{"rows":[{}],"next":{}}})", fmt::join(sample->rows, ","), sample->next));
}

Result<std::unique_ptr<http::Server>> serve(std::function<Answer(std::string_view path)> route,
                                            const http::Address& address) {
  const auto answer = [route = std::move(route),
                       is_private = address.is_loopback()](const Question& question) {
    if (is_private && !names_loopback(question.host)) {
      return plain(403, "this server listens on loopback; call it localhost or 127.0.0.1");
    }
    if (question.method == "POST") return plain(405, "this server only reads");
    Answer given = route(question.path);
    given.headers = {{"Content-Security-Policy", kPolicy},
                     {"X-Content-Type-Options", "nosniff"},
                     {"Cache-Control", "no-store"}};
    return given;
  };
  auto server = http::Server::listen(address, {.answer = answer, .threads = 8});
  if (!server) server.error().hint = "give --listen another port, or 0 for a free one";
  return server;
}

}  // namespace

Result<std::unique_ptr<http::Server>> serve_status(engine::Monitor& monitor,
                                                   const http::Address& address) {
  return serve(std::bind_front(public_answer, std::ref(monitor)), address);
}

Result<std::unique_ptr<http::Server>> serve_failure(Failure failure, const http::Address& address) {
  return serve(std::bind_front(failure_answer, std::move(failure)), address);
}

Result<std::unique_ptr<http::Server>> serve_control(engine::Monitor& monitor,
                                                    const std::filesystem::path& socket) {
  const auto answer = [&monitor](const Question& question) {
    if (question.path == "/rows") return sampled_rows(monitor, question);
    return public_answer(monitor, question.path);
  };
  return http::Server::listen_at(socket, {.answer = answer, .threads = 2});
}

}  // namespace penstock::ops
