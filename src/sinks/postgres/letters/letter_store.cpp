#include "sinks/postgres/letters/letter_store.h"

#include <algorithm>
#include <utility>

#include <fmt/format.h>
#include <simdjson.h>

#include "connector/checkpoint_json.h"
#include "connector/streams.h"
#include "sinks/postgres/letters/row_keys.h"
#include "sinks/postgres/rows/limit.h"
#include "sinks/postgres/rows/rejection.h"
#include "sinks/postgres/rows/statements.h"
#include "sinks/postgres/undo/image.h"

namespace penstock::sinks::pg {
namespace {

using Outcome = ReplayOutcome::Kind;

// The letter's columns, as `letter_in` reads them. An older table lacks the last two.
constexpr std::string_view kLetterColumns =
    "source, unit, unit_index, route, number, data, reason, extract(epoch FROM created_at)::bigint,"
    " to_jsonb(letter) -> 'overtaken_by', to_jsonb(letter) ->> 'row_key'";
constexpr int kRowKeyColumn = 9;

Result<DeadLetter> letter_in(const Reply& rows, int row) {
  DeadLetter letter{.stream = std::string(rows.text(row, 0)),
                    .position = {rows.integer(row, 1), rows.integer(row, 2)},
                    .route = rows.integer(row, 3),
                    .number = rows.integer(row, 4),
                    .row = std::string(rows.text(row, 5)),
                    .reason = std::string(rows.text(row, 6))};
  letter.rejected_at += std::chrono::seconds(rows.integer(row, 7));
  if (rows.is_null(row, 8)) return letter;
  const auto damaged = [] { return fail("`overtaken_by` of a dead letter is damaged"); };
  simdjson::dom::parser parser;
  simdjson::dom::object places;
  if (parser.parse(simdjson::padded_string(rows.text(row, 8))).get(places) != simdjson::SUCCESS)
    return damaged();
  for (const auto [stream, place] : places) {
    Position& position = letter.overtaken_by[stream.empty() ? letter.stream : std::string(stream)];
    if (place.at(0).get(position.unit) != simdjson::SUCCESS ||
        place.at(1).get(position.index) != simdjson::SUCCESS) {
      return damaged();
    }
  }
  return letter;
}

// A replay is one transaction under the lock of the writer whose row it is. So it goes between that
// writer's commits, and is journalled as they are.
class TableLetters final : public DeadLetterStore {
 public:
  TableLetters(Request request, Destination to, std::int64_t sink_id)
      : request_(std::move(request)),
        to_(std::move(to)),
        sink_id_(sink_id),
        connection_(to_.target, to_.log) {}

  Result<std::int64_t> count(std::stop_token stop) override {
    const std::string query = fmt::format("SELECT count(*) FROM {} WHERE sink_id = $1", letters_);
    return TRY(connection_.execute(query, {sink_id_}, stop)).integer(0, 0);
  }

  Result<Page> read(const std::optional<DeadLetter>& after, std::stop_token stop) override {
    // The first comparison is for the index.
    const std::string later =
        after ? fmt::format(
                    "(source, unit) >= ({0}, {1}) AND (source, unit, unit_index, number, "
                    "route) > ({0}, {1}, {2}, {3}, {4})",
                    quote_literal(after->stream), after->position.unit, after->position.index,
                    after->number, after->route)
              : "true";
    return connection_.snapshot(stop, [&]() -> Result<Page> {
      const Reply rows = TRY(connection_.execute(
          fmt::format("SELECT {} FROM {} AS letter WHERE sink_id = {} AND {} "
                      "ORDER BY source, unit, unit_index, number, route LIMIT {}",
                      kLetterColumns, letters_, sink_id_, later, kPageSize),
          {}, stop));
      Page page;
      for (int row = 0; row < rows.size(); ++row) page.letters.push_back(TRY(letter_in(rows, row)));
      const Reply writers = TRY(connection_.execute(
          fmt::format("SELECT checkpoint FROM {} WHERE sink_id = $1", positions_), {sink_id_},
          stop));
      for (int row = 0; row < writers.size(); ++row) {
        keep_furthest(page.furthest,
                      {.writers = {TRY(checkpoint_from_json(writers.text(row, 0)))}});
      }
      return page;
    });
  }

  Result<ReplayOutcome> replay(const DeadLetter& letter, const RowParser& parse,
                               std::stop_token stop) override {
    if (!is_fitted_) TRY(fit(stop));
    auto outcome = connection_.transaction(stop, [&] { return transact(letter, parse, stop); });
    // The table has changed since it was fitted.
    is_fitted_ = outcome || outcome.error().retry != Retry::kResume;
    if (!is_fitted_) outcome.error().retry = Retry::kBackoff;
    return outcome;
  }

  Result<> discard(const DeadLetter& letter, std::stop_token stop) override {
    return connection_.transaction(stop, [&]() -> Result<> {
      TRY(lock(letter, stop));
      return to_.dead_letters.remove(connection_, only(letter), stop);
    });
  }

