#include "base/sqlite.h"

#include <tuple>
#include <utility>
#include <vector>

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
  } else if (const auto* integer = std::get_if<std::int64_t>(&value)) {
    sqlite3_bind_int64(statement, number, *integer);
  } else {
    sqlite3_bind_null(statement, number);
  }
}

Sqlite::Value column_value(sqlite3_stmt* statement, int column) {
  const int type = sqlite3_column_type(statement, column);
  if (type == SQLITE_NULL) return {};
  if (type == SQLITE_INTEGER) return std::int64_t{sqlite3_column_int64(statement, column)};
  const auto* start = static_cast<const char*>(sqlite3_column_blob(statement, column));
  const std::string_view bytes(start, sqlite3_column_bytes(statement, column));
  if (type == SQLITE_BLOB) return Sqlite::Blob{bytes};
  return bytes;
}

}  // namespace

Sqlite::Sqlite(const std::filesystem::path& file, std::string_view if_damaged, sqlite3* handle)
    : Database(fmt::format("'{}'", file.string()), if_damaged), handle_(handle, sqlite3_close_v2) {}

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
  std::string plain(sql);
  std::erase(plain, '@');
  sqlite3_stmt* fresh = nullptr;
  if (sqlite3_prepare_v2(handle_.get(), plain.c_str(), -1, &fresh, nullptr) != SQLITE_OK) {
    return failure();
  }
  statements_.emplace(sql, Statement(fresh, sqlite3_finalize));
  return fresh;
}

Result<std::int64_t> Sqlite::run(std::string_view sql, Values parameters, const VisitWhile& visit) {
  const Statement running(TRY(compiled(sql)), sqlite3_reset);
  for (int number = 1; const Value& value : parameters) bind_value(running.get(), number++, value);
  std::vector<Value> values;
  std::int64_t rows = 0;
  for (int status = 0; (status = sqlite3_step(running.get())) != SQLITE_DONE;) {
    if (status != SQLITE_ROW) return failure();
    ++rows;
    values.resize(sqlite3_column_count(running.get()));
    for (int column = 0; Value& value : values) value = column_value(running.get(), column++);
    if (!visit(Row{values})) break;
  }
  return sqlite3_column_count(running.get()) > 0 ? rows : sqlite3_changes64(handle_.get());
}

Result<> Sqlite::queue(std::string_view sql, Values parameters) {
  TRY(run(sql, parameters, [](const Row& /*row*/) { return true; }));
  return {};
}

Result<bool> Sqlite::has_table(std::string_view name) {
  return TRY(execute("SELECT 1 FROM sqlite_schema WHERE type = 'table' AND name = ?", {name})) > 0;
}

Result<std::int64_t> Sqlite::user_version() { return integer("PRAGMA user_version"); }

Result<> Sqlite::set_user_version(std::int64_t version) {
  return write(fmt::format("PRAGMA user_version = {}", version));
}

Result<> Sqlite::within(Access access, const std::function<Result<>()>& body) {
  TRY(write(access == Access::kWrite ? "BEGIN IMMEDIATE" : "BEGIN"));
  auto done = body().and_then([&] { return write("COMMIT"); });
  // It fails only if the error has rolled back already.
  if (!done) std::ignore = write("ROLLBACK");
  return done;
}

std::unexpected<Error> Sqlite::failure() const {
  std::string message = fmt::format("{}: {}", place(), sqlite3_errmsg(handle_.get()));
  // Only a file whose rows are moving to Postgres has triggers.
  if (sqlite3_extended_errcode(handle_.get()) == SQLITE_CONSTRAINT_TRIGGER) return taken_over();
  const int code = sqlite3_errcode(handle_.get());
  if (code == SQLITE_BUSY || code == SQLITE_FULL) return fail_for_now(std::move(message));
  const bool is_damaged = code == SQLITE_CORRUPT || code == SQLITE_NOTADB;
  return fail(std::move(message),
              is_damaged ? if_damaged() : "set PENSTOCK_HOME to a folder that you may write to");
}

}  // namespace penstock
