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

namespace penstock::lookup::local {

// A SQLite file whose commits survive a power cut. For one thread at a time.
class Sqlite {
 public:
  using Value = std::variant<std::int64_t, std::string_view>;

  class Row {
   public:
    explicit Row(sqlite3_stmt* statement) : statement_(statement) {}

    bool is_null(int column) const;
    std::int64_t integer(int column) const;
    std::string_view text(int column) const;

   private:
    sqlite3_stmt* statement_;
  };

  // Creates the file and its folders, which only their owner may enter.
  static Result<Sqlite> open(const std::filesystem::path& file);

  // Runs one statement, which is compiled only once. Returns how many rows it gave or changed.
  Result<std::int64_t> execute(std::string_view sql, std::initializer_list<Value> parameters = {},
                               const std::function<void(const Row&)>& visit = {});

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

  Sqlite(std::filesystem::path file, sqlite3* handle);
  std::unexpected<Error> failure() const;

  std::filesystem::path file_;
  std::unique_ptr<sqlite3, int (*)(sqlite3*)> handle_;
  std::map<std::string, Statement, std::less<>> statements_;
};

}  // namespace penstock::lookup::local