 private:
  static std::unexpected<Error> run_first(std::string_view because) {
    return fail(fmt::format("{} since the sink last ran", because),
                "run the pipeline with this file, and then replay");
  }

  std::string only(const DeadLetter& letter) const {
    return fmt::format("(sink_id, source, unit, route, number) = ({}, {}, {}, {}, {})", sink_id_,
                       quote_literal(letter.stream), letter.position.unit, letter.route,
                       letter.number);
  }

  Result<> fit(std::stop_token stop) {
    to_.table = request_.table;
    request_.gets_orphans = false;  // The applier checks that, for a row that is not final.
    TRY(check_sink(request_, to_, /*clear_state=*/false, stop));
    const auto existing = TRY(postgres::describe(connection_, request_.table.name, stop));
    if (!existing || to_.storage.was_truncated)
      return run_first("the table was emptied or dropped");
    if (to_.storage.doubt) return std::unexpected(*to_.storage.doubt);
    to_.table = TRY(fit_to_existing(request_.table, request_.upstream_key, *existing));
    return find_limits(connection_, to_.table, stop);
  }

  Result<Reply> lock(const DeadLetter& letter, std::stop_token stop) {
    // A start replaces these rows, under the schema's lock. One that this waits for is not seen.
    for (int tries = 0;; ++tries) {
      Reply found = TRY(connection_.execute(
          fmt::format("SELECT writer_count, writer, checkpoint, undo_floor, sequence, "
                      "target_oid::oid = to_regclass($3)::oid AND target_oid::oid = $4::oid, "
                      "routing_key, conflict_rule FROM {} "
                      "WHERE sink_id = $1 AND writer = $2::bigint % writer_count FOR UPDATE",
                      positions_),
          {sink_id_, letter.route, to_.table.name.quoted(), to_.table.oid}, stop));
      if (found.size() > 0 || tries > 0) return found;
    }
  }

  Result<ReplayOutcome> transact(const DeadLetter& listed, const RowParser& parse,
                                 std::stop_token stop) {
    TRY(connection_.execute(fmt::format("{}; SET LOCAL jit = off", kImageSettings), {}, stop));
    const Reply writer = TRY(lock(listed, stop));
    const Reply found = TRY(connection_.execute(
        fmt::format("SELECT {} FROM {} AS letter WHERE {}", kLetterColumns, letters_, only(listed)),
        {}, stop));
    if (writer.size() == 0 || found.size() == 0) return ReplayOutcome{Outcome::kGone};
    if (!writer.boolean(0, 5)) return run_first("the table was replaced");
    if (writer.text(0, 6) != stored_key(to_.routing_key()) || writer.text(0, 7) != to_.rule_text())
      return run_first("the key or the rule for conflicts has changed");
    const WriterScope scope{sink_id_, static_cast<std::size_t>(writer.integer(0, 0)),
                            static_cast<std::size_t>(writer.integer(0, 1))};
    WriterState state{TRY(checkpoint_from_json(writer.text(0, 2))),
                      TRY(checkpoint_from_json(writer.text(0, 3))), writer.integer(0, 4)};
    const DeadLetter letter = TRY(letter_in(found, 0));

    auto outcome = judge_overtaken(letter, state.floor);
    if (!outcome) {
      TRY(connection_.execute("SAVEPOINT replay", {}, stop));
      auto offered = offer(letter, found.text(0, kRowKeyColumn), parse, scope, state, stop);
      if (!offered && !is_rejection(offered.error())) return offered;
      if (!offered) return rejected_again(letter, offered.error(), stop);
      outcome = *std::move(offered);
    }
    if (outcome->kind == Outcome::kDelivered || outcome->kind == Outcome::kSuperseded) {
      TRY(to_.dead_letters.remove(connection_, only(letter), stop));
    }
    return *outcome;
  }

  Result<ReplayOutcome> rejected_again(const DeadLetter& letter, const Error& error,
                                       std::stop_token stop) {
    TRY(connection_.execute("ROLLBACK TO replay", {}, stop));
    TRY(to_.dead_letters.amend(
        connection_, only(letter),
        JsonObject().add("sqlstate", error.code).add("reason", error.message), stop));
    return ReplayOutcome{Outcome::kRejected, error.message};
  }

