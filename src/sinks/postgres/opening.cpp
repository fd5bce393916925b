#include "sinks/postgres/opening.h"

#include <algorithm>

#include <fmt/format.h>
#include <fmt/ranges.h>

#include "sinks/postgres/image.h"
#include "sinks/postgres/journal.h"
#include "sinks/postgres/limit.h"
#include "sinks/postgres/shards.h"
#include "sinks/postgres/undo.h"

namespace penstock::sinks::pg {
namespace {

using postgres::Reply;

class Opening {
 public:
  Opening(const Request& request, Destination& to, const Log& log, std::stop_token stop)
      : request_(request),
        to_(to),
        log_(log),
        stop_(std::move(stop)),
        connection_(to.target, log),
        name_(request.table.name.quoted()),
        journal_(Journal::table_in(request.table.name.schema).quoted()) {}

  Result<engine::SinkState> run(const std::optional<engine::Clearing>& clearing) {
    auto state = TRY(connection_.transaction(stop_, [&]() -> Result<engine::SinkState> {
      TRY(connection_.execute(std::string(kImageSettings), {}, stop_));
      TRY(prepare_tables());
      auto found = TRY(take_over(clearing));
      if (found.writers.front().empty()) TRY(displace_rivals(clearing.has_value()));
      if (!clearing && found.writers.front().empty()) {
        TRY(check_for_renames(connection_, to_, request_.upstream, stop_));
      }
      return found;
    }));
    report(/*starts_afresh=*/state.writers.front().empty());
    return state;
  }

  Result<> succeed(const engine::Succession& succession) {
    return connection_.transaction(stop_, [&]() -> Result<> {
      TRY(connection_.execute(std::string(kImageSettings), {}, stop_));
      TRY(prepare_tables());
      // Another copy, or an attempt whose reply was lost, may have done it.
      if (!TRY(take_over({})).writers.front().empty()) return {};
      const OtherShards shards = TRY(OtherShards::lock(connection_, to_, stop_));
      TRY(shards.expect(succession.shards));
      TRY(shards.undo_after(succession.state.writers.front(), log_));
      const std::string theirs =
          fmt::format("sink_id IN ({})", fmt::join(TRY(shards.retire()), ", "));
      TRY(connection_.execute(fmt::format("DELETE FROM {} WHERE {}", journal_, theirs), {}, stop_));
      TRY(to_.dead_letters.pass_on(connection_, theirs, to_.positions.sink_id(), stop_));
      engine::SinkState state = succession.state;
      state.routing.key = to_.table.key;
      return to_.positions.succeed(connection_, state, /*wrote_rows=*/!empty_, stop_);
    });
  }

 private:
  // Of two runs that start at once and would double each other's rows, the first to store a
  // position goes on.
  Result<> displace_rivals(bool clear_state) {
    const OtherShards others = TRY(OtherShards::lock(connection_, to_, stop_));
    has_siblings_ = others.has_siblings() && !clear_state;
    if (!clear_state) TRY(others.expect({}));
    // A shard that is being cleared leaves the other positions alone.
    if (clear_state && !to_.positions.shard().empty()) return {};
    return forget(TRY(others.retire()));
  }

  Result<> prepare_tables() {
    const Table& wanted = request_.table;
    created_ =
        TRY(postgres::ensure_table(connection_, wanted.name, wanted.definition(), "sink", stop_));
    // Or a publication of all tables would forbid the undo's deletes.
    if (created_ && wanted.key.empty()) {
      TRY(connection_.execute(fmt::format("ALTER TABLE {} REPLICA IDENTITY FULL", name_), {},
                              stop_));
    }
    auto existing = TRY(describe());
    if (request_.adds_columns) alteration_ = wanted.additions(existing);
    if (!alteration_.empty()) {
      TRY(connection_.execute(alteration_, {}, stop_));
      existing = TRY(describe());
    }
    to_.table = TRY(fit_to_existing(wanted, request_.upstream_key, existing));
    TRY(find_limits(connection_, to_.table, stop_));
    empty_ = TRY(is_known_empty(connection_, to_.table.name, stop_));
    TRY(Journal::create(connection_, wanted.name.schema, stop_));
    if (to_.keeps_dead_letters) TRY(to_.dead_letters.create(connection_, stop_));
    return forget(TRY(to_.positions.prepare(connection_, to_.table.oid, empty_, stop_)));
  }

