#include "lookup/postgres/postgres_store.h"

#include <algorithm>
#include <atomic>
#include <thread>
#include <utility>

#include <absl/container/flat_hash_map.h>
#include <absl/container/flat_hash_set.h>
#include <fmt/format.h>

#include "base/text/text.h"
#include "lookup/key_text.h"
#include "lookup/pool.h"
#include "lookup/postgres/change_feed.h"
#include "lookup/postgres/scan.h"
#include "lookup/postgres/setup.h"
#include "lookup/postgres/values.h"
#include "postgres/errors.h"

namespace penstock::lookup::pg {
namespace {

using postgres::Connection;
using Parameters = std::vector<postgres::Parameter>;

constexpr std::size_t kKeysPerEdit = 20'000;
constexpr std::size_t kMostKeysCounted = 100'000;
constexpr std::string_view kLockNotAvailable = "55P03";

Keys chunk_at(Keys keys, std::size_t first, std::size_t size) {
  return keys.subspan(first, std::min(size, keys.size() - first));
}

absl::flat_hash_map<std::string_view, std::size_t> places_of(Keys keys) {
  absl::flat_hash_map<std::string_view, std::size_t> places;
  for (const std::string_view key : keys) places.emplace(key, places.size());
  return places;
}

class PostgresStore final : public Store {
 public:
  PostgresStore(TableSettings settings, Log log)
      : settings_(std::move(settings)),
        log_(std::move(log)),
        search_(layout()),
        ledger_(settings_, search_, log_) {
    for (std::size_t i = 0; i < settings_.connections; ++i) {
      connections_.add(
          std::make_unique<Connection>(settings_.target, log_, layout().name.quoted()));
    }
  }

  Result<> check(std::stop_token stop) override {
    const auto connection = TRY(connections_.borrow(stop));
    TRY(check_table(*connection, settings_, stop));
    TRY(check_keys_occur_once(*connection, layout(), stop));
    return settings_.sources.empty() ? Result<>() : ledger_.check(*connection, stop);
  }

  Result<> open(std::stop_token stop) override {
    TRY(transaction(stop, [&](Connection& connection) -> Result<> {
      if (TRY(create_table(connection, layout(), log_, stop))) is_new_ = true;
      TRY(search_.inspect(connection, stop));
      return settings_.sources.empty() ? Result<>() : ledger_.create(connection, stop);
    }));
    auto equipped = transaction(
        stop, [&](Connection& each) { return equip_table(each, settings_, search_, log_, stop); });
    if (!equipped && equipped.error().code == kLockNotAvailable &&
        settings_.sync != Sync::kTriggers) {
      log_.warn("{} is busy, so it gets its triggers or index only at a later start",
                layout().name.quoted());
    } else {
      TRY(std::move(equipped));
    }
    const auto connection = TRY(connections_.borrow(stop));
    if (const auto index = TRY(search_.missing_index(*connection, stop)); !index.empty()) {
      log_.warn(
          "each lookup in {} reads the whole table or much of it, until it has this index: {}",
          layout().name.quoted(), index);
    }
    return {};
  }

  Result<bool> attach(std::stop_token stop) override {
    return transaction(stop, [&](Connection& connection) -> Result<bool> {
      if (!TRY(postgres::exists(connection, layout().name, stop))) return false;
      TRY(search_.inspect(connection, stop));
      TRY(ledger_.attach(connection, stop));
      return true;
    });
  }

  Result<std::vector<Presence>> find(Keys keys, std::stop_token stop) override {
    std::vector<Presence> answers(keys.size());
    std::atomic<std::size_t> next = 0;
    const auto work = [&]() -> Result<> {
      const auto connection = TRY(connections_.borrow(stop));
      for (std::size_t first = 0; (first = next.fetch_add(kKeysPerLookup)) < keys.size();) {
        TRY(look_up(*connection, keys, first, answers, stop));
      }
      return {};
    };
    const std::size_t chunks = (keys.size() + kKeysPerLookup - 1) / kKeysPerLookup;
    std::vector<Result<>> outcomes(std::min(chunks, settings_.connections));
    {
      std::vector<std::jthread> helpers;
      for (std::size_t i = 1; i < outcomes.size(); ++i) {
        helpers.emplace_back([&, i] { outcomes[i] = work(); });
      }
      if (!outcomes.empty()) outcomes.front() = work();
    }
    for (Result<>& outcome : outcomes) {
      TRY(during(std::move(outcome),
                 [&] { return fmt::format("looking up keys in {}", layout().name.quoted()); }));
    }
    return answers;
  }

