#include "sinks/postgres/rebuild/rebuild.h"

#include <algorithm>
#include <chrono>
#include <ranges>
#include <utility>

#include <fmt/format.h>
#include <fmt/ranges.h>

#include "base/duration.h"
#include "connector/digest.h"
#include "sinks/postgres/pending_key.h"
#include "sinks/postgres/rebuild/record.h"
#include "sinks/postgres/rebuild/shadow_table.h"
#include "sinks/postgres/rebuild/stored_position.h"

namespace penstock::sinks::pg {
namespace {

using connector::SinkState;

// Readers queue behind a swap that waits for one of them. So it soon gives way, also before
// Postgres would end either for a deadlock. Only where they never leave a gap does it insist.
constexpr std::chrono::milliseconds kBriefLockWait{250};
constexpr std::chrono::milliseconds kLongLockWait{5000};
constexpr int kBriefAttempts = 8;
constexpr std::chrono::milliseconds kBetweenLooksAtReaders{50};
constexpr int kLooksBeforeTelling = 100;
constexpr int kLooksDuringSwap = 10;

class PostgresRebuild final : public connector::Rebuild {
 public:
  PostgresRebuild(std::vector<RebuiltSink> sinks, MakeSink make_sink)
      : sinks_(std::move(sinks)),
        make_sink_(std::move(make_sink)),
        log_(sinks_.front().to.log),
        connection_(sinks_.front().to.target, log_) {}

  Result<std::vector<SinkState>> live_states(std::stop_token stop) override {
    return states(/*locks=*/false, stop);
  }

  Result<> prepare(std::span<const Start> starts, std::stop_token stop) override {
    starts_.assign(starts.begin(), starts.end());
    for (const RebuiltSink& sink : sinks_) {
      const auto owed = TRY(postgres::owed_key(connection_, sink.to.table.name, stop));
      TRY(PendingKey(sink.to, connection_, owed.has_value()).build(stop));
    }
    std::vector<std::string> news;
    TRY(connection_.transaction(stop, [&]() -> Result<> {
      TRY(for_each_table(stop, [&](std::size_t i, const ShadowTable& table) -> Result<> {
        TRY(table.check_nothing_is_lost());
        for (const std::string& column : starts[i].block_columns)
          TRY(table.check_has_no_row_before(column, starts[i].first_block));
        if (const auto& keys = starts[i].listed_keys) TRY(table.check_rows_have_a_key_of(*keys));
        TRY(table.check_are_constant(starts[i].constant_columns));
        return create_or_keep(i, table, news, stop);
      }));
      // Only trying it shows that every view, grant and policy will fit.
      TRY(connection_.execute("SAVEPOINT trial", {}, stop));
      TRY(for_each_table(stop, [&](std::size_t i, const ShadowTable& table) -> Result<> {
        // In the order in which the live sink locks.
        TRY(live_position(connection_, sinks_[i].to, /*locks=*/true, stop));
        TRY(table.lock());
        TRY(limit_lock_waits(stop));
        TRY(during(table.exchange(), [&] {
          return fmt::format("trying the swap, for which no query may read {}",
                             sinks_[i].to.table.name.quoted());
        }));
        TRY(connection_.execute("ROLLBACK TO trial", {}, stop));
        return {};
      }));
      return {};
    }));
    lock_attempts_ = 0;
    for (const std::string& line : news) log_.info("{}", line);
    return {};
  }

  std::unique_ptr<connector::Sink> shadow(std::size_t sink) const override {
    auto [request, to] = shadow_sink(sinks_[sink]);
    return make_sink_(std::move(request), std::move(to));
  }

  Result<> settle(std::stop_token stop) override {
    TRY(connection_.transaction(stop, [&] {
      return for_each_table(stop, [&](std::size_t i, const ShadowTable& table) -> Result<> {
        TRY(check_is_as_begun(i, table, stop));
        TRY(table.follow_indexes());
        TRY(connection_.execute("ANALYZE " + shadow_of(sinks_[i].to.table.name).quoted(), {},
                                stop));
        return {};
      });
    }));
    return await_readers(INT32_MAX, stop);
  }

