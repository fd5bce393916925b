#include "sinks/postgres/setup/sink_setup.h"

#include <algorithm>
#include <ranges>
#include <utility>

#include <fmt/format.h>

#include "base/text/json_object.h"
#include "connector/streams.h"
#include "sinks/postgres/aggregate/setup.h"
#include "sinks/postgres/rebuild/record.h"
#include "sinks/postgres/rows/limit.h"
#include "sinks/postgres/setup/adoption.h"
#include "sinks/postgres/setup/shards.h"
#include "sinks/postgres/undo/image.h"
#include "sinks/postgres/undo/journal.h"

namespace penstock::sinks::pg {
namespace {

class SinkSetup {
 public:
  SinkSetup(const Request& request, Destination& to, std::stop_token stop)
      : request_(request),
        to_(to),
        stop_(std::move(stop)),
        connection_(to.target, to.log),
        name_(request.table.name.quoted()),
        journal_(Journal::table_in(request.table.name.schema).quoted()) {}

  Result<connector::SinkState> run(const std::optional<connector::Clearing>& clearing) {
    auto state = TRY(connection_.transaction(stop_, [&]() -> Result<connector::SinkState> {
      TRY(connection_.execute(std::string(kImageSettings), {}, stop_));
      TRY(prepare_tables(/*starts_over=*/clearing.has_value()));
      if (request_.aggregate) {
        TRY(aggregate::open_totals(connection_, *request_.aggregate, to_, clearing.has_value(),
                                   stop_));
      }
      auto found = TRY(take_over(clearing));
      if (connector::has_begun(found.writers.front())) return found;
      TRY(displace_overlapping(clearing.has_value()));
      if (!clearing) TRY(check_sink_was_not_renamed(connection_, to_, stop_));
      return found;
    }));
    report(/*starts_afresh=*/!connector::has_begun(state.writers.front()) && !clearing);
    return state;
  }

  Result<> adopt(const connector::Adoption& adoption) {
    TRY(connection_.transaction(stop_, [&]() -> Result<> {
      TRY(prepare_tables(/*starts_over=*/true));
      const auto id = TRY(take_position(connection_, to_, adoption, stop_));
      if (!id) return {};
      TRY(rename_streams(journal_, *id, adoption.streams));
      if (to_.aggregate) TRY(aggregate::rename_sources(connection_, to_, adoption.streams, stop_));
      if (!TRY(to_.dead_letters.is_usable(connection_, stop_))) return {};
      const std::string letters = to_.dead_letters.table().quoted();
      TRY(rename_streams(letters, *id, adoption.streams));
      return amend(
          letters, of_sinks({*id}),
          JsonObject().add("pipeline", to_.positions.pipeline()).add("sink", to_.positions.sink()));
    }));
    report(/*starts_afresh=*/false);
    return {};
  }

  Result<> merge_shards(const connector::ShardMerge& merge) {
    return connection_.transaction(stop_, [&]() -> Result<> {
      TRY(connection_.execute(std::string(kImageSettings), {}, stop_));
      TRY(prepare_tables(/*starts_over=*/false));
      // Another copy, or an attempt whose reply was lost, may have done it.
      if (connector::has_begun(TRY(take_over({})).writers.front())) return {};
      const OtherShards shards = TRY(OtherShards::lock(connection_, to_, stop_));
      TRY(shards.expect(merge.shards));
      TRY(shards.undo_after(merge.state.writers.front()));
      const std::vector<std::int64_t> retired = TRY(shards.retire());
      if (TRY(to_.dead_letters.is_usable(connection_, stop_))) {
        TRY(amend(to_.dead_letters.table().quoted(), of_sinks(retired),
                  JsonObject().add("sink_id", to_.positions.sink_id())));
      }
      TRY(forget(retired));
      connector::SinkState state = merge.state;
      state.routing.key = to_.table.key;
      return to_.positions.merge_shards(connection_, state, /*wrote_rows=*/!to_.storage.is_empty,
                                        stop_);
    });
  }

 private:
  // Of two runs that start at once and would double each other's rows, the first to store a
  // position goes on.
  Result<> displace_overlapping(bool clear_state) {
    const OtherShards others = TRY(OtherShards::lock(connection_, to_, stop_));
    has_siblings_ = others.has_siblings() && !clear_state;
    if (!clear_state) TRY(others.expect({}));
    // A shard that is being cleared leaves the other positions alone.
    if (clear_state && !to_.positions.shard().empty()) return {};
    return forget(TRY(others.retire()));
  }