  Result<> values(Keys keys, const TakeValues& take, std::stop_token stop) override {
    const auto connection = TRY(connections_.borrow(stop));
    const auto found = TRY(during(find_values(*connection, layout(), search_, keys, stop), [&] {
      return fmt::format("looking up keys in {}", layout().name.quoted());
    }));
    const auto places = places_of(keys);
    for (const KeyChange& row : found) take(places.at(row.key), row.values);
    return {};
  }

  Result<std::optional<std::int64_t>> time_of(std::string_view key, std::stop_token stop) override {
    const auto connection = TRY(connections_.borrow(stop));
    const auto table = TRY(postgres::describe(*connection, layout().name, stop));
    const auto* column = table ? table->find(layout().time_column) : nullptr;
    if (column == nullptr || !column->type_name.starts_with("timestamp")) return std::nullopt;
    Parameters parameters;
    const std::string found = search_.rows({&key, 1}, parameters);
    const auto row = TRY(connection->execute(
        fmt::format("SELECT floor(extract(epoch FROM min(t.{})))::text FROM ({}) f JOIN {} ON {}",
                    postgres::quote_name(layout().time_column), found, layout().from(),
                    layout().has_exactly("f.stored")),
        parameters, stop));
    return parse_int64(row.text(0, 0));
  }

  Result<SomeKeys> keys_if_at_most(std::size_t most, std::stop_token stop) override {
    const auto connection = TRY(connections_.borrow(stop));
    // Rows are counted, not keys, so that a large table is never read to its end.
    const auto rows = TRY(during(
        connection->execute(fmt::format("SELECT {0} FROM {1} WHERE {0} IS NOT NULL LIMIT {2}",
                                        layout().stored_key(), layout().from(), most + 1),
                            {}, stop),
        [&] { return fmt::format("looking up keys in {}", layout().name.quoted()); }));
    if (std::cmp_greater(rows.size(), most)) return std::nullopt;
    absl::flat_hash_set<std::string> keys;
    for (int row = 0; row < rows.size(); ++row) {
      keys.insert(normalized(rows.text(row, 0), layout().ignore_case));
    }
    return std::vector(std::from_range, keys);
  }

  Result<std::int64_t> count(std::stop_token stop) override {
    const auto connection = TRY(connections_.borrow(stop));
    const std::string query = fmt::format(
        "SELECT CASE WHEN n < {0} THEN n ELSE greatest(n, reltuples::bigint) END FROM pg_class, "
        "(SELECT count(*) AS n FROM (SELECT FROM {1} LIMIT {0}) AS head) AS counted "
        "WHERE oid = $1::regclass",
        kMostKeysCounted, layout().from());
    return TRY(connection->execute(query, {layout().name.quoted()}, stop)).integer(0, 0);
  }

  Result<std::optional<std::string>> describe_if_empty(std::stop_token stop) override {
    const auto connection = TRY(connections_.borrow(stop));
    const bool exists = TRY(postgres::exists(*connection, layout().name, stop));
    const std::string any_key = fmt::format("SELECT FROM {} WHERE {} IS NOT NULL LIMIT 1",
                                            layout().from(), layout().stored_key());
    if (exists && TRY(connection->execute(any_key, {}, stop)).size() > 0) return std::nullopt;
    std::string_view state = is_new_ ? "is new" : "has no keys";
    if (!exists) state = "is missing, and a run would create it";
    const std::string hint = TRY(suggest_table(*connection, layout(), stop));
    return fmt::format("the table {} {}{}", layout().name.quoted(), state, hint);
  }

