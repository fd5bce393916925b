#include "postgres/connection.h"

#include <map>
#include <utility>

#include <fmt/format.h>
#include <libpq-fe.h>
#include <poll.h>

#include "base/text.h"
#include "postgres/errors.h"

namespace penstock::postgres {
namespace {

constexpr int kStopCheckMs = 100;
constexpr int kSilenceWarningMs = 15'000;
constexpr std::int64_t kConnectTimeoutSeconds = 10;

std::map<std::string, std::string> with_defaults(std::map<std::string, std::string> parameters) {
  // The keepalives notice a silent peer within a minute.
  parameters.insert({{"fallback_application_name", "penstock"},
                     {"connect_timeout", std::to_string(kConnectTimeoutSeconds)},
                     {"keepalives_idle", "30"},
                     {"keepalives_interval", "10"},
                     {"keepalives_count", "3"}});
  parameters["client_encoding"] = "UTF8";
  return parameters;
}

std::string first_line(const char* message) { return std::string(split(message, '\n').front()); }

Error error_of(const PGresult* result) {
  const char* state = PQresultErrorField(result, PG_DIAG_SQLSTATE);
  const char* primary = PQresultErrorField(result, PG_DIAG_MESSAGE_PRIMARY);
  if (state == nullptr || primary == nullptr) {
    return fail_for_now("lost the connection to Postgres: " +
                        first_line(PQresultErrorMessage(result)))
        .error();
  }
  const char* detail = PQresultErrorField(result, PG_DIAG_MESSAGE_DETAIL);
  Error error =
      classify(state, detail == nullptr ? primary : fmt::format("{}: {}", primary, detail));
  const char* hint = PQresultErrorField(result, PG_DIAG_MESSAGE_HINT);
  if (hint != nullptr && error.hint.empty()) error.hint = hint;
  return error;
}

}  // namespace

Reply::Reply(pg_result* result) : result_(result, PQclear) {}

int Reply::size() const { return PQntuples(result_.get()); }

std::int64_t Reply::affected_rows() const {
  return parse_int64(PQcmdTuples(result_.get())).value_or(0);
}

std::string_view Reply::text(int row, int column) const {
  return {PQgetvalue(result_.get(), row, column),
          static_cast<std::size_t>(PQgetlength(result_.get(), row, column))};
}

std::int64_t Reply::integer(int row, int column) const {
  return parse_int64(text(row, column)).value_or(0);
}

Connection::Connection(Target target, Log log)
    : target_(std::move(target)), log_(std::move(log)), handle_(nullptr, PQfinish) {}

Result<> Connection::connect(std::stop_token stop) {
  const auto parameters = with_defaults(target_.parameters);
  std::vector<const char*> names;
  std::vector<const char*> values;
  for (const auto& [name, value] : parameters) {
    names.push_back(name.c_str());
    values.push_back(value.c_str());
  }
  names.push_back(nullptr);
  values.push_back(nullptr);

  handle_.reset(PQconnectStartParams(names.data(), values.data(), /*expand_dbname=*/0));
  if (!handle_) return fail("out of memory while connecting to Postgres");
  // Only the verbose form of a refusal includes its SQLSTATE.
  PQsetErrorVerbosity(handle_.get(), PQERRORS_VERBOSE);
  PQsetNoticeProcessor(handle_.get(), [](void* /*state*/, const char* /*notice*/) {}, nullptr);

  // libpq leaves connect_timeout to callers that poll.
  std::optional<Clock::time_point> deadline;
  if (const auto seconds = parse_int64(parameters.at("connect_timeout")); seconds > 0) {
    deadline = Clock::now() + std::chrono::seconds(std::min<std::int64_t>(*seconds, 3600));
  }
  auto state =
      PQstatus(handle_.get()) == CONNECTION_BAD ? PGRES_POLLING_FAILED : PGRES_POLLING_WRITING;
  while (state != PGRES_POLLING_OK) {
    if (state == PGRES_POLLING_FAILED) {
      return close_with(classify_connection_failure(PQerrorMessage(handle_.get())));
    }
    TRY(wait_for_socket(state == PGRES_POLLING_READING ? POLLIN : POLLOUT, stop, deadline));
    state = PQconnectPoll(handle_.get());
  }
  if (PQsetnonblocking(handle_.get(), 1) != 0) return lost();
  return {};
}

Result<> Connection::wait_for_socket(short events, std::stop_token stop,
                                     std::optional<Clock::time_point> deadline) {
  pollfd socket{.fd = PQsocket(handle_.get()), .events = events};
  if (socket.fd < 0) return lost();
  for (std::int64_t waited_ms = 0; !stop.stop_requested();) {
    if (poll(&socket, 1, kStopCheckMs) > 0) return {};
    waited_ms += kStopCheckMs;
    if (waited_ms % kSilenceWarningMs == 0) {
      log_.warn("Postgres has not answered for {} s; pg_blocking_pids({}) shows what holds it up",
                waited_ms / 1000, PQbackendPID(handle_.get()));
    }
    if (deadline && Clock::now() > *deadline) {
      return close_with(
          fail_for_now(fmt::format("Postgres at {}:{} did not answer in time",
                                   PQhost(handle_.get()), PQport(handle_.get())),
                       "check the host and port in the secret, and any firewall or allowlist")
              .error());
    }
  }
  return close_with(stopped().error());
}

Result<> Connection::flush(std::stop_token stop) {
  for (int pending = 0; (pending = PQflush(handle_.get())) != 0;) {
    if (pending < 0) return lost();
    TRY(wait_for_socket(POLLIN | POLLOUT, stop));
    if (PQconsumeInput(handle_.get()) == 0) return lost();
  }
  return {};
}

Result<Reply> Connection::collect(std::stop_token stop) {
  TRY(flush(stop));
  Reply last(nullptr);
  std::optional<Error> error;
  for (;;) {
    while (PQisBusy(handle_.get()) != 0) {
      TRY(wait_for_socket(POLLIN, stop));
      if (PQconsumeInput(handle_.get()) == 0) return error ? close_with(*error) : lost();
    }
    PGresult* result = PQgetResult(handle_.get());
    if (result == nullptr) break;
    last = Reply(result);
    const ExecStatusType status = PQresultStatus(result);
    if (status == PGRES_COPY_IN || status == PGRES_COPY_OUT) return last;
    if (status == PGRES_FATAL_ERROR && !error) error = error_of(result);
  }
  if (!error) return last;
  // A fresh connection also finds the new primary after a failover.
  if (error->retry == Retry::kBackoff) return close_with(*std::move(error));
  return std::unexpected(*std::move(error));
}

Result<Reply> Connection::execute(const std::string& sql, const std::vector<Parameter>& parameters,
                                  std::stop_token stop) {
  if (!handle_) TRY(connect(stop));
  std::vector<TypeOid> types;
  std::vector<const char*> values;
  std::vector<int> lengths;
  std::vector<int> formats;
  for (const Parameter& parameter : parameters) {
    types.push_back(parameter.binary_type);
    values.push_back(parameter.bytes.c_str());
    lengths.push_back(static_cast<int>(parameter.bytes.size()));
    formats.push_back(parameter.binary_type != 0 ? 1 : 0);
  }
  const int sent =
      parameters.empty()
          ? PQsendQuery(handle_.get(), sql.c_str())
          : PQsendQueryParams(handle_.get(), sql.c_str(), static_cast<int>(types.size()),
                              types.data(), values.data(), lengths.data(), formats.data(),
                              /*resultFormat=*/0);
  if (sent == 0) return lost();
  return collect(stop);
}

Result<> Connection::send_copy_data(std::string_view data, std::stop_token stop) {
  if (PQputCopyData(handle_.get(), data.data(), static_cast<int>(data.size())) != 1) return lost();
  return flush(stop);
}

Result<> Connection::finish_copy(std::stop_token stop) {
  if (PQputCopyEnd(handle_.get(), nullptr) != 1) return lost();
  TRY(collect(stop));
  return {};
}

Result<> Connection::copy_out(const std::string& sql,
                              const std::function<void(std::string_view)>& consume,
                              std::stop_token stop) {
  TRY(execute(sql, {}, stop));
  constexpr int kDone = -1;
  for (;;) {
    char* bytes = nullptr;
    const int size = PQgetCopyData(handle_.get(), &bytes, /*async=*/1);
    const std::unique_ptr<char, void (*)(void*)> owner(bytes, PQfreemem);
    if (size == kDone) break;
    if (size < 0) return lost();
    if (size > 0) {
      consume({bytes, static_cast<std::size_t>(size)});
      continue;
    }
    TRY(wait_for_socket(POLLIN, stop));
    if (PQconsumeInput(handle_.get()) == 0) return lost();
  }
  TRY(collect(stop));
  return {};
}

void Connection::roll_back(std::stop_token stop) {
  if (!handle_) return;
  // Closing rolls back too, and is the only way out of an unfinished COPY.
  if (PQtransactionStatus(handle_.get()) == PQTRANS_ACTIVE || !execute("ROLLBACK", {}, stop)) {
    handle_.reset();
  }
}

std::unexpected<Error> Connection::lost() {
  return close_with(
      fail_for_now("lost the connection to Postgres: " + first_line(PQerrorMessage(handle_.get())))
          .error());
}

std::unexpected<Error> Connection::close_with(Error error) {
  handle_.reset();
  return std::unexpected(std::move(error));
}

}  // namespace penstock::postgres
