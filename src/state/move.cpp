#include "state/move.h"

#include <string>
#include <vector>

#include <fmt/format.h>

#include "state/dialect.h"

namespace penstock::state {
namespace {

constexpr std::string_view kIfUnmovable = "restore the file, or delete it to go on without it";

Result<std::vector<std::string>> texts_of(Sqlite& file, std::string_view query) {
  std::vector<std::string> texts;
  TRY(file.execute(query, {}, [&](const Database::Row& row) { texts.emplace_back(row.text(0)); }));
  return texts;
}

Result<std::vector<std::string>> tables_of(Sqlite& file) {
  return texts_of(file, "SELECT name FROM sqlite_schema WHERE type = 'table'");
}

Result<std::vector<std::string>> triggers_of(Sqlite& file) {
  return texts_of(file, "SELECT name FROM sqlite_schema WHERE type = 'trigger'");
}

// Triggers stop every version of Penstock, also one that has the file open.
Result<> freeze(Sqlite& file) {
  return file.transaction([&]() -> Result<> {
    for (const std::string& table : TRY(tables_of(file))) {
      for (const std::string_view change : {"INSERT", "UPDATE", "DELETE"}) {
        TRY(file.write(
            fmt::format("CREATE TRIGGER IF NOT EXISTS frozen_{0}_{1} BEFORE {1} ON {0} BEGIN "
                        "SELECT RAISE(ABORT, 'this state has moved to Postgres'); END",
                        table, change)));
      }
    }
    return {};
  });
}

Result<> copy_tables(Sqlite& file, Database& copy) {
  for (const std::string& definition :
       TRY(texts_of(file,
                    "SELECT sql FROM sqlite_schema WHERE type <> 'trigger' AND sql IS NOT NULL"
                    " ORDER BY type DESC"))) {
    TRY(copy.write(with_marked_names(definition)));
  }
  for (const std::string& table : TRY(tables_of(file))) {
    TRY(copy_rows(file, "SELECT * FROM " + table, {}, copy, table));
  }
  return copy.set_user_version(TRY(file.user_version()));
}

}  // namespace

Result<> check_is_left_over(const Folder& folder, const Address& address, Server::Entry entry) {
  Sqlite file = TRY(folder.open(address, kIfUnmovable));
  const bool is_frozen = !TRY(triggers_of(file)).empty();
  if ((is_frozen && entry.was_moved) || TRY(tables_of(file)).empty()) return {};
  return fail(fmt::format("both '{}' and {} exist, and either may be the newer",
                          folder.file(address).string(), Server::describe(address)),
              "to go on from Postgres, delete the file; to go on from the file, " +
                  Server::way_to_remove(address));
}

Result<> move_to_server(const Folder& folder, const Address& address, Server& server,
                        const Log& log) {
  if (const auto entry = TRY(server.find(address))) {
    TRY(check_is_left_over(folder, address, *entry));
  } else {
    Sqlite file = TRY(folder.open(address, kIfUnmovable));
    TRY(freeze(file));
    // It gets its name in the transaction that fills it.
    const Address unfinished{address.pipeline, "moving/" + address.name, address.shard};
    const auto copy = server.open(address, TRY(server.find_or_add(unfinished)));
    TRY(copy->transaction([&]() -> Result<> {
      // The commit of a run that was killed may arrive this late.
      if (!TRY(copy->is_at(unfinished))) return fail_for_now("another run has moved the state");
      TRY(copy_tables(file, *copy));
      return copy->readdress(address, /*was_moved=*/true);
    }));
    log.info("moved '{}' to Postgres", folder.file(address).string());
  }
  return folder.remove(address);
}

Result<> thaw(Sqlite& file) {
  return file.transaction([&]() -> Result<> {
    for (const std::string& name : TRY(triggers_of(file))) TRY(file.write("DROP TRIGGER " + name));
    return {};
  });
}

}  // namespace penstock::state
