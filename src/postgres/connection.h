#pragma once

#include <chrono>
#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <stop_token>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "base/error.h"
#include "base/log.h"
#include "postgres/session.h"
#include "postgres/target.h"

struct pg_result;

namespace penstock::postgres {

class Borrower;

using TypeOid = unsigned int;

// A statement's parameter: text whose type the server infers, or a value in binary form.
struct Parameter {
  Parameter(std::string text) : bytes(std::move(text)) {}
  Parameter(std::int64_t number) : bytes(std::to_string(number)) {}
  Parameter(std::string binary, TypeOid type) : bytes(std::move(binary)), binary_type(type) {}

  std::string bytes;
  TypeOid binary_type = 0;
};

// A statement's result, in text form.
class Reply {
 public:
  explicit Reply(pg_result* result);

  int size() const;
  int columns() const;
  std::int64_t affected_rows() const;
  std::string_view text(int row, int column) const;  // NULL reads as empty.
  bool is_null(int row, int column) const;
  std::int64_t integer(int row, int column) const;
  bool boolean(int row, int column) const { return text(row, column) == "t"; }

 private:
  std::unique_ptr<pg_result, void (*)(pg_result*)> result_;
};

// Runs each transaction, or statement outside one, on a session from the process's pool, and closes
// that after any passing fault. It needs no state between transactions, which also suits poolers.
// The pool may have a single session, so use no other Connection within a transaction.
// Every wait ends when `stop` is requested, or the server stays silent for the target's
// `socket_timeout`. For one thread at a time.
class Connection {
 public:
  // A statement that takes long is reported in `log`. The connections of a `party` are likely to
  // wait for the same locks, so together they never take the whole pool.
  explicit Connection(Target target, Log log = {}, std::string party = {});
  Connection(Connection&& other) noexcept;
  ~Connection();

  // Without parameters, `sql` may hold several statements; the last one's reply is returned.
  Result<Reply> execute(const std::string& sql, const std::vector<Parameter>& parameters,
                        std::stop_token stop);

  // For a single statement that many writing transactions run, and whose plan need not change as
  // tables grow. Unless a pooler is in between, each session plans it only once.
  Result<Reply> execute_recurring(const std::string& sql, const std::vector<Parameter>& parameters,
                                  std::stop_token stop);

  // COPY ... FROM STDIN: `execute` the statement, send its data in pieces, then finish.
  Result<> send_copy_data(std::string_view data, std::stop_token stop);
  Result<> finish_copy(std::stop_token stop);

  // Runs COPY ... TO STDOUT, and hands over each row's bytes as they arrive.
  Result<> copy_out(const std::string& sql, const std::function<void(std::string_view)>& consume,
                    std::stop_token stop);

  // Runs `body` in a transaction: commits if it succeeds and rolls back if not.
  template <class Body>
  auto transaction(std::stop_token stop, Body body) -> decltype(body()) {
    return within(Access::kWrite, {}, std::move(stop), std::move(body));
  }
  // The same, with some SET LOCAL statements that go in the round trip of the BEGIN. They cannot
  // set `lock_timeout`.
  template <class Body>
  auto transaction(std::string_view settings, std::stop_token stop, Body body) -> decltype(body()) {
    return within(Access::kWrite, settings, std::move(stop), std::move(body));
  }
  // The same, for a body that only reads, and sees the database as it is at its first query.
  template <class Body>
  auto snapshot(std::stop_token stop, Body body) -> decltype(body()) {
    return within(Access::kSnapshot, {}, std::move(stop), std::move(body));
  }

 private:
  using Clock = std::chrono::steady_clock;

  enum class Access : std::uint8_t { kWrite, kSnapshot };

  template <class Body>
  auto within(Access access, std::string_view settings, std::stop_token stop, Body body)
      -> decltype(body()) {
    TRY(begin(access, settings, stop));
    auto result = body();
    if (!result) {
      roll_back(stop);
      return result;
    }
    TRY(commit(stop));
    return result;
  }

  Result<> begin(Access access, std::string_view settings, std::stop_token stop);
  Result<> commit(std::stop_token stop);
  void roll_back(std::stop_token stop);

  Result<> borrow(std::stop_token stop);
  Result<> survey(std::stop_token stop);
  void give_back_if_idle();
  Result<Reply> send(const std::string& sql, const std::vector<Parameter>& parameters,
                     std::stop_token stop);

  Result<> connect(std::stop_token stop);
  Result<bool> try_hosts(const Target& target, std::stop_token stop);
  Result<> end_abandoned_transaction(std::stop_token stop);

  Result<bool> becomes_ready(short events, std::chrono::seconds limit, std::stop_token stop);
  Result<> wait_for_socket(short events, std::stop_token stop);
  Result<> flush(std::stop_token stop);
  Result<Reply> collect(std::stop_token stop);
  Error count_cancellation(Error error);
  std::unexpected<Error> lost();
  std::unexpected<Error> close_with(Error error);

  Target target_;
  Log log_;
  std::unique_ptr<Borrower> borrower_;
  Session session_;

  bool in_transaction_ = false;
  bool may_prepare_ = false;  // In this transaction.
  // The server process and start time of a writing transaction whose end has not been seen.
  std::vector<Parameter> unfinished_;

  std::chrono::seconds patience_;  // The socket timeout, raised for a while after it has expired.
  Clock::time_point patience_lapses_;

  std::string statement_;
  std::string cancelled_statement_;
  int cancellations_ = 0;
};

}  // namespace penstock::postgres
