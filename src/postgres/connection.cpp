#include "postgres/connection.h"

#include <algorithm>
#include <utility>

#include <fmt/format.h>
#include <libpq-fe.h>
#include <poll.h>
#include <sys/socket.h>

#include "base/text/text.h"
#include "postgres/errors.h"
#include "postgres/pool.h"

namespace penstock::postgres {
namespace {

using namespace std::literals;

constexpr auto kStopCheck = 100ms;
constexpr auto kSilenceWarning = 15s;
constexpr int kOldestServer = 14;
constexpr int kMostCancellations = 5;
constexpr std::size_t kMostPrepared = 200;  // For a session; a sink has five.

// These make the server release our locks if we vanish, and keep us from waiting unseen for
// others'.
constexpr std::string_view kTransactionSettings =
    "SET LOCAL TimeZone = 'UTC'; SET LOCAL lock_timeout = '10s'; "
    "SET LOCAL idle_in_transaction_session_timeout = '60s'; SET LOCAL tcp_keepalives_idle = 30; "
    "SET LOCAL tcp_keepalives_interval = 10; SET LOCAL tcp_keepalives_count = 3";

// Names the transaction, and ends lock waits before any statement_timeout does: a lock passes,
// while a statement that is too slow stays so.
constexpr std::string_view kIntroduceWrite = R"(
    SELECT pg_backend_pid(), extract(epoch FROM now()), set_config('lock_timeout', least(10000,
        ceil(500 * extract(epoch FROM nullif(current_setting('statement_timeout'), '0')::interval))
    )::text, true))";

// The connections that others leave, given the process's own to the server and under this login.
constexpr std::string_view kRoom = R"(
    SELECT current_setting('max_connections')::int
               - current_setting('superuser_reserved_connections')::int
               - coalesce(current_setting('reserved_connections', true)::int, 0)
               - greatest(0, count(*) - $1),
           least(current_setting('max_connections')::int,
                 (SELECT nullif(rolconnlimit, -1) FROM pg_catalog.pg_roles WHERE rolname = session_user)
                     - greatest(0, count(*) FILTER (WHERE usename = session_user) - $2),
                 (SELECT nullif(datconnlimit, -1) FROM pg_catalog.pg_database
                  WHERE datname = current_database())
                     - greatest(0, count(*) FILTER (WHERE datname = current_database()) - $2))
    FROM pg_catalog.pg_stat_activity WHERE datid IS NOT NULL AND usesysid IS NOT NULL)";
constexpr std::int64_t kRoomIfUnknown = 20;

Target with_defaults(Target target) {
  auto& parameters = target.parameters;
  // The keepalives notice a vanished peer within a minute, also between statements.
  parameters.insert({{"fallback_application_name", "penstock"},
                     {"connect_timeout", "10"},
                     {"keepalives_idle", "30"},
                     {"keepalives_interval", "10"},
                     {"keepalives_count", "3"}});
  if (target.host_count() > 1) parameters.emplace("target_session_attrs", "read-write");
  parameters["client_encoding"] = "UTF8";
  return target;
}

PGconn* start_connecting(const Target& target) {
  std::vector<const char*> names;
  std::vector<const char*> values;
  for (const auto& [name, value] : target.parameters) {
    names.push_back(name.c_str());
    values.push_back(value.c_str());
  }
  names.push_back(nullptr);
  values.push_back(nullptr);
  return PQconnectStartParams(names.data(), values.data(), /*expand_dbname=*/0);
}

// Parameters as libpq takes them.
struct Arguments {
  explicit Arguments(const std::vector<Parameter>& parameters)
      : count(static_cast<int>(parameters.size())) {
    for (const Parameter& parameter : parameters) {
      types.push_back(parameter.binary_type);
      values.push_back(parameter.bytes.c_str());
      lengths.push_back(static_cast<int>(parameter.bytes.size()));
      formats.push_back(parameter.binary_type != 0 ? 1 : 0);
    }
  }

  int count;
  std::vector<TypeOid> types;
  std::vector<const char*> values;
  std::vector<int> lengths;
  std::vector<int> formats;
};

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
  const char* origin = PQresultErrorField(result, PG_DIAG_SOURCE_FUNCTION);
  if (origin != nullptr && origin == "exec_stmt_raise"sv) {
    error.context.emplace_back("raised in PL/pgSQL");
    error.kind = Error::Kind::kRaised;
  }
  // Postgres gives it the code of a broken constraint, but the table is at fault, not the row.
  if (origin != nullptr && origin == "ExecFindPartition"sv) {
    error.code.clear();
    error.hint = "create the partition, or a default one";
  }
  // Poolers and crashing servers end a session with this code, which otherwise means a bug.
  const char* severity = PQresultErrorField(result, PG_DIAG_SEVERITY_NONLOCALIZED);
  if (error.code == kInternalError && (severity == nullptr || severity != "ERROR"sv)) {
    error.retry = Retry::kBackoff;
  }
  return error;
}

}  // namespace