  Result<> prepare_tables(bool starts_over) {
    const Table& wanted = request_.table;
    const auto& totals = request_.aggregate;
    created_ = TRY(postgres::ensure_table(connection_, wanted.name,
                                          totals ? totals->columns_sql : wanted.definition(),
                                          "sink", stop_));
    to_.table_is_new = created_;
    // A swap may have come since the check, but cannot come while the schema is locked.
    TRY(check_may_write(connection_, request_, stop_));
    // Or a publication of all tables would forbid the undo's deletes.
    if (created_ && (wanted.key.empty() || totals)) {
      TRY(connection_.execute(fmt::format("ALTER TABLE {} REPLICA IDENTITY FULL", name_), {},
                              stop_));
    }
    // An update that finds room in its page leaves the index alone.
    if (created_ && totals)
      TRY(connection_.execute(fmt::format("ALTER TABLE {} SET (fillfactor = 70)", name_), {},
                              stop_));
    auto existing = TRY(describe());
    // Before any ALTER TABLE, which would cover the traces of a TRUNCATE.
    TRY(to_.inspect(connection_, stop_));
    if (to_.storage.doubt && !starts_over) return std::unexpected(*to_.storage.doubt);
    if (request_.adds_columns) alteration_ = wanted.additions(existing);
    if (!alteration_.empty()) {
      TRY(connection_.execute(alteration_, {}, stop_));
      existing = TRY(describe());
    }
    to_.table = TRY(fit_to_existing(wanted, request_.upstream_key, existing));
    TRY(find_limits(connection_, to_.table, stop_));
    TRY(Journal::create(connection_, wanted.name.schema, stop_));
    if (to_.keeps_dead_letters) TRY(to_.dead_letters.create(connection_, stop_));
    TRY(to_.positions.prepare(connection_, to_.storage, stop_));
    TRY(forget(TRY(follow_table(connection_, to_, stop_))));
    // Any position that is stored from here on is of the new file.
    was_truncated_ = std::exchange(to_.storage.was_truncated, false);
    to_.storage.doubt.reset();
    return {};
  }

  Result<connector::SinkState> take_over(const std::optional<connector::Clearing>& clearing) {
    const bool clear_state = clearing.has_value();
    using Found = Positions::Found;
    Positions& positions = to_.positions;
    const Found found = TRY(positions.take_over(connection_, stop_));
    if (found == Found::kAnotherTable && !clear_state) return positions.table_was_replaced();
    const bool same_rule = !TRY(positions.adopt_rule(connection_, to_.rule_text(), stop_)) &&
                           positions.routing().key == to_.routing_key();
    WriterState cleared;
    // An undo would put deleted rows back into a table that was emptied in order to start over.
    if (found == Found::kThisTable && !(clear_state && to_.storage.is_empty)) {
      auto writer_states = positions.writer_states(connection_, stop_);
      // --clear-state is also the remedy for positions that cannot be read.
      if (!writer_states && (!clear_state || writer_states.error().retry != Retry::kNever))
        return std::unexpected(writer_states.error());
      for (std::size_t writer = 0; writer_states && writer < writer_states->size() && !same_rule;
           ++writer) {
        TRY(give_up_entries({positions.sink_id(), writer_states->size(), writer},
                            (*writer_states)[writer]));
      }
      if (!clear_state) {
        TRY(drop_final_cleared_streams(*writer_states));
        return positions.load(connection_, stop_);
      }
      if (writer_states) cleared = TRY(clear(*writer_states, *clearing));
    }
    const std::string own = of_sinks({positions.sink_id()});
    if (found != Found::kNothing) {
      TRY(cleared.checkpoint.empty() ? forget({positions.sink_id()})
                                     : to_.dead_letters.remove(connection_, own, stop_));
    }
    return positions.reset(connection_, /*inherit=*/!clear_state, cleared, to_.routing_key(),
                           stop_);
  }

  // Undoes the orphans, and returns where the sink stands in the streams that remain.
  Result<WriterState> clear(const std::vector<WriterState>& writer_states,
                            const connector::Clearing& clearing) {
    const Positions& positions = to_.positions;
    WriterState cleared{.checkpoint = clearing.cursors};
    for (const WriterState& progress : writer_states) {
      cleared.sequence = std::max(cleared.sequence, progress.sequence);
      cleared.wrote_rows |= progress.wrote_rows;
      for (const auto& [stream, floor] : progress.floor)
        raise_floor(cleared.floor, stream, floor.through);
    }
    for (const auto& [stream, floor] : cleared.floor) {
      const auto found = clearing.kept_through.find(stream);
      const Position kept = found == clearing.kept_through.end() ? floor.through : found->second;
      if (kept < floor.through && positions.shard().empty())
        return positions.fork_is_too_deep({stream, {kept}}, floor.through);
      TRY(to_.take_back(connection_, {positions.sink_id()}, stream, std::max(kept, floor.through),
                        stop_));
    }
    if (cleared.checkpoint.empty()) return WriterState{.wrote_rows = cleared.wrote_rows};
    TRY(rename_streams(journal_, positions.sink_id(), clearing.renamed));
    connector::rename_streams(cleared.floor, clearing.renamed);
    return cleared;
  }

