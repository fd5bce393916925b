#include "lookup/local/local_store.h"

#include <algorithm>
#include <array>
#include <bit>
#include <mutex>
#include <optional>
#include <ranges>
#include <utility>

#include <absl/container/flat_hash_map.h>
#include <fmt/format.h>
#include <fmt/ranges.h>
#include <simdjson.h>

#include "base/sqlite.h"
#include "base/text/address.h"
#include "base/text/json.h"

namespace penstock::lookup::local {
namespace {

using Row = Database::Row;

constexpr std::int64_t kFormatVersion = 3;
constexpr std::size_t kKeysPerQuery = 512;
constexpr std::string_view kIfDamaged =
    "restore the file, or delete it to have the tables filled again";

// A key has a position if the pipeline added it. `edits` counts changes by hand.
constexpr std::array kSchema{
    R"(CREATE TABLE @tables (
         name TEXT PRIMARY KEY, edits INTEGER NOT NULL DEFAULT 0,
         epoch INTEGER NOT NULL DEFAULT 0, progress TEXT,
         settled_unit INTEGER NOT NULL DEFAULT -1, settled_index INTEGER NOT NULL DEFAULT 0))",
    R"(CREATE TABLE @keys (
         name TEXT, key TEXT, unit INTEGER, idx INTEGER, PRIMARY KEY (name, key)) WITHOUT ROWID)",
    "CREATE INDEX @keys_by_position ON @keys (name, unit, idx)",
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

// A row of `keys`.
struct StoredKey {
  Position since = Presence::kAlways;
  std::optional<std::int64_t> valued_unit;
  std::string columns = "{}";

  bool operator==(const StoredKey&) const = default;
};

// The JSON object with the entry's values. NULL is left out.
std::string with_values(std::string_view json, const Entries& entries, std::size_t i) {
  if (entries.columns.empty()) return std::string(json);
  std::string merged = "{";
  const auto add = [&](std::string_view column, std::string_view text) {
    append_json_string(merged += merged.size() > 1 ? "," : "", column);
    append_json_string(merged += ':', text);
  };
  simdjson::dom::parser parser;
  simdjson::dom::object object;
  if (json != "{}" && parser.parse(json.data(), json.size()).get(object) == simdjson::SUCCESS) {
    for (const auto field : object) {
      std::string_view text;
      if (!std::ranges::contains(entries.columns, field.key) &&
          field.value.get(text) == simdjson::SUCCESS)
        add(field.key, text);
    }
  }
  for (const auto& [index, column] : std::views::enumerate(entries.columns)) {
    if (const Value value = unpack(entries.values[i], index)) add(column, *value);
  }
  return merged += '}';
}

// Version 1 kept each address as the pipeline had found it. Version 2 lacked `columns`, a JSON
// object of texts, and `valued_unit`, whose row gave them in this pass over the source. Merely
// looking at a file leaves it as it is, for an older Penstock that may still run.
Result<> upgrade(Database& database) {
  if (TRY(database.user_version()) == kFormatVersion) return {};
  TRY(database.execute("ALTER TABLE @keys ADD COLUMN columns TEXT NOT NULL DEFAULT '{}'"));
  TRY(database.execute("ALTER TABLE @keys ADD COLUMN valued_unit INTEGER"));
  struct Entry {
    std::string name, key, normal;
  };
  std::vector<Entry> entries;
  TRY(database.execute("SELECT name, key FROM @keys", {}, [&](const Row& row) {
    if (auto normal = respelled_address(row.text(1))) {
      entries.push_back({std::string(row.text(0)), std::string(row.text(1)), *std::move(normal)});
    }
  }));
  for (const auto& [name, key, normal] : entries) {
    // A key without a position counts everywhere, so it comes first.
    TRY(database.write(
        "INSERT INTO @keys (name, key, unit, idx) "
        "SELECT name, ?3, unit, idx FROM @keys WHERE name = ?1 AND key = ?2 "
        "ON CONFLICT (name, key) DO UPDATE SET unit = excluded.unit, idx = excluded.idx "
        "WHERE excluded.unit IS NULL OR (excluded.unit, excluded.idx) < (@keys.unit, @keys.idx)",
        {name, key, normal}));
    TRY(database.write("DELETE FROM @keys WHERE name = ? AND key = ?", {name, key}));
  }
  return database.set_user_version(kFormatVersion);
}

