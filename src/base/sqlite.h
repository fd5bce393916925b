#pragma once

#include <cstdint>
#include <filesystem>
#include <functional>
#include <map>
#include <memory>
#include <string>
#include <string_view>

#include "base/database.h"

struct sqlite3;
struct sqlite3_stmt;

namespace penstock {

// A SQLite file whose commits survive a power cut. It also takes SQLite's own SQL, and compiles
// each statement only once.
class Sqlite final : public Database {
 public:
  // Creates the file and its folders, which only their owner may enter. `if_damaged` is the remedy
  // that such an error gives.
  static Result<Sqlite> open(const std::filesystem::path& file, std::string_view if_damaged);
  // One that ends with this object. It moves to a temporary file as it grows.
  static Result<Sqlite> temporary();

  Result<std::int64_t> run(std::string_view sql, Values parameters,
                           const VisitWhile& visit) override;
  Result<> queue(std::string_view sql, Values parameters) override;
  Result<bool> has_table(std::string_view name) override;
  Result<std::int64_t> user_version() override;
  Result<> set_user_version(std::int64_t version) override;

 private:
  using Statement = std::unique_ptr<sqlite3_stmt, int (*)(sqlite3_stmt*)>;

  Sqlite(const std::filesystem::path& file, std::string_view if_damaged, sqlite3* handle);
  static Result<Sqlite> connect(const std::filesystem::path& file, std::string_view if_damaged);
  Result<> within(Access access, const std::function<Result<>()>& body) override;
  Result<sqlite3_stmt*> compiled(std::string_view sql);
  std::unexpected<Error> failure() const;

  std::unique_ptr<sqlite3, int (*)(sqlite3*)> handle_;
  std::map<std::string, Statement, std::less<>> statements_;
};

}  // namespace penstock