Reply::Reply(pg_result* result) : result_(result, PQclear) {}

int Reply::size() const { return PQntuples(result_.get()); }

int Reply::columns() const { return PQnfields(result_.get()); }

std::int64_t Reply::affected_rows() const {
  return parse_int64(PQcmdTuples(result_.get())).value_or(0);
}

std::string_view Reply::text(int row, int column) const {
  return {PQgetvalue(result_.get(), row, column),
          static_cast<std::size_t>(PQgetlength(result_.get(), row, column))};
}

bool Reply::is_null(int row, int column) const {
  return PQgetisnull(result_.get(), row, column) != 0;
}

std::int64_t Reply::integer(int row, int column) const {
  return parse_int64(text(row, column)).value_or(0);
}

Connection::Connection(Target target, Log log, std::string party)
    : target_(with_defaults(std::move(target))),
      log_(std::move(log)),
      borrower_(std::make_unique<Borrower>(target_, std::move(party))),
      patience_(target_.socket_timeout) {}

Connection::Connection(Connection&& other) noexcept = default;
Connection::~Connection() = default;

Result<> Connection::borrow(std::stop_token stop) {
  session_ = TRY(borrower_->borrow(log_, stop));
  if (!session_) TRY(connect(stop));
  TRY(end_abandoned_transaction(stop));
  return survey(stop);
}

Result<> Connection::survey(std::stop_token stop) {
  const auto own = borrower_->survey_due();
  if (!own) return {};
  auto room = send(std::string(kRoom), {own->server, own->login}, stop);
  // A role may be denied this, and can still work.
  if (!room && !session_) return std::unexpected(std::move(room).error());
  borrower_->set_room(room ? Borrower::Counts{room->integer(0, 0), room->integer(0, 1)}
                           : Borrower::Counts{kRoomIfUnknown, kRoomIfUnknown});
  return {};
}

void Connection::give_back_if_idle() {
  if (session_ && (in_transaction_ || PQtransactionStatus(session_.get()) != PQTRANS_IDLE)) return;
  borrower_->give_back(std::move(session_));
}

Result<> Connection::connect(std::stop_token stop) {
  for (Target remaining = target_; !TRY(try_hosts(remaining, stop));) {
    const std::string host = PQhost(session_.get());
    const std::string port = PQport(session_.get());
    const std::string silence = fmt::format("Postgres at {}:{} did not answer in time", host, port);
    if (!remaining.drop_host(host, port)) {
      return close_with(
          fail_for_now(silence,
                       "check the host and port in the secret, and any firewall or allowlist")
              .error());
    }
    log_.warn("{}; trying the other hosts", silence);
  }
  if (const int version = PQserverVersion(session_.get()) / 10'000; version < kOldestServer) {
    return close_with(fail(fmt::format("the server at {}:{} is Postgres {}", PQhost(session_.get()),
                                       PQport(session_.get()), version),
                           fmt::format("upgrade it to Postgres {} or later", kOldestServer))
                          .error());
  }
  if (PQsetnonblocking(session_.get(), 1) != 0) return lost();
  return {};
}

// False if a host stayed silent. libpq leaves connect_timeout to callers that poll.
Result<bool> Connection::try_hosts(const Target& target, std::stop_token stop) {
  session_ = Session(start_connecting(target));
  if (!session_) return close_with(fail("out of memory while connecting to Postgres").error());
  // Only the verbose form of a refusal includes its SQLSTATE.
  PQsetErrorVerbosity(session_.get(), PQERRORS_VERBOSE);
  PQsetNoticeProcessor(session_.get(), [](void* /*state*/, const char* /*notice*/) {}, nullptr);

  const std::chrono::seconds limit(std::clamp<std::int64_t>(
      parse_int64(target.parameters.at("connect_timeout")).value_or(0), 0, 3600));
  auto state =
      PQstatus(session_.get()) == CONNECTION_BAD ? PGRES_POLLING_FAILED : PGRES_POLLING_WRITING;
  while (state != PGRES_POLLING_OK) {
    if (state == PGRES_POLLING_FAILED) {
      return close_with(classify_connection_failure(PQerrorMessage(session_.get())));
    }
    const bool answered =
        TRY(becomes_ready(state == PGRES_POLLING_READING ? POLLIN : POLLOUT, limit, stop));
    if (!answered && PQstatus(session_.get()) != CONNECTION_STARTED) return false;
    // Failing the TCP handshake moves libpq to the name's next address, as from IPv6 to IPv4.
    if (!answered) shutdown(PQsocket(session_.get()), SHUT_RDWR);
    state = PQconnectPoll(session_.get());
    if (!answered && state == PGRES_POLLING_FAILED) return false;
  }
  return true;
}