Result<> create(Database& database) {
  for (const char* statement : kSchema) TRY(database.write(statement));
  return upgrade(database);
}

class LocalStore final : public Store {
 public:
  LocalStore(std::optional<state::Home> home, std::string pipeline, std::string table,
             Columns columns = {})
      : home_(std::move(home)),
        address_{std::move(pipeline), "tables.sqlite"},
        name_(std::move(table)) {
    for (Column& column : columns) columns_.push_back(std::move(column.name));
  }

  Result<> check(std::stop_token stop) override {
    return reading(stop, [](Database& /*database*/) { return Result<>(); });
  }

  Result<> open(std::stop_token stop) override {
    return writing(stop, [](Database& /*database*/) { return Result<>(); });
  }

  Result<std::vector<Presence>> find(Keys keys, std::stop_token stop) override {
    std::vector<Presence> answers(keys.size());
    TRY(reading(stop, [&](Database& database) {
      return each_key(database, keys, /*is_whole=*/false, [&](std::size_t i, const auto& stored) {
        if (stored) answers[i].since = stored->since;
        return Result<>();
      });
    }));
    return answers;
  }

  Result<> values(Keys keys, const TakeValues& take, std::stop_token stop) override {
    if (columns_.empty()) return {};
    return reading(stop, [&](Database& database) {
      return each_key(database, keys, /*is_whole=*/true, [&](std::size_t i, const auto& stored) {
        if (stored) take(i, packed_from(stored->columns, columns_));
        return Result<>();
      });
    });
  }

  std::unique_ptr<ChangeFeed> feed() override { return std::make_unique<LocalFeed>(*this); }

  Result<Takeover> take_over(const std::string& /*source*/, std::stop_token stop) override {
    return writing(stop, [&](Database& database) -> Result<Takeover> {
      Takeover found;
      const auto note = [&](const Row& row) {
        epoch_ = row.integer(0);
        found.progress = row.text(1);
      };
      TRY(database.execute(
          "UPDATE @tables SET epoch = epoch + 1 WHERE name = ? RETURNING epoch, progress", {name_},
          note));
      return found;
    });
  }

  Result<std::string> follow(const std::string& /*source*/, std::stop_token stop) override {
    std::string progress;
    TRY(reading(stop, [&](Database& database) -> Result<> {
      TRY(database.execute("SELECT progress FROM @tables WHERE name = ?", {name_},
                           [&](const Row& row) { progress = row.text(0); }));
      return {};
    }));
    return progress;
  }

  Result<std::int64_t> clear(std::stop_token stop) override {
    return writing(stop, [&](Database& database) -> Result<std::int64_t> {
      TRY(database.write(
          "UPDATE @tables SET progress = NULL, settled_unit = -1, settled_index = 0 WHERE name = ?",
          {name_}));
      return database.execute("DELETE FROM @keys WHERE name = ? AND unit IS NOT NULL", {name_});
    });
  }