  Result<std::optional<std::string>> describe_if_missing(std::stop_token stop) override {
    const auto connection = TRY(connections_.borrow(stop));
    if (TRY(postgres::exists(*connection, layout().name, stop))) return std::nullopt;
    return fmt::format("there is no table {}{}", layout().name.quoted(),
                       TRY(suggest_table(*connection, layout(), stop)));
  }

  Result<> adopt(const std::string& pipeline, std::stop_token stop) override {
    if (settings_.sources.empty()) return {};
    return transaction(stop, [&](Connection& each) { return ledger_.adopt(each, pipeline, stop); });
  }

  std::unique_ptr<ChangeFeed> feed() override {
    return std::make_unique<TableFeed>(settings_, ledger_, search_, log_);
  }

  Result<Takeover> take_over(const std::string& source, std::stop_token stop) override {
    return transaction(stop,
                       [&](Connection& each) { return ledger_.take_over(each, source, stop); });
  }

  Result<std::string> follow(const std::string& source, std::stop_token stop) override {
    return transaction(stop, [&](Connection& each) { return ledger_.follow(each, source, stop); });
  }

  Result<std::int64_t> clear(std::stop_token stop) override {
    return transaction(stop, [&](Connection& each) { return ledger_.clear(each, stop); });
  }

  Result<std::vector<KeyChange>> fill(const TableCommit& filling, std::stop_token stop) override {
    std::vector<KeyChange> touched;
    const auto write = [&](Connection& connection) -> Result<> {
      touched = TRY(ledger_.fill(connection, filling, stop));
      return settings_.refresh_interval ? settle(connection, touched, stop) : Result<>();
    };
    TRY(during(inserting(stop, write),
               [&] { return fmt::format("writing keys to {}", layout().name.quoted()); }));
    ledger_.committed(filling.source);
    return touched;
  }

  Result<std::int64_t> add(const Entries& entries, std::stop_token stop) override {
    return inserting(stop, [&](Connection& connection) -> Result<std::int64_t> {
      TRY(check_table(connection, settings_, stop));
      TRY(create_table(connection, layout(), log_, stop));
      TRY(search_.inspect(connection, stop));
      TRY(ledger_.describe_table(connection, stop));
      const auto insertion = [&](const Entries& some, Parameters& parameters) {
        return ledger_.insertion(some, parameters);
      };
      const std::int64_t added = TRY(edit(connection, insertion, entries, stop));
      if (entries.columns.empty() || added == std::ssize(entries.keys)) return added;
      const auto update = [&](const Entries& some, Parameters& parameters) {
        return ledger_.update(some, parameters);
      };
      TRY(edit(connection, update, entries, stop));
      return added;
    });
  }

  Result<std::int64_t> remove(Keys keys, std::stop_token stop) override {
    return transaction(stop, [&](Connection& connection) -> Result<std::int64_t> {
      TRY(require_table(connection, stop));
      const auto deletion = [&](const Entries& some, Parameters& parameters) {
        return fmt::format("DELETE FROM {} WHERE {} RETURNING 1", layout().from(),
                           search_.matches(some.keys, parameters));
      };
      return edit(connection, deletion, {keys}, stop);
    });
  }

  Result<> list(const std::function<void(std::string_view)>& show, std::stop_token stop) override {
    const auto connection = TRY(connections_.borrow(stop));
    TRY(require_table(*connection, stop));
    const auto visit = [&](std::string_view key, std::uint64_t /*hash*/,
                           std::string_view /*values*/) { show(key); };
    return scan_keys(*connection, layout(), visit, stop);
  }

  Result<bool> remove_triggers(std::stop_token stop) override {
    return transaction(
        stop, [&](Connection& each) { return ChangeLog::remove_all(layout(), each, stop); });
  }

 private:
  const Layout& layout() const { return settings_.layout; }

  template <class Body>
  std::invoke_result_t<Body&, Connection&> transaction(std::stop_token stop, Body body) {
    const auto connection = TRY(connections_.borrow(stop));
    return connection->transaction(stop, [&] { return body(*connection); });
  }