// Behind a proxy the server may never learn that we left, and no timeout of its own ends a COPY
// that waits for data. A commit that waits for a synchronous standby is left to finish.
Result<> Connection::end_abandoned_transaction(std::stop_token stop) {
  if (unfinished_.empty()) return {};
  auto ended = send(R"(
      SELECT pg_terminate_backend(pid) FROM pg_catalog.pg_stat_activity
      WHERE pid = $1 AND extract(epoch FROM xact_start) = $2
        AND wait_event IS DISTINCT FROM 'SyncRep')",
                    unfinished_, stop);
  // A role may be denied this, and can still work.
  if (!ended && !session_) return std::unexpected(std::move(ended).error());
  unfinished_.clear();
  return {};
}

// A limit of zero means none.
Result<bool> Connection::becomes_ready(short events, std::chrono::seconds limit,
                                       std::stop_token stop) {
  pollfd socket{.fd = PQsocket(session_.get()), .events = events};
  if (socket.fd < 0) return lost();
  for (auto waited = 0ms; !stop.stop_requested();) {
    if (poll(&socket, 1, kStopCheck.count()) > 0) return true;
    waited += kStopCheck;
    if (waited == limit) return false;
    if (waited % kSilenceWarning == 0ms && PQstatus(session_.get()) == CONNECTION_OK) {
      log_.warn("Postgres has not answered for {} s; pg_blocking_pids({}) shows what holds it up",
                waited / 1s, PQbackendPID(session_.get()));
    }
  }
  return close_with(stopped().error());
}

Result<> Connection::wait_for_socket(short events, std::stop_token stop) {
  if (Clock::now() > patience_lapses_) patience_ = target_.socket_timeout;
  if (TRY(becomes_ready(events, patience_, stop))) return {};
  const auto waited = patience_;
  // A slow statement looks the same as a dead peer, and must get through in the end.
  patience_ *= 2;
  patience_lapses_ = Clock::now() + 1h;
  return close_with(
      fail_for_now(fmt::format("Postgres at {}:{} was silent for {} s", PQhost(session_.get()),
                               PQport(session_.get()), waited.count()),
                   "if statements take this long, raise 'socket_timeout' in the secret's URL")
          .error());
}

Result<> Connection::flush(std::stop_token stop) {
  for (int pending = 0; (pending = PQflush(session_.get())) != 0;) {
    if (pending < 0) return lost();
    TRY(wait_for_socket(POLLIN | POLLOUT, stop));
    if (PQconsumeInput(session_.get()) == 0) return lost();
  }
  return {};
}

Result<Reply> Connection::collect(std::stop_token stop) {
  TRY(flush(stop));
  Reply last(nullptr);
  std::optional<Error> error;
  for (;;) {
    while (PQisBusy(session_.get()) != 0) {
      TRY(wait_for_socket(POLLIN, stop));
      if (PQconsumeInput(session_.get()) == 0) return error ? close_with(*error) : lost();
    }
    PGresult* result = PQgetResult(session_.get());
    if (result == nullptr) break;
    last = Reply(result);
    const ExecStatusType status = PQresultStatus(result);
    if (status == PGRES_COPY_IN || status == PGRES_COPY_OUT) return last;
    if (status == PGRES_FATAL_ERROR && !error) error = count_cancellation(error_of(result));
  }
  if (!error) {
    if (statement_ == cancelled_statement_) cancellations_ = 0;
    return last;
  }
  // A fresh connection also finds the new primary after a failover.
  if (error->retry == Retry::kBackoff) return close_with(*std::move(error));
  return std::unexpected(*std::move(error));
}

// A write that runs into the server's time limit may have met a busy moment, but not every time.
Error Connection::count_cancellation(Error error) {
  if (!in_transaction_ || unfinished_.empty() || !is_cancellation(error.code)) return error;
  if (std::exchange(cancelled_statement_, statement_) != statement_) cancellations_ = 0;
  if (++cancellations_ < kMostCancellations) return error;
  error.message += fmt::format(", {} times in a row", cancellations_);
  error.retry = Retry::kNever;
  return error;
}

Result<Reply> Connection::execute(const std::string& sql, const std::vector<Parameter>& parameters,
                                  std::stop_token stop) {
  // On a new connection the statement would commit by itself.
  if (!session_ && in_transaction_) return fail_for_now("lost the connection to Postgres");
  if (!session_) TRY(borrow(stop));
  auto reply = send(sql, parameters, stop);
  give_back_if_idle();
  return reply;
}

