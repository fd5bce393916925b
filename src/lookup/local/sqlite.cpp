#include "lookup/local/sqlite.h"

#include <utility>

#include <fmt/format.h>
#include <sqlite3.h>

namespace penstock::lookup::local {
namespace {

constexpr int kLockWaitMs = 5000;

}  // namespace

bool Sqlite::Row::is_null(int column) const {
  return sqlite3_column_type(statement_, column) == SQLITE_NULL;
}

std::int64_t Sqlite::Row::integer(int column) const {
  return sqlite3_column_int64(statement_, column);
}

std::string_view Sqlite::Row::text(int column) const {
  const auto* bytes = reinterpret_cast<const char*>(sqlite3_column_text(statement_, column));
  return {bytes, static_cast<std::size_t>(sqlite3_column_bytes(statement_, column))};
}

Sqlite::Sqlite(std::filesystem::path file, sqlite3* handle)
    : file_(std::move(file)), handle_(handle, sqlite3_close_v2) {}

Result<Sqlite> Sqlite::open(const std::filesystem::path& file) {
  std::error_code problem;
  if (std::filesystem::create_directories(file.parent_path(), problem)) {
    std::filesystem::permissions(file.parent_path(), std::filesystem::perms::owner_all, problem);
  }
  if (problem) {
    return fail(
        fmt::format("cannot create '{}': {}", file.parent_path().string(), problem.message()),
        "set PENSTOCK_HOME to a folder that you may write to");
  }
  sqlite3* handle = nullptr;
  const int status = sqlite3_open(file.c_str(), &handle);
  Sqlite database(file, handle);
  if (status != SQLITE_OK) return database.failure();
  sqlite3_busy_timeout(handle, kLockWaitMs);
  TRY(database.execute("PRAGMA journal_mode = WAL"));
  TRY(database.execute("PRAGMA synchronous = FULL"));
  return database;
}

Result<std::int64_t> Sqlite::execute(std::string_view sql, std::initializer_list<Value> parameters,
                                     const std::function<void(const Row&)>& visit) {
  auto compiled = statements_.find(sql);
  if (compiled == statements_.end()) {
    sqlite3_stmt* fresh = nullptr;
    if (sqlite3_prepare_v2(handle_.get(), sql.data(), static_cast<int>(sql.size()), &fresh,
                           nullptr) != SQLITE_OK) {
      return failure();
    }
    compiled = statements_.emplace(sql, Statement(fresh, sqlite3_finalize)).first;
  }
  const Statement running(compiled->second.get(), sqlite3_reset);
  for (int number = 1; const Value& value : parameters) {
    if (const auto* text = std::get_if<std::string_view>(&value)) {
      // A null pointer would bind NULL.
      sqlite3_bind_text64(running.get(), number++, text->empty() ? "" : text->data(), text->size(),
                          SQLITE_STATIC, SQLITE_UTF8);
    } else {
      sqlite3_bind_int64(running.get(), number++, std::get<std::int64_t>(value));
    }
  }
  std::int64_t rows = 0;
  for (int status = 0; (status = sqlite3_step(running.get())) != SQLITE_DONE; ++rows) {
    if (status != SQLITE_ROW) return failure();
    if (visit) visit(Row(running.get()));
  }
  return sqlite3_column_count(running.get()) > 0 ? rows : sqlite3_changes64(handle_.get());
}

std::unexpected<Error> Sqlite::failure() const {
  std::string message = fmt::format("'{}': {}", file_.string(), sqlite3_errmsg(handle_.get()));
  const int code = sqlite3_errcode(handle_.get());
  if (code == SQLITE_BUSY || code == SQLITE_FULL) return fail_for_now(std::move(message));
  const bool is_damaged = code == SQLITE_CORRUPT || code == SQLITE_NOTADB;
  return fail(std::move(message),
              is_damaged ? "restore the file, or delete it to have the tables filled again"
                         : "set PENSTOCK_HOME to a folder that you may write to");
}

}  // namespace penstock::lookup::local