  Result<std::vector<KeyChange>> fill(const TableCommit& filling, std::stop_token stop) override {
    return writing(stop, [&](Database& database) -> Result<std::vector<KeyChange>> {
      if (TRY(database.execute("UPDATE @tables SET progress = ? WHERE name = ? AND epoch = ?",
                               {filling.progress, name_, epoch_})) == 0) {
        return taken_over();
      }
      TRY(
          database.write("UPDATE @tables SET settled_unit = ?2, settled_index = ?3 "
                         "WHERE name = ?1 AND (settled_unit, settled_index) < (?2, ?3)",
                         {name_, filling.settled.unit, filling.settled.index}));
      if (!columns_.empty() && (filling.starts_pass || filling.undo_after)) {
        TRY(database.write("UPDATE @keys SET valued_unit = NULL WHERE name = ? AND valued_unit > ?",
                           {name_, filling.undo_after.value_or(Position()).unit}));
      }
      std::vector<KeyChange> outcome;
      if (const auto after = filling.undo_after) {
        TRY(database.execute(
            "DELETE FROM @keys INDEXED BY @keys_by_position WHERE name = ? AND (unit, idx) > (?, "
            "?) "
            "RETURNING key",
            {name_, after->unit, after->index},
            [&](const Row& row) { outcome.push_back({std::string(row.text(0))}); }));
      }
      const auto add_found = [&](std::size_t i,
                                 const std::optional<StoredKey>& stored) -> Result<> {
        const Position at = filling.found_at[i];
        StoredKey now = stored.value_or(StoredKey{at});
        now.since = std::min(now.since, at);
        if (!columns_.empty() && now.since != Presence::kAlways && !now.valued_unit) {
          now.valued_unit = at.unit;
          now.columns = with_values(now.columns, {filling.keys, columns_, filling.values}, i);
        }
        outcome.push_back(
            {std::string(filling.keys[i]), {now.since}, 0, packed_from(now.columns, columns_)});
        return put(database, filling.keys[i], stored, now);
      };
      TRY(each_key(database, filling.keys, /*is_whole=*/true, add_found));
      return outcome;
    });
  }

  Result<std::int64_t> add(const Entries& entries, std::stop_token stop) override {
    return edit(entries.keys, stop, /*counts_stored=*/false,
                [&](Database& database, std::size_t i, const std::optional<StoredKey>& stored) {
                  StoredKey now = stored.value_or(StoredKey());
                  now.since = Presence::kAlways;
                  now.columns = with_values(now.columns, entries, i);
                  return put(database, entries.keys[i], stored, now);
                });
  }

  Result<std::int64_t> remove(Keys keys, std::stop_token stop) override {
    return edit(keys, stop, /*counts_stored=*/true,
                [&](Database& database, std::size_t i, const std::optional<StoredKey>& /*stored*/) {
                  return database.write("DELETE FROM @keys WHERE name = ? AND key = ?",
                                        {name_, keys[i]});
                });
  }

  Result<> list(const std::function<void(std::string_view)>& show, std::stop_token stop) override {
    return select("SELECT key FROM @keys WHERE name = ? ORDER BY key", stop,
                  [&](const Row& row) { show(row.text(0)); });
  }

  Result<SomeKeys> keys_if_at_most(std::size_t most, std::stop_token stop) override {
    SomeKeys keys(std::in_place);
    const std::size_t limit = std::min<std::size_t>(most, INT32_MAX) + 1;
    TRY(select(fmt::format("SELECT key FROM @keys WHERE name = ? ORDER BY key LIMIT {}", limit),
               stop, [&](const Row& row) { keys->emplace_back(row.text(0)); }));
    if (keys->size() > most) keys.reset();
    return keys;
  }

  Result<std::int64_t> count(std::stop_token stop) override {
    std::int64_t total = 0;
    TRY(select("SELECT count(*) FROM @keys WHERE name = ?", stop,
               [&](const Row& row) { total = row.integer(0); }));
    return total;
  }

  Result<std::optional<std::string>> describe_if_empty(std::stop_token stop) override {
    if (TRY(count(stop)) > 0) return std::nullopt;
    return home_ && !home_->is_local() ? "the state in Postgres has no keys for it"
                                       : "local state has no keys for it";
  }

  Result<std::optional<std::string>> describe_if_missing(std::stop_token stop) override {
    if (!home_ || TRY(is_stored(stop))) return std::nullopt;
    return fmt::format("{} has no table of that name", home_->describe(address_));
  }

  // The old name's copy stays, for any sinks that go on under it.
  Result<> adopt(const std::string& pipeline, std::stop_token stop) override {
    LocalStore old(home_, pipeline, name_);
    if (TRY(is_stored(stop)) || !TRY(old.is_stored(stop))) return {};
    // No transaction may span two databases, so the rows pass through a third.
    Sqlite between = TRY(Sqlite::temporary());
    TRY(between.transaction([&]() -> Result<> { return create(between); }));
    TRY(old.writing(stop, [&](Database& database) {
      return between.transaction([&] { return copy_table(database, between); });
    }));
    return writing(stop, [&](Database& database) { return copy_table(between, database); });
  }

