#include "lookup/local/local_store.h"

#include <array>
#include <mutex>
#include <optional>
#include <ranges>
#include <utility>

#include <fmt/format.h>
#include <simdjson.h>

#include "base/sqlite.h"
#include "base/text/address.h"
#include "base/text/json.h"

namespace penstock::lookup::local {
namespace {

using Row = Sqlite::Row;

constexpr std::int64_t kFormatVersion = 3;

// A key has a position if the pipeline added it. `edits` counts changes by hand.
constexpr std::array kSchema{
    R"(CREATE TABLE tables (
         name TEXT PRIMARY KEY, edits INTEGER NOT NULL DEFAULT 0,
         epoch INTEGER NOT NULL DEFAULT 0, progress TEXT,
         settled_unit INTEGER NOT NULL DEFAULT -1, settled_index INTEGER NOT NULL DEFAULT 0))",
    R"(CREATE TABLE keys (
         name TEXT, key TEXT, unit INTEGER, idx INTEGER, PRIMARY KEY (name, key)) WITHOUT ROWID)",
    "CREATE INDEX keys_by_position ON keys (name, unit, idx)",
};

Position position_at(const Row& row, int column) {
  if (row.is_null(column)) return Presence::kAlways;
  return {row.integer(column), row.integer(column + 1)};
}

std::string packed_from(std::string_view json, std::span<const std::string> columns) {
  std::string packed;
  if (columns.empty()) return packed;
  simdjson::dom::parser parser;
  const auto object = parser.parse(json.data(), json.size());
  for (const std::string& column : columns) {
    std::string_view text;
    pack(packed, object[column].get(text) == simdjson::SUCCESS ? Value(text) : Value());
  }
  return packed;
}

Result<std::int64_t> version_of(Sqlite& database) {
  return database.integer("PRAGMA user_version");
}

// Version 1 kept each address as the pipeline had found it. Version 2 lacked `columns`, a JSON
// object of texts, and `valued_unit`, whose row gave them in this pass over the source. Merely
// looking at a file leaves it as it is, for an older Penstock that may still run.
Result<> upgrade(Sqlite& database) {
  if (TRY(version_of(database)) == kFormatVersion) return {};
  TRY(database.execute("ALTER TABLE keys ADD COLUMN columns TEXT NOT NULL DEFAULT '{}'"));
  TRY(database.execute("ALTER TABLE keys ADD COLUMN valued_unit INTEGER"));
  struct Entry {
    std::string name, key, normal;
  };
  std::vector<Entry> entries;
  TRY(database.execute("SELECT name, key FROM keys", {}, [&](const Row& row) {
    if (auto normal = respelled_address(row.text(1))) {
      entries.push_back({std::string(row.text(0)), std::string(row.text(1)), *std::move(normal)});
    }
  }));
  for (const auto& [name, key, normal] : entries) {
    // A key without a position counts everywhere, so it comes first.
    TRY(database.execute(
        "INSERT INTO keys (name, key, unit, idx) "
        "SELECT name, ?3, unit, idx FROM keys WHERE name = ?1 AND key = ?2 "
        "ON CONFLICT DO UPDATE SET unit = excluded.unit, idx = excluded.idx "
        "WHERE excluded.unit IS NULL OR (excluded.unit, excluded.idx) < (unit, idx)",
        {name, key, normal}));
    TRY(database.execute("DELETE FROM keys WHERE name = ? AND key = ?", {name, key}));
  }
  TRY(database.execute(fmt::format("PRAGMA user_version = {}", kFormatVersion)));
  return {};
}

Result<> create_or_check(Sqlite& database, const std::filesystem::path& file) {
  const std::int64_t version = TRY(version_of(database));
  if (version > kFormatVersion) {
    return fail(fmt::format("'{}' was stored by a newer Penstock", file.string()),
                "upgrade Penstock");
  }
  if (version > 0) return {};
  for (const char* statement : kSchema) TRY(database.execute(statement));
  return upgrade(database);
}

class LocalStore final : public Store {
 public:
  LocalStore(std::filesystem::path file, std::string table, Columns columns = {})
      : file_(std::move(file)), name_(std::move(table)) {
    for (Column& column : columns) columns_.push_back(std::move(column.name));
  }

  Result<> check(std::stop_token /*stop*/) override {
    return exists() ? reading([](Sqlite& /*database*/) { return Result<>(); }) : Result<>();
  }