  Result<bool> swap(const CatchUp& catch_up, std::stop_token stop) override {
    return connection_.transaction(stop, [&]() -> Result<bool> {
      const std::vector<SinkState> live = TRY(states(/*locks=*/true, stop));
      // The reply to the last attempt's COMMIT may have been lost.
      const Destination& first = sinks_.front().to;
      const auto record = TRY(read_record(connection_, first.table.name, stop));
      if (record && record->copy_id == first.positions.copy_id()) return true;
      if (!TRY(catch_up(live))) return false;
      TRY(await_readers(kLooksDuringSwap, stop));
      std::vector<ShadowTable> tables;
      std::vector<RebuildRecord> records;
      TRY(for_each_table(stop, [&](std::size_t i, const ShadowTable& table) -> Result<> {
        TRY(table.lock());
        const ShadowTable& locked = tables.emplace_back(TRY(design(i, stop)));
        TRY(check_is_as_begun(i, locked, stop));
        TRY(locked.check_nothing_is_lost());
        TRY(locked.check_are_constant(starts_[i].constant_columns));
        TRY(locked.check_constants_stay(starts_[i].same_constants));
        if (!starts_[i].may_reject) TRY(check_rejects_no_more(i, stop));
        TRY(locked.follow_indexes());
        records.push_back(TRY(move_position(connection_, sinks_[i], stop)));
        return {};
      }));
      TRY(limit_lock_waits(stop));
      for (const auto& [sink, table, kept] : std::views::zip(sinks_, tables, records)) {
        TRY(table.exchange());
        TRY(store_record(connection_, sink.to.table.name, kept, stop));
      }
      return true;
    });
  }

 private:
  using Visit = std::function<Result<>(std::size_t, const ShadowTable&)>;

  std::string label(std::size_t i) const {
    return fmt::format("sink '{}'", sinks_[i].to.positions.sink());
  }

  Result<std::vector<SinkState>> states(bool locks, std::stop_token stop) {
    std::vector<SinkState> all;
    for (std::size_t i = 0; i < sinks_.size(); ++i) {
      auto position = live_position(connection_, sinks_[i].to, locks, stop);
      all.push_back(TRY(during(std::move(position), [&] { return label(i); })).state);
    }
    return all;
  }

  Result<ShadowTable> design(std::size_t i, std::stop_token stop) {
    const auto live = TRY(live_position(connection_, sinks_[i].to, /*locks=*/false, stop));
    return ShadowTable::design(connection_, sinks_[i].request, live.state, stop);
  }

  // Within a transaction, which keeps any run from starting until it ends.
  Result<> for_each_table(std::stop_token stop, const Visit& visit) {
    for (const RebuiltSink& sink : sinks_)
      TRY(postgres::lock_schema(connection_, sink.to.table.name.schema, stop));
    for (std::size_t i = 0; i < sinks_.size(); ++i) {
      TRY(during(
          design(i, stop).and_then([&](const ShadowTable& table) { return visit(i, table); }),
          [&] { return label(i); }));
    }
    return {};
  }

  RebuildRecord record_for(std::size_t i, const ShadowTable& table) const {
    const std::string definition = definition_of(sinks_[i].request);
    return {connector::digest(fmt::format("{} {} {} {}", definition, sinks_[i].request.extent,
                                          starts_[i].text, table.shape())),
            definition};
  }

  Result<> create_or_keep(std::size_t i, const ShadowTable& table, std::vector<std::string>& news,
                          std::stop_token stop) {
    const TableName& live = sinks_[i].to.table.name;
    const RebuildRecord wanted = record_for(i, table);
    const auto found = TRY(read_record(connection_, shadow_of(live), stop));
    const bool goes_on = found && found->recipe == wanted.recipe;
    if (!goes_on) {
      TRY(discard_shadow(connection_, sinks_[i], stop));
      TRY(table.create());
      TRY(store_record(connection_, shadow_of(live), wanted, stop));
    }
    news.push_back(fmt::format("{} {} {} to take the place of {}", label(i),
                               goes_on ? "goes on filling" : "fills", shadow_of(live).quoted(),
                               live.quoted()));
    for (const std::string& difference : table.differences())
      news.push_back(fmt::format("the new {} {}", live.quoted(), difference));
    return table.follow_indexes();
  }

  Result<> check_is_as_begun(std::size_t i, const ShadowTable& table, std::stop_token stop) {
    const Destination to = shadow_sink(sinks_[i]).to;
    const auto position = TRY(find_position(connection_, to, /*locks=*/true, stop));
    if (!position || position->copy_id != to.positions.copy_id()) return rebuild_was_ended();
    const auto found = TRY(read_record(connection_, to.table.name, stop));
    if (found && found->recipe == record_for(i, table).recipe) return {};
    return fail(fmt::format("the columns or constraints of {} have changed during the rebuild",
                            sinks_[i].to.table.name.quoted()),
                "run it again, which starts it over");
  }