  Result<> drop_final_cleared_streams(const std::vector<WriterState>& writer_states) {
    for (const std::string& stream : std::views::keys(writer_states.front().checkpoint)) {
      const auto is_final = [&](const WriterState& progress) {
        return progress.checkpoint.contains(stream) && progress.checkpoint.at(stream).is_final();
      };
      if (!connector::is_cleared(stream) || !std::ranges::all_of(writer_states, is_final)) continue;
      const Reply entries = TRY(connection_.execute(
          fmt::format("SELECT FROM {} WHERE sink_id = $1 AND source = $2 LIMIT 1", journal_),
          {to_.positions.sink_id(), stream}, stop_));
      if (entries.size() > 0) continue;
      TRY(to_.positions.execute(connection_, R"(
          UPDATE {table} SET checkpoint = checkpoint - $4::text, undo_floor = undo_floor - $4::text
          WHERE {mine})",
                                {stream}, stop_));
    }
    return {};
  }

  Result<> rename_streams(const std::string& table, std::int64_t sink_id,
                          const std::map<std::string, std::string>& names) {
    for (const auto& [before, now] : names) {
      TRY(amend(table, fmt::format("sink_id = {} AND source = {}", sink_id, quote_literal(before)),
                JsonObject().add("source", now)));
    }
    return {};
  }

  // Sets some columns of journal entries or dead letters. The role need not have the right to
  // UPDATE.
  Result<> amend(const std::string& table, const std::string& condition, const JsonObject& values) {
    TRY(connection_.execute(
        fmt::format(
            "WITH moved AS (DELETE FROM {0} AS entry WHERE {1} RETURNING entry) "
            "INSERT INTO {0} SELECT amended.* FROM moved, jsonb_populate_record(entry, $1) amended",
            table, condition),
        {values.text()}, stop_));
    return {};
  }

  // Entries cannot be replayed under another key or rule. A reorg that needs them has to stop.
  Result<> give_up_entries(const WriterScope& scope, WriterState& progress) {
    const Reply newest = TRY(connection_.execute(
        fmt::format("WITH gone AS (DELETE FROM {} WHERE {} RETURNING source, unit) "
                    "SELECT source, max(unit) FROM gone GROUP BY source",
                    journal_, scope.all()),
        {}, stop_));
    for (int row = 0; row < newest.size(); ++row) {
      raise_floor(progress.floor, std::string(newest.text(row, 0)),
                  Position::end_of(newest.integer(row, 1)));
      abandoned_ = true;
    }
    return to_.positions.update(connection_, scope.writer, progress, stop_);
  }

  Result<> forget(const std::vector<std::int64_t>& sink_ids) {
    if (sink_ids.empty()) return {};
    const std::string theirs = of_sinks(sink_ids);
    TRY(connection_.execute(fmt::format("DELETE FROM {} WHERE {}", journal_, theirs), {}, stop_));
    return to_.dead_letters.remove(connection_, theirs, stop_);
  }

  Result<postgres::TableDescription> describe() {
    auto existing = TRY(postgres::describe(connection_, request_.table.name, stop_));
    if (!existing) return fail_for_now(fmt::format("{} has just been dropped", name_));
    return *std::move(existing);
  }

  void report(bool starts_afresh) const {
    const Table& table = to_.table;
    if (created_) to_.log.info("created the table {}", name_);
    if (!alteration_.empty()) to_.log.info("ran {}", alteration_);
    if (was_truncated_) to_.log.warn("{} was truncated, so it is filled again", name_);
    if (starts_afresh && !to_.storage.is_empty && table.key.empty() && !has_siblings_) {
      to_.log.info(
          "{} has rows of other sinks or programs, and no key: this sink adds its own to them",
          name_);
    }
    if (abandoned_) {
      to_.log.warn(
          "{} has rows of blocks that are not final, written under another key or rule; a reorg of "
          "them would hold the sink",
          name_);
    }
  }

  const Request& request_;
  Destination& to_;
  std::stop_token stop_;
  Connection connection_;
  std::string name_;
  std::string journal_;
  // What there is to report once it is committed.
  std::string alteration_;
  bool created_ = false;
  bool was_truncated_ = false;
  bool has_siblings_ = false;
  bool abandoned_ = false;
};

}  // namespace

Result<connector::SinkState> open_sink(const Request& request, Destination& destination,
                                       const std::optional<connector::Clearing>& clearing,
                                       std::stop_token stop) {
  return SinkSetup(request, destination, std::move(stop)).run(clearing);
}

Result<> adopt_position(const Request& request, Destination& destination,
                        const connector::Adoption& adoption, std::stop_token stop) {
  return SinkSetup(request, destination, std::move(stop)).adopt(adoption);
}

Result<> merge_shards(const Request& request, Destination& destination,
                      const connector::ShardMerge& merge, std::stop_token stop) {
  return SinkSetup(request, destination, std::move(stop)).merge_shards(merge);
}

}  // namespace penstock::sinks::pg