  Result<> open(std::stop_token /*stop*/) override {
    return writing([](Sqlite& /*database*/) { return Result<>(); });
  }

  Result<std::vector<Presence>> find(Keys keys, std::stop_token /*stop*/) override {
    return reading([&](Sqlite& database) -> Result<std::vector<Presence>> {
      std::vector<Presence> answers;
      for (const std::string_view key : keys) answers.push_back(TRY(presence_of(database, key)));
      return answers;
    });
  }

  Result<> values(Keys keys, const TakeValues& take, std::stop_token /*stop*/) override {
    return reading([&](Sqlite& database) -> Result<> {
      for (std::size_t i = 0; i < keys.size(); ++i) {
        if (const std::string found = TRY(values_of(database, keys[i])); !found.empty())
          take(i, found);
      }
      return {};
    });
  }

  std::unique_ptr<ChangeFeed> feed() override { return std::make_unique<LocalFeed>(*this); }

  Result<Takeover> take_over(const std::string& /*source*/, std::stop_token /*stop*/) override {
    return writing([&](Sqlite& database) -> Result<Takeover> {
      Takeover found;
      const auto note = [&](const Row& row) {
        epoch_ = row.integer(0);
        found.progress = row.text(1);
      };
      TRY(database.execute(
          "UPDATE tables SET epoch = epoch + 1 WHERE name = ? RETURNING epoch, progress", {name_},
          note));
      return found;
    });
  }

  Result<std::int64_t> clear(std::stop_token /*stop*/) override {
    return writing([&](Sqlite& database) -> Result<std::int64_t> {
      TRY(database.execute(
          "UPDATE tables SET progress = NULL, settled_unit = -1, settled_index = 0 WHERE name = ?",
          {name_}));
      return database.execute("DELETE FROM keys WHERE name = ? AND unit IS NOT NULL", {name_});
    });
  }

  Result<std::vector<KeyChange>> fill(const TableCommit& filling,
                                      std::stop_token /*stop*/) override {
    return writing([&](Sqlite& database) -> Result<std::vector<KeyChange>> {
      if (TRY(database.execute("UPDATE tables SET progress = ? WHERE name = ? AND epoch = ?",
                               {filling.progress, name_, epoch_})) == 0) {
        return taken_over();
      }
      TRY(
          database.execute("UPDATE tables SET settled_unit = ?2, settled_index = ?3 "
                           "WHERE name = ?1 AND (settled_unit, settled_index) < (?2, ?3)",
                           {name_, filling.settled.unit, filling.settled.index}));
      if (!columns_.empty() && (filling.starts_pass || filling.undo_after)) {
        TRY(database.execute(
            "UPDATE keys SET valued_unit = NULL WHERE name = ? AND valued_unit > ?",
            {name_, filling.undo_after.value_or(Position()).unit}));
      }
      std::vector<KeyChange> outcome;
      if (const auto after = filling.undo_after) {
        TRY(database.execute(
            "DELETE FROM keys INDEXED BY keys_by_position WHERE name = ? AND (unit, idx) > (?, ?) "
            "RETURNING key",
            {name_, after->unit, after->index},
            [&](const Row& row) { outcome.push_back({std::string(row.text(0))}); }));
      }
      for (std::size_t i = 0; i < filling.keys.size(); ++i) {
        const std::string_view key = filling.keys[i];
        const Position at = filling.found_at[i];
        const std::int64_t written = TRY(database.execute(
            "INSERT INTO keys (name, key, unit, idx) VALUES (?1, ?2, ?3, ?4) "
            "ON CONFLICT DO UPDATE SET unit = ?3, idx = ?4 WHERE (?3, ?4) < (unit, idx)",
            {name_, key, at.unit, at.index}));
        const Presence presence = written > 0 ? Presence{at} : TRY(presence_of(database, key));
        if (!columns_.empty() &&
            TRY(database.execute("UPDATE keys SET valued_unit = ? WHERE name = ? AND key = ? AND "
                                 "unit IS NOT NULL AND valued_unit IS NULL",
                                 {at.unit, name_, key})) > 0) {
          TRY(set_values(database, {filling.keys, columns_, filling.values}, i));
        }
        outcome.push_back({std::string(key), presence, 0, TRY(values_of(database, key))});
      }
      return outcome;
    });
  }