  Result<bool> remove_triggers(std::stop_token /*stop*/) override { return false; }

 private:
  // Only an edit by hand changes the keys behind the cache's back.
  class LocalFeed final : public ChangeFeed {
   public:
    explicit LocalFeed(LocalStore& store) : store_(store) {}

    Result<Update> next(const Contents& /*cached*/, std::stop_token stop) override {
      std::int64_t edits = 0;
      TRY(store_.select("SELECT edits FROM @tables WHERE name = ?", stop,
                        [&](const Row& row) { edits = row.integer(0); }));
      if (edits == edits_) return Update{};
      const std::int64_t count = TRY(store_.count(stop));
      Contents contents{KeySet(static_cast<std::size_t>(count))};
      TRY(store_.select("SELECT key, columns FROM @keys WHERE name = ?", stop, [&](const Row& row) {
        contents.add(row.text(0), 0, packed_from(row.text(1), store_.columns_));
      }));
      edits_ = edits;
      return Update{.everything = std::move(contents)};
    }

    void start_over() override { edits_.reset(); }

    Result<RecentKeys> recent_keys(std::stop_token stop) override {
      RecentKeys recent;
      TRY(store_.select("SELECT settled_unit, settled_index FROM @tables WHERE name = ?", stop,
                        [&](const Row& row) { recent.settled = position_at(row, 0); }));
      TRY(
          store_.select("SELECT key, unit, idx FROM @tables JOIN @keys USING (name) "
                        "WHERE name = ? AND (unit, idx) > (settled_unit, settled_index)",
                        stop, [&](const Row& row) {
                          recent.keys.push_back({std::string(row.text(0)), {position_at(row, 1)}});
                        }));
      return recent;
    }

   private:
    LocalStore& store_;
    std::optional<std::int64_t> edits_;
  };

  Result<bool> is_stored(std::stop_token stop) {
    bool is_there = false;
    TRY(select("SELECT 1 FROM @tables WHERE name = ?", stop,
               [&](const Row& /*row*/) { is_there = true; }));
    return is_there;
  }

  Result<std::int64_t> version_of(Database& database) const {
    const std::int64_t version = TRY(database.user_version());
    if (version <= kFormatVersion) return version;
    return fail(fmt::format("{} was stored by a newer Penstock", home_->describe(address_)),
                "upgrade Penstock");
  }

  // Does nothing if no table is stored yet.
  Result<> reading(std::stop_token stop, const std::function<Result<>(Database&)>& body) {
    const std::scoped_lock lock(mutex_);
    if (database_) {
      database_->heed(stop);
      return body(*database_);
    }
    // It is not kept, since it may be a file that is about to move.
    const auto found = home_ ? TRY(home_->find(address_, kIfDamaged, stop)) : nullptr;
    return found && TRY(version_of(*found)) > 0 ? body(*found) : Result<>();
  }

  Result<> select(std::string_view sql, std::stop_token stop, const Database::Visit& visit) {
    return reading(stop, [&](Database& database) -> Result<> {
      TRY(database.execute(sql, {name_}, visit));
      return {};
    });
  }

  template <class Body>
  std::invoke_result_t<Body&, Database&> writing(std::stop_token stop, Body body) {
    const std::scoped_lock lock(mutex_);
    if (!home_) return fail("an InMemory table cannot be changed while a file is only checked");
    if (!database_) database_ = TRY(home_->open(address_, kIfDamaged, stop));
    database_->heed(stop);
    auto result = database_->transaction([&]() -> std::invoke_result_t<Body&, Database&> {
      const std::int64_t version = TRY(version_of(*database_));
      if (version < kFormatVersion) TRY(version == 0 ? create(*database_) : upgrade(*database_));
      TRY(database_->write("INSERT INTO @tables (name) VALUES (?) ON CONFLICT DO NOTHING",
                           {name_}));
      return body(*database_);
    });
    if (!result && result.error().retry == Retry::kResume) database_.reset();
    return result;
  }