  Result<> check_rejects_no_more(std::size_t i, std::stop_token stop) {
    const Destination& to = sinks_[i].to;
    if (!TRY(to.dead_letters.is_usable(connection_, stop))) return {};
    const StoredPosition old = TRY(live_position(connection_, to, /*locks=*/true, stop));
    const auto now =
        TRY(find_position(connection_, shadow_sink(sinks_[i]).to, /*locks=*/true, stop));
    if (!now) return rebuild_was_ended();
    const Reply more = TRY(connection_.execute(fmt::format(R"(
        SELECT count(*), min(reason) FROM {0} AS letter WHERE sink_id = $1 AND NOT EXISTS (
          SELECT FROM {0} WHERE sink_id = $2
            AND (source, unit, unit_index) = (letter.source, letter.unit, letter.unit_index)))",
                                                           to.dead_letters.table().quoted()),
                                               {now->sink_id, old.sink_id}, stop));
    if (more.integer(0, 0) == 0) return {};
    return fail(
        fmt::format("a rebuild of {} would lose {} rows, which only the new table rejects: {}",
                    to.table.name.quoted(), more.integer(0, 0), more.text(0, 1)),
        "mend the SQL or the table; to keep them as dead letters, use --allow-loss");
  }

  Result<> limit_lock_waits(std::stop_token stop) {
    const bool insists = ++lock_attempts_ > kBriefAttempts * std::ssize(sinks_);
    TRY(connection_.execute(fmt::format("SET LOCAL lock_timeout = {}",
                                        (insists ? kLongLockWait : kBriefLockWait).count()),
                            {}, stop));
    return {};
  }

  // A transaction keeps its snapshot across the swap, and would see the new table as it then was.
  // Those that wait for this one are the live pipeline's.
  Result<> await_readers(int most_looks, std::stop_token stop) {
    const std::string readers(TRY(connection_.execute(R"(
        SELECT ARRAY(SELECT virtualxid FROM pg_catalog.pg_locks JOIN pg_catalog.pg_stat_activity USING (pid)
                     WHERE locktype = 'virtualxid' AND granted AND datname = current_database()
                       AND backend_xmin IS NOT NULL AND usesysid IS NOT NULL AND pid <> pg_backend_pid()))",
                                                      {}, stop))
                                  .text(0, 0));
    for (int look = 0; look < most_looks; ++look) {
      const Reply left = TRY(connection_.execute(
          "SELECT pid FROM pg_catalog.pg_locks WHERE locktype = 'virtualxid' AND granted AND "
          "virtualxid = ANY ($1::text[]) AND pg_backend_pid() <> ALL (pg_blocking_pids(pid))",
          {readers}, stop));
      if (left.size() == 0) break;
      if (look == kLooksBeforeTelling) {
        log_.warn(
            "the swap waits for the transaction of server process {}, which would see only a part "
            "of the new table",
            left.text(0, 0));
      }
      if (!sleep_for(kBetweenLooksAtReaders, stop)) return stopped();
    }
    return {};
  }

  std::vector<RebuiltSink> sinks_;
  MakeSink make_sink_;
  Log log_;
  Connection connection_;
  std::vector<Start> starts_;
  std::int64_t lock_attempts_ = 0;
};

}  // namespace

Result<connector::Rebuildable::Stage> stage_of(const RebuiltSink& sink, std::stop_token stop) {
  using enum connector::Rebuildable::Stage;
  const Destination& to = sink.to;
  Connection connection(to.target, to.log);
  if (!TRY(postgres::exists(connection, to.positions.table(), stop))) return kNew;
  const Reply any = TRY(
      connection.execute(fmt::format("SELECT copy_id FROM {} WHERE target_oid = to_regclass($1)",
                                     to.positions.table().quoted()),
                         {to.table.name.quoted()}, stop));
  if (any.size() == 0) return kNew;
  const auto record = TRY(read_record(connection, to.table.name, stop));
  const bool is_swapped = record && record->copy_id == any.integer(0, 0) &&
                          record->definition == definition_of(sink.request);
  return is_swapped ? kSwapped : kLive;
}

Result<bool> cancel_rebuild(const RebuiltSink& sink, std::stop_token stop) {
  const TableName shadow = shadow_of(sink.to.table.name);
  Connection connection(sink.to.target, sink.to.log);
  return connection.transaction(stop, [&]() -> Result<bool> {
    TRY(postgres::lock_schema(connection, shadow.schema, stop));
    if (!TRY(postgres::exists(connection, shadow, stop))) return false;
    TRY(discard_shadow(connection, sink, stop));
    return true;
  });
}

Result<std::unique_ptr<connector::Rebuild>> make_rebuild(std::vector<RebuiltSink> sinks,
                                                         MakeSink make_sink) {
  const Destination& first = sinks.front().to;
  for (const RebuiltSink& other : sinks) {
    if (other.to.target.parameters == first.target.parameters) continue;
    return fail(fmt::format("sinks '{}' and '{}' have different databases or roles, so one "
                            "transaction cannot swap both tables",
                            first.positions.sink(), other.to.positions.sink()),
                "name the sinks of one, and rebuild the others afterwards");
  }
  return std::make_unique<PostgresRebuild>(std::move(sinks), std::move(make_sink));
}

}  // namespace penstock::sinks::pg
