#pragma once

#include <cstdint>
#include <filesystem>
#include <functional>
#include <initializer_list>
#include <map>
#include <memory>
#include <string>
#include <string_view>
#include <variant>

#include "base/error.h"

struct sqlite3;
struct sqlite3_stmt;

namespace penstock {

// A SQLite file whose commits survive a power cut. For one thread at a time.
class Sqlite {
 public:
  struct Blob {
    std::string_view bytes;
  };
  using Value = std::variant<std::int64_t, std::string_view, Blob>;

  class Row {
   public:
    explicit Row(sqlite3_stmt* statement) : statement_(statement) {}

    bool is_null(int column) const;
    std::int64_t integer(int column) const;
    std::string_view text(int column) const;  // Or a blob's bytes.

   private:
    sqlite3_stmt* statement_;
  };

  // Creates the file and its folders, which only their owner may enter. `if_damaged` is the remedy
  // that such an error gives.
  static Result<Sqlite> open(const std::filesystem::path& file, std::string_view if_damaged);
  // One that ends with this object. It moves to a temporary file as it grows.
  static Result<Sqlite> temporary();

  // Runs one statement, which is compiled only once. Returns how many rows it gave or changed.
  Result<std::int64_t> execute(std::string_view sql, std::initializer_list<Value> parameters = {},
                               const std::function<void(const Row&)>& visit = {});
  // Runs a query for as long as `visit` returns true. Returns how many rows it visited.
  Result<std::int64_t> read_while(std::string_view sql, std::initializer_list<Value> parameters,
                                  const std::function<bool(const Row&)>& visit);
  // The first value of a query's last row; 0 if it has none.
  Result<std::int64_t> integer(std::string_view sql, std::initializer_list<Value> parameters = {});

  // Fails unless the version that the file states is the one known.
  Result<> check_version(std::int64_t stored, std::int64_t known) const;
  std::unexpected<Error> damaged() const;

  // Commits if `body` succeeds, and rolls back if not.
  template <class Body>
  auto transaction(Body body) -> decltype(body()) {
    TRY(execute("BEGIN IMMEDIATE"));
    auto result = body();
    if (result) {
      auto committed = execute("COMMIT");
      if (committed) return result;
      result = std::unexpected(std::move(committed).error());
    }
    // It fails only if the error has rolled back already.
    (void)execute("ROLLBACK");
    return result;
  }

 private:
  using Statement = std::unique_ptr<sqlite3_stmt, int (*)(sqlite3_stmt*)>;

  Sqlite(std::filesystem::path file, std::string_view if_damaged, sqlite3* handle);
  static Result<Sqlite> connect(const std::filesystem::path& file, std::string_view if_damaged);
  Result<sqlite3_stmt*> compiled(std::string_view sql);
  std::unexpected<Error> failure() const;

  std::filesystem::path file_;
  std::string if_damaged_;
  std::unique_ptr<sqlite3, int (*)(sqlite3*)> handle_;
  std::map<std::string, Statement, std::less<>> statements_;
};

}  // namespace penstock