  Result<std::int64_t> add(const Entries& entries, std::stop_token /*stop*/) override {
    return edit(entries.keys, [&](Sqlite& database, std::size_t i) -> Result<std::int64_t> {
      const std::string_view key = entries.keys[i];
      TRY(database.execute("UPDATE keys SET unit = NULL, idx = NULL WHERE name = ? AND key = ?",
                           {name_, key}));
      const std::int64_t added = TRY(
          database.execute("INSERT OR IGNORE INTO keys (name, key) VALUES (?, ?)", {name_, key}));
      TRY(set_values(database, entries, i));
      return added;
    });
  }

  Result<std::int64_t> remove(Keys keys, std::stop_token /*stop*/) override {
    return edit(keys, [&](Sqlite& database, std::size_t i) {
      return database.execute("DELETE FROM keys WHERE name = ? AND key = ?", {name_, keys[i]});
    });
  }

  Result<> list(const std::function<void(std::string_view)>& show,
                std::stop_token /*stop*/) override {
    if (!exists()) return {};
    return reading([&](Sqlite& database) -> Result<> {
      TRY(database.execute("SELECT key FROM keys WHERE name = ?", {name_},
                           [&](const Row& row) { show(row.text(0)); }));
      return {};
    });
  }

  Result<SomeKeys> keys_if_at_most(std::size_t most, std::stop_token stop) override {
    SomeKeys keys(std::in_place);
    const auto keep = [&](std::string_view key) {
      if (keys && keys->size() == most) keys.reset();
      if (keys) keys->emplace_back(key);
    };
    TRY(list(keep, stop));
    return keys;
  }

  Result<std::int64_t> count(std::stop_token stop) override {
    std::int64_t total = 0;
    TRY(list([&](std::string_view /*key*/) { ++total; }, stop));
    return total;
  }

  Result<std::optional<std::string>> describe_if_empty(std::stop_token stop) override {
    if (TRY(count(stop)) > 0) return std::nullopt;
    return "local state has no keys for it";
  }

  Result<std::optional<std::string>> describe_if_missing(std::stop_token /*stop*/) override {
    if (TRY(is_stored())) return std::nullopt;
    return fmt::format("the local state in {} has no table of that name",
                       file_.parent_path().string());
  }

  // The old name's copy stays, for any sinks that go on under it.
  Result<> adopt(const std::string& pipeline, std::stop_token /*stop*/) override {
    LocalStore old(file_.parent_path().parent_path() / pipeline / file_.filename(), name_);
    if (TRY(is_stored()) || !TRY(old.is_stored())) return {};
    TRY(old.open({}));
    TRY(reading([&](Sqlite& database) {
      return database.execute("ATTACH ? AS old", {old.file_.native()});
    }));
    const auto copied = writing([&](Sqlite& database) {
      return database
          .execute("REPLACE INTO main.tables SELECT * FROM old.tables WHERE name = ?", {name_})
          .and_then([&](std::int64_t /*rows*/) {
            return database.execute("INSERT INTO main.keys SELECT * FROM old.keys WHERE name = ?",
                                    {name_});
          });
    });
    TRY(reading([](Sqlite& database) { return database.execute("DETACH old"); }));
    TRY(copied);
    return {};
  }

  Result<bool> remove_triggers(std::stop_token /*stop*/) override { return false; }

 private:
  // Only an edit by hand changes the keys behind the cache's back.
  class LocalFeed final : public ChangeFeed {
   public:
    explicit LocalFeed(LocalStore& store) : store_(store) {}

    Result<Update> next(const Contents& /*cached*/, std::stop_token /*stop*/) override {
      std::int64_t edits = 0;
      std::int64_t count = 0;
      TRY(select("SELECT edits FROM tables WHERE name = ?",
                 [&](const Row& row) { edits = row.integer(0); }));
      if (edits == edits_) return Update{};
      TRY(select("SELECT count(*) FROM keys WHERE name = ?",
                 [&](const Row& row) { count = row.integer(0); }));
      Contents contents{KeySet(static_cast<std::size_t>(count))};
      TRY(select("SELECT key, columns FROM keys WHERE name = ?", [&](const Row& row) {
        contents.add(row.text(0), 0, packed_from(row.text(1), store_.columns_));
      }));
      edits_ = edits;
      return Update{.everything = std::move(contents)};
    }