Result<Reply> Connection::execute_recurring(const std::string& sql,
                                            const std::vector<Parameter>& parameters,
                                            std::stop_token stop) {
  auto& prepared = session_.prepared;
  if (!session_ || !in_transaction_ || !may_prepare_ ||
      (prepared.size() >= kMostPrepared && !prepared.contains(sql))) {
    return execute(sql, parameters, stop);
  }
  statement_ = sql;
  const Arguments given(parameters);
  if (!prepared.contains(sql)) {
    const std::string name = fmt::format("penstock_{}", prepared.size());
    if (PQsendPrepare(session_.get(), name.c_str(), sql.c_str(), given.count, given.types.data()) ==
        0)
      return lost();
    TRY(collect(stop));
    prepared.emplace(sql, name);
  }
  const int sent = PQsendQueryPrepared(session_.get(), prepared.at(sql).c_str(), given.count,
                                       given.values.data(), given.lengths.data(),
                                       given.formats.data(), /*resultFormat=*/0);
  if (sent == 0) return lost();
  return collect(stop);
}

Result<Reply> Connection::send(const std::string& sql, const std::vector<Parameter>& parameters,
                               std::stop_token stop) {
  statement_ = sql;
  const Arguments given(parameters);
  const int sent =
      parameters.empty()
          ? PQsendQuery(session_.get(), sql.c_str())
          : PQsendQueryParams(session_.get(), sql.c_str(), given.count, given.types.data(),
                              given.values.data(), given.lengths.data(), given.formats.data(),
                              /*resultFormat=*/0);
  if (sent == 0) return lost();
  return collect(stop);
}

Result<> Connection::send_copy_data(std::string_view data, std::stop_token stop) {
  if (PQputCopyData(session_.get(), data.data(), static_cast<int>(data.size())) != 1) return lost();
  return flush(stop);
}

Result<> Connection::finish_copy(std::stop_token stop) {
  if (PQputCopyEnd(session_.get(), nullptr) != 1) return lost();
  const auto finished = collect(stop);
  give_back_if_idle();
  return finished ? Result<>() : std::unexpected(finished.error());
}

Result<> Connection::copy_out(const std::string& sql,
                              const std::function<void(std::string_view)>& consume,
                              std::stop_token stop) {
  TRY(execute(sql, {}, stop));
  constexpr int kDone = -1;
  for (;;) {
    char* bytes = nullptr;
    const int size = PQgetCopyData(session_.get(), &bytes, /*async=*/1);
    const std::unique_ptr<char, void (*)(void*)> owner(bytes, PQfreemem);
    if (size == kDone) break;
    if (size < 0) return lost();
    if (size > 0) {
      consume({bytes, static_cast<std::size_t>(size)});
      continue;
    }
    TRY(wait_for_socket(POLLIN, stop));
    if (PQconsumeInput(session_.get()) == 0) return lost();
  }
  const auto finished = collect(stop);
  give_back_if_idle();
  return finished ? Result<>() : std::unexpected(finished.error());
}

Result<> Connection::begin(Access access, std::string_view settings, std::stop_token stop) {
  const bool writes = access == Access::kWrite;
  auto begun = execute(fmt::format("BEGIN ISOLATION LEVEL {}; {}; {}; {}",
                                   writes ? "READ COMMITTED" : "REPEATABLE READ READ ONLY",
                                   kTransactionSettings, settings, writes ? kIntroduceWrite : ""),
                       {}, stop);
  if (!begun) return close_with(std::move(begun).error());
  in_transaction_ = true;
  if (writes) unfinished_ = {std::string(begun->text(0, 0)), std::string(begun->text(0, 1))};
  // A pooler makes up the process id that it gives its clients.
  may_prepare_ = writes && begun->integer(0, 0) == PQbackendPID(session_.get());
  return {};
}

Result<> Connection::commit(std::stop_token stop) {
  // Postgres would answer this COMMIT with a rollback, and no error.
  if (session_ && PQtransactionStatus(session_.get()) == PQTRANS_INERROR) {
    roll_back(stop);
    return fail("a statement failed, so its transaction was rolled back");
  }
  auto committed = execute("COMMIT", {}, stop);
  in_transaction_ = false;
  if (session_) unfinished_.clear();
  give_back_if_idle();
  TRY(std::move(committed));
  return {};
}

void Connection::roll_back(std::stop_token stop) {
  // Closing rolls back too, and is the only way out of an unfinished COPY.
  if (session_ && PQtransactionStatus(session_.get()) != PQTRANS_ACTIVE &&
      execute("ROLLBACK", {}, stop)) {
    unfinished_.clear();
  } else {
    session_.close();
  }
  in_transaction_ = false;
  give_back_if_idle();
}

std::unexpected<Error> Connection::lost() {
  return close_with(
      fail_for_now("lost the connection to Postgres: " + first_line(PQerrorMessage(session_.get())))
          .error());
}

std::unexpected<Error> Connection::close_with(Error error) {
  session_.close();
  give_back_if_idle();
  return std::unexpected(std::move(error));
}

}  // namespace penstock::postgres
