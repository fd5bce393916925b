#include "base/sqlite.h"

#include <utility>

#include <fmt/format.h>
#include <sqlite3.h>

namespace penstock {
namespace {

constexpr int kLockWaitMs = 5000;

void bind_value(sqlite3_stmt* statement, int number, const Sqlite::Value& value) {
  // A null pointer would bind NULL.
  const auto start = [](std::string_view bytes) { return bytes.empty() ? "" : bytes.data(); };
  if (const auto* text = std::get_if<std::string_view>(&value)) {
    sqlite3_bind_text64(statement, number, start(*text), text->size(), SQLITE_STATIC, SQLITE_UTF8);
  } else if (const auto* blob = std::get_if<Sqlite::Blob>(&value)) {
    sqlite3_bind_blob64(statement, number, start(blob->bytes), blob->bytes.size(), SQLITE_STATIC);
  } else {
    sqlite3_bind_int64(statement, number, std::get<std::int64_t>(value));
  }
}

}  // namespace

bool Sqlite::Row::is_null(int column) const {
  return sqlite3_column_type(statement_, column) == SQLITE_NULL;
}

std::int64_t Sqlite::Row::integer(int column) const {
  return sqlite3_column_int64(statement_, column);
}

std::string_view Sqlite::Row::text(int column) const {
  const auto* bytes = static_cast<const char*>(sqlite3_column_blob(statement_, column));
  return {bytes, static_cast<std::size_t>(sqlite3_column_bytes(statement_, column))};
}

Sqlite::Sqlite(std::filesystem::path file, std::string_view if_damaged, sqlite3* handle)
    : file_(std::move(file)), if_damaged_(if_damaged), handle_(handle, sqlite3_close_v2) {}

Result<Sqlite> Sqlite::open(const std::filesystem::path& file, std::string_view if_damaged) {
  std::error_code problem;
  if (std::filesystem::create_directories(file.parent_path(), problem)) {
    std::filesystem::permissions(file.parent_path(), std::filesystem::perms::owner_all, problem);
  }
  if (problem) {
    return fail(
        fmt::format("cannot create '{}': {}", file.parent_path().string(), problem.message()),
        "set PENSTOCK_HOME to a folder that you may write to");
  }
  Sqlite database = TRY(connect(file, if_damaged));
  TRY(database.execute("PRAGMA journal_mode = WAL"));
  TRY(database.execute("PRAGMA synchronous = FULL"));
  return database;
}

Result<Sqlite> Sqlite::temporary() { return connect({}, {}); }

Result<Sqlite> Sqlite::connect(const std::filesystem::path& file, std::string_view if_damaged) {
  sqlite3* handle = nullptr;
  const int status = sqlite3_open(file.c_str(), &handle);
  Sqlite database(file, if_damaged, handle);
  if (status != SQLITE_OK) return database.failure();
  sqlite3_busy_timeout(handle, kLockWaitMs);
  return database;
}

Result<sqlite3_stmt*> Sqlite::compiled(std::string_view sql) {
  if (const auto known = statements_.find(sql); known != statements_.end()) {
    return known->second.get();
  }
  sqlite3_stmt* fresh = nullptr;
  if (sqlite3_prepare_v2(handle_.get(), sql.data(), static_cast<int>(sql.size()), &fresh,
                         nullptr) != SQLITE_OK) {
    return failure();
  }
  statements_.emplace(sql, Statement(fresh, sqlite3_finalize));
  return fresh;
}

Result<std::int64_t> Sqlite::execute(std::string_view sql, std::initializer_list<Value> parameters,
                                     const std::function<void(const Row&)>& visit) {
  const std::int64_t rows = TRY(read_while(sql, parameters, [&](const Row& row) {
    if (visit) visit(row);
    return true;
  }));
  return sqlite3_column_count(TRY(compiled(sql))) > 0 ? rows : sqlite3_changes64(handle_.get());
}

Result<std::int64_t> Sqlite::read_while(std::string_view sql,
                                        std::initializer_list<Value> parameters,
                                        const std::function<bool(const Row&)>& visit) {
  const Statement running(TRY(compiled(sql)), sqlite3_reset);
  for (int number = 1; const Value& value : parameters) bind_value(running.get(), number++, value);
  std::int64_t rows = 0;
  for (int status = 0; (status = sqlite3_step(running.get())) != SQLITE_DONE;) {
    if (status != SQLITE_ROW) return failure();
    ++rows;
    if (!visit(Row(running.get()))) break;
  }
  return rows;
}

Result<std::int64_t> Sqlite::integer(std::string_view sql,
                                     std::initializer_list<Value> parameters) {
  std::int64_t value = 0;
  TRY(execute(sql, parameters, [&](const Row& row) { value = row.integer(0); }));
  return value;
}

Result<> Sqlite::check_version(std::int64_t stored, std::int64_t known) const {
  if (stored == known) return {};
  return fail(fmt::format("'{}' has version {}, and this Penstock reads only {}", file_.string(),
                          stored, known),
              "upgrade Penstock");
}

std::unexpected<Error> Sqlite::damaged() const {
  return fail(fmt::format("'{}' is damaged", file_.string()), if_damaged_);
}

std::unexpected<Error> Sqlite::failure() const {
  std::string message = fmt::format("'{}': {}", file_.string(), sqlite3_errmsg(handle_.get()));
  const int code = sqlite3_errcode(handle_.get());
  if (code == SQLITE_BUSY || code == SQLITE_FULL) return fail_for_now(std::move(message));
  const bool is_damaged = code == SQLITE_CORRUPT || code == SQLITE_NOTADB;
  return fail(std::move(message),
              is_damaged ? if_damaged_ : "set PENSTOCK_HOME to a folder that you may write to");
}

}  // namespace penstock