    void start_over() override { edits_.reset(); }

    Result<RecentKeys> recent_keys(std::stop_token /*stop*/) override {
      RecentKeys recent;
      TRY(select("SELECT settled_unit, settled_index FROM tables WHERE name = ?",
                 [&](const Row& row) { recent.settled = position_at(row, 0); }));
      TRY(
          select("SELECT key, unit, idx FROM tables JOIN keys USING (name) "
                 "WHERE name = ? AND (unit, idx) > (settled_unit, settled_index)",
                 [&](const Row& row) {
                   recent.keys.push_back({std::string(row.text(0)), {position_at(row, 1)}});
                 }));
      return recent;
    }

   private:
    Result<std::int64_t> select(std::string_view sql,
                                const std::function<void(const Row&)>& visit) {
      return store_.reading([&](Sqlite& each) { return each.execute(sql, {store_.name_}, visit); });
    }

    LocalStore& store_;
    std::optional<std::int64_t> edits_;
  };

  Result<bool> is_stored() {
    if (!exists()) return false;
    return TRY(reading([&](Sqlite& database) {
             return database.execute("SELECT 1 FROM tables WHERE name = ?", {name_});
           })) > 0;
  }

  bool exists() const {
    std::error_code ignored;
    return std::filesystem::exists(file_, ignored);
  }

  template <class Body>
  std::invoke_result_t<Body&, Sqlite&> reading(Body body) {
    const std::scoped_lock lock(mutex_);
    if (!database_) {
      Sqlite opened = TRY(
          Sqlite::open(file_, "restore the file, or delete it to have the tables filled again"));
      TRY(opened.transaction([&] { return create_or_check(opened, file_); }));
      database_ = std::move(opened);
    }
    return body(*database_);
  }

  template <class Body>
  std::invoke_result_t<Body&, Sqlite&> writing(Body body) {
    return reading([&](Sqlite& database) {
      return database.transaction([&]() -> std::invoke_result_t<Body&, Sqlite&> {
        TRY(upgrade(database));
        TRY(database.execute("INSERT OR IGNORE INTO tables (name) VALUES (?)", {name_}));
        return body(database);
      });
    });
  }

  template <class Change>
  Result<std::int64_t> edit(Keys keys, Change change) {
    return writing([&](Sqlite& database) -> Result<std::int64_t> {
      TRY(database.execute("UPDATE tables SET edits = edits + 1 WHERE name = ?", {name_}));
      std::int64_t changed = 0;
      for (std::size_t i = 0; i < keys.size(); ++i) changed += TRY(change(database, i));
      return changed;
    });
  }

  Result<Presence> presence_of(Sqlite& database, std::string_view key) const {
    Presence presence;
    TRY(database.execute("SELECT unit, idx FROM keys WHERE name = ? AND key = ?", {name_, key},
                         [&](const Row& row) { presence.since = position_at(row, 0); }));
    return presence;
  }

  Result<std::string> values_of(Sqlite& database, std::string_view key) const {
    std::string packed;
    if (columns_.empty()) return packed;
    TRY(database.execute("SELECT columns FROM keys WHERE name = ? AND key = ?", {name_, key},
                         [&](const Row& row) { packed = packed_from(row.text(0), columns_); }));
    return packed;
  }

  Result<> set_values(Sqlite& database, const Entries& entries, std::size_t i) const {
    if (entries.columns.empty()) return {};
    std::string patch;
    for (const auto& [index, column] : std::views::enumerate(entries.columns)) {
      append_json_string(patch += patch.empty() ? '{' : ',', column);
      const Value value = unpack(entries.values[i], index);
      value ? append_json_string(patch += ':', *value) : void(patch += ":null");
    }
    TRY(database.execute(
        "UPDATE keys SET columns = json_patch(columns, ?) WHERE name = ? AND key = ?",
        {patch += '}', name_, entries.keys[i]}));
    return {};
  }

  std::filesystem::path file_;
  std::string name_;
  std::vector<std::string> columns_;
  std::mutex mutex_;
  std::optional<Sqlite> database_;
  std::int64_t epoch_ = 0;
};

}  // namespace

std::unique_ptr<Store> make_store(std::filesystem::path file, std::string table, Columns columns) {
  return std::make_unique<LocalStore>(std::move(file), std::move(table), std::move(columns));
}

}  // namespace penstock::lookup::local
