#pragma once

#include <cstdint>
#include <functional>
#include <initializer_list>
#include <optional>
#include <span>
#include <stop_token>
#include <string>
#include <string_view>
#include <utility>
#include <variant>

#include "base/error.h"

namespace penstock {

// A few tables that Penstock keeps for itself, in SQLite or in Postgres. For one thread at a time.
//
// Statements use the SQL that both understand, with `?` or `?1` for a parameter, the types INTEGER,
// TEXT and BLOB, and `@` before the name of each table and index. They give only integers, bytes
// and NULL, so a result holds no condition and no text literal.
class Database {
 public:
  struct Blob {
    std::string_view bytes;
  };
  using Value = std::variant<std::monostate, std::int64_t, std::string_view, Blob>;
  using Values = std::span<const Value>;

  struct Row {
    Values values;

    bool is_null(int column) const;
    std::int64_t integer(int column) const;
    std::string_view text(int column) const;  // Or a blob's bytes.
  };
  using Visit = std::function<void(const Row&)>;
  using VisitWhile = std::function<bool(const Row&)>;

  virtual ~Database() = default;

  // Ends the waits of the calls that follow.
  virtual void heed(std::stop_token /*stop*/) {}

  // Runs one statement, and visits its rows for as long as `visit` returns true. Returns how many
  // rows it visited or changed. A server sends them all, so a query needs its own LIMIT.
  virtual Result<std::int64_t> run(std::string_view sql, Values parameters,
                                   const VisitWhile& visit) = 0;
  // Within a transaction, for a statement whose result is not needed. It takes no round trip to a
  // server, and its failure may be reported by a later call.
  virtual Result<> queue(std::string_view sql, Values parameters) = 0;

  virtual Result<bool> has_table(std::string_view name) = 0;
  // A number for the owner's use; 0 at first.
  virtual Result<std::int64_t> user_version() = 0;
  virtual Result<> set_user_version(std::int64_t version) = 0;

  Result<std::int64_t> execute(std::string_view sql, std::initializer_list<Value> parameters = {},
                               const Visit& visit = {});
  Result<std::int64_t> read_while(std::string_view sql, std::initializer_list<Value> parameters,
                                  const VisitWhile& visit);
  // The first value of a query's last row; 0 if it has none.
  Result<std::int64_t> integer(std::string_view sql, std::initializer_list<Value> parameters = {});
  Result<> write(std::string_view sql, std::initializer_list<Value> parameters = {}) {
    return queue(sql, parameters);
  }

  // Commits if `body` succeeds, and rolls back if not; no other transaction runs meanwhile. After a
  // failure nothing was committed, unless it is Retry::kResume or a stop: then the database must be
  // opened and read again. `body` must use no other connection to Postgres.
  template <class Body>
  auto transaction(Body body) -> decltype(body()) {
    return yielding(Access::kWrite, body);
  }
  // For a body that only reads, and sees one moment.
  template <class Body>
  auto snapshot(Body body) -> decltype(body()) {
    return yielding(Access::kRead, body);
  }

  // Fails unless the version that is stored is the one known.
  Result<> check_version(std::int64_t stored, std::int64_t known) const;
  std::unexpected<Error> damaged() const;

 protected:
  enum class Access : std::uint8_t { kRead, kWrite };

  // `place` names it in messages, and `if_damaged` is the remedy that such an error gives.
  Database(std::string place, std::string_view if_damaged)
      : place_(std::move(place)), if_damaged_(if_damaged) {}
  Database(Database&&) = default;
  Database& operator=(Database&&) = default;

  virtual Result<> within(Access access, const std::function<Result<>()>& body) = 0;
  const std::string& place() const { return place_; }
  const std::string& if_damaged() const { return if_damaged_; }

 private:
  template <class Body>
  auto yielding(Access access, Body& body) -> decltype(body()) {
    std::optional<decltype(body())> result;
    TRY(within(access, [&]() -> Result<> {
      if (!result.emplace(body())) return std::unexpected(result->error());
      return {};
    }));
    return *std::move(result);
  }

  std::string place_;
  std::string if_damaged_;
};

// Inserts the rows of a query on one database into a table of another.
Result<> copy_rows(Database& from, std::string_view query,
                   std::initializer_list<Database::Value> parameters, Database& to,
                   std::string_view table);

}  // namespace penstock
