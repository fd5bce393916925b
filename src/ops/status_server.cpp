#include "ops/status_server.h"

#include <functional>
#include <thread>
#include <utility>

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
constexpr unsigned char kGraphScript[] = {
#embed "page/graph.js"
};
constexpr unsigned char kPartsScript[] = {
#embed "page/parts.js"
};
constexpr unsigned char kScript[] = {
#embed "page/page.js"
};
constexpr unsigned char kLayoutLibrary[] = {
#embed "dagre.esm.js.LEGAL.txt"
    ,
#embed "dagre.esm.js"
};
// NOLINTEND(modernize-avoid-c-arrays)

// A page's request waits this long for the run to end. Browsers slow the timers of a hidden tab,
// but not its requests.
constexpr std::chrono::milliseconds kPagePace{1000};
constexpr std::chrono::milliseconds kLastCall{1500};
constexpr int kServerThreads = 16;
constexpr int kMostPagesWaiting = kServerThreads / 2;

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
  std::vector<std::optional<double>> times;
  for (const auto& [rate, lag] : monitor.history()) {
    rates.push_back(rate);
    lags.push_back(lag.units);
    times.push_back(lag.time.transform([](engine::Seconds time) { return time.count(); }));
  }
  return JsonObject()
      .add("rows_per_second", rates)
      .add("lag", lags)
      .add("lag_seconds", times)
      .text();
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
  if (path == "/graph.js") return file("text/javascript", kGraphScript);
  if (path == "/parts.js") return file("text/javascript", kPartsScript);
  if (path == "/dagre.js") return file("text/javascript", kLayoutLibrary);
  return plain(404, "the routes are /, /status, /history, /metrics, /healthz and /readyz");
}

Answer public_answer(engine::Monitor& monitor, std::string_view path) {
  if (path == "/status") return json(to_json(monitor.status_with_counts()));
  if (path == "/history") return json(history_json(monitor));
  if (path == "/healthz") return plain(200, "alive");
  if (path == "/readyz") return readiness(monitor.status());
  if (path == "/metrics") return metrics(metrics_text(monitor.status_with_counts()));
  return fixed_answer(path);
}

std::string failure_json(const Failure& failure) {
  return to_json(engine::Status{.pipeline = failure.pipeline,
                                .job = failure.job,
                                .state = engine::State::kError,
                                .started_at = failure.time,
                                .cause = failure.cause,
                                .last_error = ActiveError{failure.time, failure.cause}});
}

Answer failure_answer(const Failure& failure, const Question& question) {
  const std::string_view path = question.path;
  if (path == "/status") return json(failure_json(failure));
  if (path == "/history") return json(R"({"rows_per_second":[],"lag":[],"lag_seconds":[]})");
  if (path == "/healthz" || path == "/readyz") {
    return plain(503, fmt::format("{}: {}", name_of(engine::State::kError), failure.cause));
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

Result<std::unique_ptr<http::Server>> serve(std::function<Answer(const Question&)> route,
                                            const http::Address& address) {
  const auto answer = [route = std::move(route),
                       is_private = address.is_loopback()](const Question& question) {
    if (is_private && !names_loopback(question.host)) {
      return plain(403, "this server listens on loopback; call it localhost or 127.0.0.1");
    }
    if (question.method == "POST") return plain(405, "this server only reads");
    Answer given = route(question);
    given.headers = {{"Content-Security-Policy", kPolicy},
                     {"X-Content-Type-Options", "nosniff"},
                     {"Cache-Control", "no-store"}};
    return given;
  };
  auto server = http::Server::listen(address, {.answer = answer, .threads = kServerThreads});
  if (!server) server.error().hint = "give --listen another port, or 0 for a free one";
  return server;
}

}  // namespace

Result<std::unique_ptr<StatusServer>> StatusServer::listen(engine::Monitor& monitor,
                                                           const http::Address& address) {
  std::unique_ptr<StatusServer> made(new StatusServer(monitor));
  made->server_ = TRY(serve(std::bind_front(&StatusServer::answer, made.get()), address));
  return made;
}

StatusServer::~StatusServer() {
  if (Clock::now() < watched_until_.load()) std::this_thread::sleep_for(kLastCall);
}

Answer StatusServer::answer(const Question& question) {
  if (const auto page = question.parameters.find("page"); page != question.parameters.end()) {
    watched_until_ = Clock::now() + (5 * kPagePace);
    if (++pages_waiting_ <= kMostPagesWaiting && page->second == "next")
      monitor_.wait_for_end(kPagePace);
    --pages_waiting_;
  }
  return public_answer(monitor_, question.path);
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