  // Returns how many of the keys were stored before, or else how many were not.
  template <class Change>
  Result<std::int64_t> edit(Keys keys, std::stop_token stop, bool counts_stored, Change change) {
    return writing(stop, [&](Database& database) -> Result<std::int64_t> {
      TRY(database.write("UPDATE @tables SET edits = edits + 1 WHERE name = ?", {name_}));
      std::int64_t changed = 0;
      TRY(each_key(database, keys, /*is_whole=*/true, [&](std::size_t i, const auto& stored) {
        if (stored.has_value() == counts_stored) ++changed;
        return change(database, i, stored);
      }));
      return changed;
    });
  }

  // Gives each key's place in `keys`, and its row if it has one. Unless `is_whole`, that is only
  // its position, which every format has.
  Result<> each_key(
      Database& database, Keys keys, bool is_whole,
      const std::function<Result<>(std::size_t, const std::optional<StoredKey>&)>& visit) const {
    for (std::size_t first = 0; first < keys.size(); first += kKeysPerQuery) {
      const Keys part = keys.subspan(first, std::min(kKeysPerQuery, keys.size() - first));
      // Padded with NULL, so that there are few statements to compile.
      const std::size_t places = std::bit_ceil(part.size());
      std::vector<Database::Value> parameters{std::string_view(name_)};
      parameters.append_range(part);
      parameters.resize(1 + places);
      absl::flat_hash_map<std::string, std::optional<StoredKey>> rows;
      const auto keep = [&](const Row& row) {
        StoredKey& stored = rows[std::string(row.text(0))].emplace(StoredKey{position_at(row, 1)});
        if (is_whole && !row.is_null(3)) stored.valued_unit = row.integer(3);
        if (is_whole) stored.columns = row.text(4);
        return true;
      };
      TRY(database.run(
          fmt::format("SELECT key, unit, idx{} FROM @keys WHERE name = ? AND key IN ({})",
                      is_whole ? ", valued_unit, columns" : "",
                      fmt::join(std::string(places, '?'), ",")),
          parameters, keep));
      for (std::size_t i = 0; i < part.size(); ++i)
        TRY(visit(first + i, rows[std::string(part[i])]));
    }
    return {};
  }

  Result<> put(Database& database, std::string_view key, const std::optional<StoredKey>& stored,
               const StoredKey& now) const {
    if (stored == now) return {};
    const auto unless_null = [](bool has_value, std::int64_t number) {
      return has_value ? Database::Value(number) : Database::Value();
    };
    const bool was_found = now.since != Presence::kAlways;
    return database.write(stored ? "UPDATE @keys SET unit = ?3, idx = ?4, columns = ?5, "
                                   "valued_unit = ?6 WHERE name = ?1 AND key = ?2"
                                 : "INSERT INTO @keys VALUES (?, ?, ?, ?, ?, ?)",
                          {name_, key, unless_null(was_found, now.since.unit),
                           unless_null(was_found, now.since.index), now.columns,
                           unless_null(now.valued_unit.has_value(), now.valued_unit.value_or(0))});
  }

  Result<> copy_table(Database& from, Database& to) const {
    for (const std::string_view table : {"tables", "keys"}) {
      TRY(to.write(fmt::format("DELETE FROM @{} WHERE name = ?", table), {name_}));
      TRY(copy_rows(from, fmt::format("SELECT * FROM @{} WHERE name = ?", table), {name_}, to,
                    table));
    }
    return {};
  }

  std::optional<state::Home> home_;
  state::Address address_;
  std::string name_;
  std::vector<std::string> columns_;
  std::mutex mutex_;
  std::unique_ptr<Database> database_;  // Once it has been written to.
  std::int64_t epoch_ = 0;
};

}  // namespace

std::unique_ptr<Store> make_store(std::optional<state::Home> home, std::string pipeline,
                                  std::string table, Columns columns) {
  return std::make_unique<LocalStore>(std::move(home), std::move(pipeline), std::move(table),
                                      std::move(columns));
}

}  // namespace penstock::lookup::local