  Result<ReplayOutcome> offer(const DeadLetter& letter, std::string_view followed_key,
                              const RowParser& parse, const WriterScope& scope, WriterState& state,
                              std::stop_token stop) {
    const auto rows = parse(letter.row, to_.input.schema);
    if (!rows) return reject(rows.error().message);
    const Batch batch{letter.stream, *rows, {letter.position}};
    const std::vector<Change> changes = changes_of({&batch, 1});
    const RowKeys keys(to_, scope);
    if (!keys.columns().empty() &&
        TRY(keys.of_rejected(connection_, changes.front(), stop)) != followed_key) {
      TRY(check_keys(changes, keys.columns()));
      if (auto doubt = TRY(doubt_of_unfollowed(letter, changes, stop))) {
        return ReplayOutcome{Outcome::kUndecided, *std::move(doubt)};
      }
    }
    // Its key or group was edited, or the key changed. Another writer would have to undo it.
    const std::int64_t route = routes_of(changes, to_.routing_key()).front();
    const WriterScope owner{sink_id_, scope.writers,
                            static_cast<std::size_t>(route) % scope.writers};
    raise_floor(state.floor, letter.stream, Position());
    state.checkpoint.try_emplace(letter.stream);
    if (owner.writer != scope.writer) {
      return ReplayOutcome{Outcome::kUndecided,
                           "its key now belongs to another writer; run the pipeline with "
                           "`parallelism: 1`, and then replay"};
    }

    const auto applier = to_.applier(scope);
    TRY(applier->prune(connection_, state.floor, stop));
    TRY(applier->check_table(connection_, stop));
    TRY(connection_.execute("SET CONSTRAINTS ALL IMMEDIATE", {}, stop));
    TRY(applier->apply(connection_, changes, state, /*careful=*/true, stop));
    TRY(applier->check_table(connection_, stop));
    TRY(keys.overtake(connection_, changes, {}, letter.number, stop));
    TRY(connection_.execute(fmt::format("UPDATE {} SET sequence = $3, wrote_rows = true "
                                        "WHERE sink_id = $1 AND writer = $2",
                                        positions_),
                            {sink_id_, static_cast<std::int64_t>(scope.writer), state.sequence + 1},
                            stop));
    return ReplayOutcome();
  }

  // For a letter whose key nobody has followed: why it may not be the newest row of that key.
  Result<std::optional<std::string>> doubt_of_unfollowed(const DeadLetter& letter, Changes changes,
                                                         std::stop_token stop) {
    const auto doubt = [](std::string_view cause) {
      return fmt::format(
          "{}, and nothing has recorded which came first; write the row yourself if it is still "
          "right, and discard the letter",
          cause);
    };
    if (to_.input.may_retract || to_.aggregate) return doubt("its key may have been deleted");
    const Table& table = to_.table;
    const Incoming key(table.key_columns(), changes);
    const Reply stored =
        TRY(connection_.execute(fmt::format("SELECT FROM {}, {} AS stored WHERE {}", key.relation(),
                                            table.name.quoted(), same_key(table)),
                                key.parameters(), stop));
    if (stored.size() > 0) return doubt("the table has a row with its key");
    if (!table.rule.updates) return std::nullopt;

    // Once this one is written, a later letter of its key could not be.
    const bool names_a_block = std::ranges::any_of(
        table.key, [&](const std::string& name) { return to_.input.block_columns.contains(name); });
    const auto equal = [](const std::string& name) {
      return fmt::format("data -> {0} = $1::jsonb -> {0}", quote_literal(name));
    };
    const Reply later = TRY(connection_.execute(
        fmt::format("SELECT FROM {} WHERE sink_id = $2 AND source = $3 AND unit {} $4 AND "
                    "(unit, unit_index, number) > ($4, $5, $6) AND {} LIMIT 1",
                    letters_, names_a_block ? "=" : ">=", each(table.key, equal, " AND ")),
        {letter.row, sink_id_, letter.stream, letter.position.unit, letter.position.index,
         letter.number},
        stop));
    if (later.size() == 0) return std::nullopt;
    return "a later dead letter has its key; discard this one";
  }

  Request request_;
  Destination to_;
  std::int64_t sink_id_;
  Connection connection_;
  std::string letters_ = to_.dead_letters.table().quoted();
  std::string positions_ = to_.positions.table().quoted();
  bool is_fitted_ = false;
};

}  // namespace

Result<std::vector<std::shared_ptr<DeadLetterStore>>> dead_letter_stores(
    const Request& request, const Destination& destination, std::stop_token stop) {
  Connection connection(destination.target, destination.log);
  const Positions& positions = destination.positions;
  std::vector<std::shared_ptr<DeadLetterStore>> stores;
  const TableName& letters = destination.dead_letters.table();
  if (!TRY(postgres::exists(connection, letters, stop)) ||
      !TRY(postgres::exists(connection, positions.table(), stop))) {
    return stores;
  }
  // The role of a sink that keeps none need have no rights on those of others.
  if (!destination.keeps_dead_letters && !TRY(destination.dead_letters.is_usable(connection, stop)))
    return stores;
  TRY(positions.check_version(connection, stop));
  const Reply shards = TRY(positions.execute(connection,
                                             "SELECT DISTINCT shard, sink_id FROM {table} WHERE "
                                             "(pipeline, sink, target) = ($1, $2, $3) ORDER BY 1",
                                             {}, stop));
  for (int row = 0; row < shards.size(); ++row) {
    Destination shard = destination;
    shard.positions = positions.for_shard(std::string(shards.text(row, 0)));
    stores.push_back(
        std::make_shared<TableLetters>(request, std::move(shard), shards.integer(row, 1)));
  }
  return stores;
}

}  // namespace penstock::sinks::pg