  Result<engine::SinkState> take_over(const std::optional<engine::Clearing>& clearing) {
    const bool clear_state = clearing.has_value();
    using Found = Positions::Found;
    Positions& positions = to_.positions;
    const Found found = TRY(positions.take_over(connection_, stop_));
    if (found == Found::kAnotherTable && !clear_state) return positions.table_was_replaced();
    const bool same_rule = !TRY(positions.adopt_rule(connection_, to_.table.rule.text(), stop_)) &&
                           positions.routing().key == to_.table.key;
    // An undo would put deleted rows back into a table that was emptied in order to start over.
    if (found == Found::kThisTable && !(clear_state && empty_)) {
      auto standings = positions.standings(connection_, stop_);
      // --clear-state is also the remedy for positions that cannot be read.
      if (standings) {
        TRY(settle_journal(*std::move(standings), same_rule, clearing));
      } else if (!clear_state || standings.error().retry != Retry::kNever) {
        return std::unexpected(standings.error());
      }
      if (!clear_state) return positions.load(connection_, stop_);
    }
    if (found != Found::kNothing) {
      const std::string any =
          fmt::format("SELECT FROM {} WHERE sink_id = {} LIMIT 1", journal_, positions.sink_id());
      abandoned_ |= !undone_ && !empty_ && TRY(connection_.execute(any, {}, stop_)).size() > 0;
      TRY(forget({positions.sink_id()}));
      empty_ = TRY(is_known_empty(connection_, to_.table.name, stop_));
    }
    return positions.reset(connection_, /*inherit=*/!clear_state, stop_);
  }

  Result<> settle_journal(std::vector<Standing> standings, bool same_rule,
                          const std::optional<engine::Clearing>& clearing) {
    wrote_rows_ = std::ranges::any_of(standings, &Standing::wrote_rows);
    for (std::size_t writer = 0; writer < standings.size(); ++writer) {
      const Share share{to_.positions.sink_id(), standings.size(), writer};
      if (!same_rule) {
        TRY(give_up_entries(share, standings[writer]));
      } else if (clearing && to_.table.can_undo) {
        for (const auto& [stream, floor] : standings[writer].floor) {
          Position kept = floor.through;
          if (clearing->spared_through.contains(stream)) {
            kept = std::max(kept, clearing->spared_through.at(stream));
          }
          TRY(undo(connection_, to_.table, share, stream, kept, log_, stop_));
        }
        undone_ = true;
      }
    }
    return {};
  }

  // Entries cannot be replayed under another key or rule. A reorg that needs them has to stop.
  Result<> give_up_entries(const Share& share, Standing& standing) {
    const Reply newest = TRY(connection_.execute(
        fmt::format("WITH gone AS (DELETE FROM {} WHERE {} RETURNING source, unit) "
                    "SELECT source, max(unit) FROM gone GROUP BY source",
                    journal_, share.all()),
        {}, stop_));
    for (int row = 0; row < newest.size(); ++row) {
      raise_floor(standing.floor, std::string(newest.text(row, 0)),
                  Position::end_of(newest.integer(row, 1)));
      abandoned_ = true;
    }
    return to_.positions.update(connection_, share.writer, standing, stop_);
  }

  Result<> forget(const std::vector<std::int64_t>& sink_ids) {
    if (sink_ids.empty()) return {};
    const std::string theirs = fmt::format("sink_id IN ({})", fmt::join(sink_ids, ", "));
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
    if (created_) log_.info("created the table {}", name_);
    if (!alteration_.empty()) log_.info("ran {}", alteration_);
    if (undone_)
      log_.info(
          "{}: any rows of blocks that were not final have been undone, if orphaned or to be read "
          "again",
          name_);
    if (starts_afresh && !empty_ && table.key.empty() && !has_siblings_) {
      log_.warn(
          "{} has no key, and this sink starts from the beginning: any of its rows that are "
          "already there will be written again",
          name_);
    }
    if (abandoned_) {
      log_.warn("{} has rows of blocks that were not final, and these can no longer be undone",
                name_);
    }
    if (!table.can_undo) {
      log_.warn(
          "{} is not a table, so its rows cannot be undone and a reorg of them stops the "
          "pipeline; write to a table, or set 'confirmations' on the source",
          name_);
    }
    if (!starts_afresh && empty_ && wrote_rows_) {
      log_.warn(
          "{} is empty, and this sink keeps its position; if it was emptied by mistake, drop it "
          "to have it filled again",
          name_);
    }
  }

  const Request& request_;
  Destination& to_;
  const Log& log_;
  std::stop_token stop_;
  postgres::Connection connection_;
  std::string name_;
  std::string journal_;
  // What there is to report once it is committed.
  std::string alteration_;
  bool created_ = false;
  bool empty_ = false;
  bool wrote_rows_ = false;
  bool has_siblings_ = false;
  bool undone_ = false;
  bool abandoned_ = false;
};

}  // namespace

Result<engine::SinkState> open_sink(const Request& request, Destination& destination,
                                    const std::optional<engine::Clearing>& clearing, const Log& log,
                                    std::stop_token stop) {
  return Opening(request, destination, log, std::move(stop)).run(clearing);
}

Result<> succeed_shards(const Request& request, Destination& destination,
                        const engine::Succession& succession, const Log& log,
                        std::stop_token stop) {
  return Opening(request, destination, log, std::move(stop)).succeed(succession);
}

}  // namespace penstock::sinks::pg