  // A transaction that inserts missing keys. ON CONFLICT would also hide those that the table
  // refuses; a key that someone else has just inserted is no longer missing the next time.
  template <class Body>
  std::invoke_result_t<Body&, Connection&> inserting(std::stop_token stop, Body body) {
    for (std::string last_refusal;;) {
      auto result = transaction(stop, body);
      if (result || result.error().code != postgres::kUniqueViolation) return result;
      if (std::exchange(last_refusal, result.error().message) != result.error().message) continue;
      result.error().hint =
          "only the key column may be unique; if its type ignores case, set 'ignore_case: true'";
      return result;
    }
  }

  Result<> require_table(Connection& connection, std::stop_token stop) const {
    if (!TRY(postgres::exists(connection, layout().name, stop))) {
      return fail(fmt::format("the table {} does not exist", layout().name.quoted()),
                  "running the pipeline, or adding a key, creates it");
    }
    return check_table(connection, settings_, stop);
  }

  Result<> look_up(Connection& connection, Keys keys, std::size_t first,
                   std::span<Presence> answers, std::stop_token stop) const {
    return ledger_.look_up(connection, chunk_at(keys, first, kKeysPerLookup),
                           answers.subspan(first), stop);
  }

  // Looks up the keys whose presence a filling left open.
  Result<> settle(Connection& connection, std::span<KeyChange> touched,
                  std::stop_token stop) const {
    std::vector<KeyChange*> open;
    std::vector<std::string_view> keys;
    for (KeyChange& change : touched) {
      if (change.presence.is_present()) continue;
      open.push_back(&change);
      keys.push_back(change.key);
    }
    std::vector<Presence> answers(keys.size());
    for (std::size_t first = 0; first < keys.size(); first += kKeysPerLookup) {
      TRY(look_up(connection, keys, first, answers, stop));
    }
    for (std::size_t i = 0; i < open.size(); ++i) open[i]->presence = answers[i];
    return layout().columns.empty() ? Result<>() : settle_values(connection, touched, stop);
  }

  // As the table holds them, which need not be as they were given.
  Result<> settle_values(Connection& connection, std::span<KeyChange> touched,
                         std::stop_token stop) const {
    absl::flat_hash_set<std::string_view> distinct;
    for (const KeyChange& change : touched) distinct.insert(change.key);
    const std::vector<std::string_view> keys(distinct.begin(), distinct.end());
    absl::flat_hash_map<std::string_view, const KeyChange*> rows;
    const auto found = TRY(find_values(connection, layout(), search_, keys, stop));
    for (const KeyChange& row : found) rows.emplace(row.key, &row);
    for (KeyChange& change : touched) {
      const auto row = rows.find(change.key);
      if (row == rows.end()) change.presence = {};
      if (!change.presence.is_present()) continue;
      change.hash = row->second->hash;
      change.values = row->second->values;
    }
    return {};
  }

  // `statement_for` gives one that returns a row for each that it changes.
  Result<std::int64_t> edit(
      Connection& connection,
      const std::function<std::string(const Entries&, Parameters&)>& statement_for,
      const Entries& entries, std::stop_token stop) const {
    TRY(ledger_.lock(connection, stop));
    const bool has_ledger = TRY(ledger_.is_in_use(connection, stop));
    std::int64_t changed = 0;
    for (std::size_t first = 0; first < entries.keys.size(); first += kKeysPerEdit) {
      const Entries chunk = entries.part(first, kKeysPerEdit);
      Parameters parameters;
      const std::string statement = fmt::format("WITH changed AS ({}) SELECT count(*) FROM changed",
                                                statement_for(chunk, parameters));
      changed += TRY(connection.execute(statement, parameters, stop)).integer(0, 0);
      if (has_ledger) TRY(ledger_.release(connection, chunk.keys, stop));
    }
    return changed;
  }

  TableSettings settings_;
  Log log_;
  Pool<Connection> connections_;
  KeySearch search_;
  Ledger ledger_;
  std::atomic<bool> is_new_ = false;
};

}  // namespace

std::unique_ptr<Store> make_store(TableSettings settings, Log log) {
  return std::make_unique<PostgresStore>(std::move(settings), std::move(log));
}

}  // namespace penstock::lookup::pg
