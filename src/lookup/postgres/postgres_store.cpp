#include "lookup/postgres/postgres_store.h"

#include <algorithm>
#include <atomic>
#include <thread>
#include <utility>

#include <fmt/format.h>

#include "lookup/pool.h"
#include "lookup/postgres/feed.h"
#include "lookup/postgres/scan.h"
#include "lookup/postgres/setup.h"
#include "postgres/binary_format.h"
#include "postgres/errors.h"

namespace penstock::lookup::pg {
namespace {

using postgres::ArrayParameter;
using postgres::Connection;

// With many more, the planner gives up the index for a scan of the whole table.
constexpr std::size_t kKeysPerLookup = 1000;
constexpr std::size_t kKeysPerEdit = 20'000;
constexpr std::size_t kMostKeysCounted = 100'000;
constexpr std::string_view kLockNotAvailable = "55P03";

Keys chunk_at(Keys keys, std::size_t first, std::size_t size) {
  return keys.subspan(first, std::min(size, keys.size() - first));
}

class PostgresStore final : public Store {
 public:
  PostgresStore(TableSettings settings, Log log)
      : settings_(std::move(settings)),
        log_(std::move(log)),
        ledger_(settings_, log_),
        case_warning_(layout(), log_) {
    for (std::size_t i = 0; i < settings_.connections; ++i) {
      connections_.add(std::make_unique<Connection>(settings_.target, log_));
    }
  }

  Result<> check(std::stop_token stop) override {
    const auto connection = TRY(connections_.borrow(stop));
    if (TRY(check_table(*connection, settings_, stop)))
      TRY(case_warning_.search(*connection, stop));
    return settings_.sources.empty() ? Result<>() : ledger_.check(*connection, stop);
  }

  Result<> open(std::stop_token stop) override {
    TRY(transaction(stop, [&](Connection& connection) -> Result<> {
      TRY(create_table(connection, layout(), log_, stop));
      return settings_.sources.empty() ? Result<>() : ledger_.create(connection, stop);
    }));
    auto equipped = transaction(
        stop, [&](Connection& each) { return equip_table(each, settings_, log_, stop); });
    if (!equipped && equipped.error().code == kLockNotAvailable &&
        settings_.sync != Sync::kTriggers) {
      log_.warn("{} is busy, so it gets its triggers or index only at a later start",
                layout().name.quoted());
    } else {
      TRY(std::move(equipped));
    }
    // A cache sees every key anyway.
    if (settings_.refresh_interval) return {};
    case_search_ = std::jthread(
        [this](std::stop_token own) { case_warning_.keep_searching(settings_.target, own); });
    return {};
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

  Result<SomeKeys> keys_if_at_most(std::size_t most, std::stop_token stop) override {
    const auto connection = TRY(connections_.borrow(stop));
    // Rows are counted, not keys, so that a large table is never read to its end.
    const auto rows = TRY(
        during(connection->execute(
                   fmt::format("SELECT {} FROM {} WHERE {} IS NOT NULL LIMIT {}", layout().key(),
                               layout().from(), layout().stored_key(), most + 1),
                   {}, stop),
               [&] { return fmt::format("looking up keys in {}", layout().name.quoted()); }));
    if (std::cmp_greater(rows.size(), most)) return std::nullopt;
    std::vector<std::string> keys;
    keys.reserve(rows.size());
    for (int row = 0; row < rows.size(); ++row) keys.emplace_back(rows.text(row, 0));
    return keys;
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

  std::unique_ptr<Feed> feed() override {
    return std::make_unique<TableFeed>(settings_, ledger_, case_warning_, log_);
  }

  Result<Takeover> take_over(const std::string& source, std::stop_token stop) override {
    return transaction(stop,
                       [&](Connection& each) { return ledger_.take_over(each, source, stop); });
  }

  Result<std::int64_t> clear(std::stop_token stop) override {
    return transaction(stop, [&](Connection& each) { return ledger_.clear(each, stop); });
  }

  Result<std::vector<KeyChange>> fill(const Filling& filling, std::stop_token stop) override {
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

  Result<std::int64_t> add(Keys keys, std::stop_token stop) override {
    return inserting(stop, [&](Connection& connection) -> Result<std::int64_t> {
      TRY(check_table(connection, settings_, stop));
      TRY(create_table(connection, layout(), log_, stop));
      TRY(ledger_.find_time_column(connection, stop));
      return edit(
          connection,
          fmt::format("WITH added AS ({}) SELECT count(*) FROM added", ledger_.insertion("$1")),
          keys, stop);
    });
  }

  Result<std::int64_t> remove(Keys keys, std::stop_token stop) override {
    return transaction(stop, [&](Connection& connection) -> Result<std::int64_t> {
      TRY(require_table(connection, stop));
      return edit(connection,
                  fmt::format("WITH removed AS (DELETE FROM {} WHERE {} RETURNING 1) "
                              "SELECT count(*) FROM removed",
                              layout().from(), layout().has_one_of("$1")),
                  keys, stop);
    });
  }

  Result<> list(const std::function<void(std::string_view)>& show, std::stop_token stop) override {
    const auto connection = TRY(connections_.borrow(stop));
    TRY(require_table(*connection, stop));
    const auto visit = [&](std::string_view key, std::uint64_t /*hash*/) {
      case_warning_.consider(key);
      show(key);
    };
    return scan_keys(*connection, layout(), layout().stored_key(), visit, stop);
  }

  Result<bool> remove_triggers(std::stop_token stop) override {
    return transaction(stop,
                       [&](Connection& each) { return ChangeLog(layout()).remove(each, stop); });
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
    if (!TRY(postgres::describe(connection, layout().name, stop))) {
      return fail(fmt::format("the table {} does not exist", layout().name.quoted()),
                  "running the pipeline, or adding a key, creates it");
    }
    TRY(check_table(connection, settings_, stop));
    return {};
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
    return {};
  }

  // `statement` takes some keys and selects how many it changed.
  Result<std::int64_t> edit(Connection& connection, const std::string& statement, Keys keys,
                            std::stop_token stop) const {
    TRY(ledger_.lock(connection, stop));
    const bool has_ledger = TRY(ledger_.is_in_use(connection, stop));
    std::int64_t changed = 0;
    for (std::size_t first = 0; first < keys.size(); first += kKeysPerEdit) {
      const Keys chunk = chunk_at(keys, first, kKeysPerEdit);
      changed +=
          TRY(connection.execute(statement, {ArrayParameter::of_texts(chunk)}, stop)).integer(0, 0);
      if (has_ledger) TRY(ledger_.release(connection, chunk, stop));
    }
    return changed;
  }

  TableSettings settings_;
  Log log_;
  Pool<Connection> connections_;
  Ledger ledger_;
  CaseWarning case_warning_;
  std::jthread case_search_;  // Last, so that it ends before the rest goes.
};

}  // namespace

std::unique_ptr<Store> make_store(TableSettings settings, Log log) {
  return std::make_unique<PostgresStore>(std::move(settings), std::move(log));
}

}  // namespace penstock::lookup::pg
