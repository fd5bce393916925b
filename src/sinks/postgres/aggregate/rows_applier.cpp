#include <algorithm>
#include <ranges>
#include <utility>

#include <absl/container/flat_hash_map.h>
#include <fmt/format.h>

#include "connector/routing.h"
#include "sinks/postgres/aggregate/appliers.h"
#include "sinks/postgres/rows/rejection.h"

namespace penstock::sinks::pg::aggregate {
namespace {

constexpr std::int64_t kNotEnded = -1;

// Rows to store, and what they do to those that are stored.
struct Versions {
  std::vector<Change> rows;
  std::vector<std::string> keys;   // For each row, unless there is no key.
  std::vector<std::int64_t> ends;  // For each row, the unit in which another replaced it.
  std::vector<Change> replacers;   // Each key's first change.
  std::vector<std::string> replaced_keys;

  static Versions without_key(Changes changes) {
    return {{changes.begin(), changes.end()},
            std::vector<std::string>(changes.size()),
            std::vector(changes.size(), kNotEnded)};
  }
};

// The rows that one position gives for a key, as a UNION ALL may, together replace its earlier
// ones.
Versions versions_by_key(Changes changes, const std::vector<std::string>& key,
                         const connector::Checkpoint& floor) {
  Versions all = Versions::without_key(changes);
  Versions kept;
  std::vector<bool> is_dropped(changes.size());
  absl::flat_hash_map<std::pair<std::string_view, std::string_view>, std::vector<std::size_t>> live;
  std::optional<connector::KeyReader> reader;
  for (std::size_t i = 0; i < changes.size(); ++i) {
    const Change& change = changes[i];
    if (i == 0 || change.batch != changes[i - 1].batch) reader.emplace(*change.batch->rows, key);
    all.keys[i] = reader->key(change.row);
    std::ranges::replace(all.keys[i], '\xff', '\x1f');  // So that it is text.
    const auto [entry, is_new] = live.try_emplace({change.batch->stream, all.keys[i]});
    if (is_new) {
      kept.replacers.push_back(change);
      kept.replaced_keys.push_back(all.keys[i]);
    }
    std::vector<std::size_t>& rows = entry->second;
    if (!rows.empty() && (change.deletes || changes[rows[0]].position() != change.position())) {
      for (const std::size_t row : std::exchange(rows, {})) {
        all.ends[row] = change.position().unit;
        is_dropped[row] = change.position() <= floor.at(change.batch->stream).through;
      }
    }
    is_dropped[i] = change.deletes;
    if (!change.deletes) rows.push_back(i);
  }
  for (std::size_t i = 0; i < changes.size(); ++i) {
    if (is_dropped[i]) continue;
    kept.rows.push_back(changes[i]);
    kept.keys.push_back(all.keys[i]);
    kept.ends.push_back(all.ends[i]);
  }
  return kept;
}

std::vector<std::string_view> views_of(const std::vector<std::string>& texts) {
  return {texts.begin(), texts.end()};
}

// A row counts until its `ended_unit`, and stays until that is final.
class RowsApplier final : public AggregateApplier {
 public:
  using AggregateApplier::AggregateApplier;

  Result<> apply(Connection& connection, Changes changes, WriterState& state, bool careful,
                 std::stop_token stop) override {
    const std::vector<std::string>& key = layout().spec().row_key;
    if (key.empty()) TRY(check_are_inserts(changes));
    TRY(check_keys(changes, key));
    const Versions versions =
        key.empty() ? Versions::without_key(changes) : versions_by_key(changes, key, state.floor);
    Tally tally{layout(), connection, stop};
    if (!key.empty()) TRY(end_replaced(tally, versions, state.floor, careful));
    TRY(insert(tally, versions));
    return tally.publish();
  }

  Result<std::vector<Change>> revise(Connection& connection, const connector::Revision& revision,
                                     WriterState& state, std::stop_token stop) override {
    std::vector<Change> after = changes_of({&revision.after, 1});
    std::vector<Change> both = changes_of({&revision.before, 1});
    both.append_range(after);
    Incoming places;
    places.add_places(both, std::vector<std::int64_t>(both.size()));
    Tally tally{layout(), connection, stop};
    TRY(tally.count(
        fmt::format(
            "DELETE FROM {0} AS r WHERE ctid = ANY (ARRAY(SELECT found.ctid FROM {1}, LATERAL ("
            "SELECT ctid FROM {0} WHERE sink_id = {2} AND source = incoming.source AND "
            "unit = incoming.unit AND unit_index = incoming.unit_index OFFSET 0) AS found))",
            rows(), places.stream(), scope().sink_id),
        "-1", places.parameters()));
    // Both at once, or a group that only had such rows would be deleted, with its user's columns.
    TRY(connection.execute("SAVEPOINT revision", {}, stop));
    Tally replaced = tally;
    auto done =
        insert(replaced, Versions::without_key(after)).and_then([&] { return replaced.publish(); });
    if (done) {
      state.wrote_rows = true;
      return std::vector<Change>();
    }
    if (!is_rejection(done.error())) return std::unexpected(std::move(done).error());
    // The writer then looks for the row to blame.
    TRY(connection.execute("ROLLBACK TO revision", {}, stop));
    TRY(tally.publish());
    return after;
  }

  Result<> undo(Connection& connection, std::string_view stream, Position surviving,
                std::stop_token stop) const override {
    TRY(layout().begin(connection, stop));
    Tally tally{layout(), connection, stop};
    TRY(tally.count(
        fmt::format("DELETE FROM {} AS r WHERE {}", rows(), scope().after(stream, surviving)),
        "-(r.ended_unit IS NULL)::integer"));
    TRY(tally.count(
        fmt::format("UPDATE {} AS r SET ended_unit = NULL WHERE source = {} AND ended_unit > {}",
                    rows(), quote_literal(stream), surviving.unit),
        "1"));
    return tally.publish();
  }

  Result<> prune(Connection& connection, const connector::Checkpoint& floor,
                 std::stop_token stop) const override {
    TRY(layout().begin(connection, stop));
    if (floor.empty() || layout().spec().row_key.empty()) return {};
    const auto has_ended = [](const auto& stream) {
      return fmt::format("source = {} AND ended_unit <= {}", quote_literal(stream.first),
                         stream.second.through.unit);
    };
    TRY(connection.execute(
        fmt::format("DELETE FROM {} WHERE {}", rows(), each(floor, has_ended, " OR ")), {}, stop));
    return {};
  }

 private:
  // Keeps the totals in step with statements on the rows, and then shows each group's once.
  struct Tally {
    const Layout& layout;
    Connection& connection;
    std::stop_token stop;
    // The addresses of the changed totals. One that a later statement outdates finds nothing.
    std::string changed;

    // `statement` changes the rows `r`, each of which then counts `sign` times more.
    Result<> count(const std::string& statement, std::string_view sign,
                   const std::vector<postgres::Parameter>& parameters = {}) {
      const std::string keys = Layout::list(layout.keys());
      const std::string changes =
          fmt::format("(SELECT {0}, {1} FROM moved WHERE sign <> 0 GROUP BY {0} ORDER BY {0}) AS g",
                      keys, Layout::list(layout.sums(), "sum(sign * {0}) AS {0}"));
      const Reply reply = TRY(connection.execute(
          fmt::format("WITH moved AS ({} RETURNING r.*, {} AS sign), merged AS ({} RETURNING "
                      "t.ctid) SELECT string_agg(',\"' || ctid || '\"', '') FROM merged",
                      statement, sign, layout.merge_into_totals(layout.sums(), changes)),
          parameters, stop));
      changed += reply.text(0, 0);
      return {};
    }

    Result<> publish() const {
      if (changed.empty()) return {};
      const std::vector<postgres::Parameter> addresses{fmt::format("{{{}}}", changed.substr(1))};
      const std::string from = layout.totals().quoted() + " AS t WHERE ctid = ANY ($1::tid[])";
      TRY(layout.publish(
          connection,
          fmt::format("WITH totals AS (SELECT {}, v0, {} FROM {})", Layout::list(layout.keys()),
                      each(layout.shown(), [&](const auto& field) { return value_of(field); }),
                      from),
          addresses, stop));
      TRY(connection.execute(fmt::format("DELETE FROM {} AND v0 = 0", from), addresses, stop));
      return {};
    }

    std::string value_of(const Layout::Field& field) const {
      const Output& measure = field.output;
      if (measure.function == Function::kCount) return field.name;
      if (measure.function == Function::kSum) {
        const auto counts_it = [&](const Layout::Field& other) {
          return other.output.function == Function::kCount && other.output.input &&
                 other.output.input->name == measure.input->name;
        };
        return fmt::format("CASE WHEN {0} > 0 THEN {1} END AS {1}",
                           std::ranges::find_if(layout.values(), counts_it)->name, field.name);
      }
      const bool descends =
          measure.function == Function::kMax || measure.function == Function::kLast;
      return fmt::format(
          "(SELECT r.{0} FROM {1} AS r WHERE {2} AND ended_unit IS NULL AND r.{3} IS NOT NULL "
          "ORDER BY r.{3} {4} LIMIT 1) AS {0}",
          field.name, layout.partials().quoted(), layout.same_group("r", "t"), field.order(),
          descends ? "DESC" : "");
    }
  };

  std::string rows() const { return layout().partials().quoted(); }

  Result<> end_replaced(Tally& tally, const Versions& versions, const connector::Checkpoint& floor,
                        bool careful) const {
    std::vector<std::int64_t> deletes;
    bool are_final = true;
    for (const Change& change : versions.replacers) {
      deletes.push_back(change.deletes ? 1 : 0);
      are_final &= change.position() <= floor.at(change.batch->stream).through;
    }
    Incoming keys;
    keys.add_places(versions.replacers, std::vector<std::int64_t>(deletes.size()));
    keys.add("row_key", views_of(versions.replaced_keys)).add("deletes", deletes);
    // In the search for a rejected row, those of one position may come one by one.
    const std::string found = fmt::format(
        "(SELECT found.ctid AS address, incoming.unit FROM {}, LATERAL (SELECT ctid FROM {} AS r "
        "WHERE r.row_key = incoming.row_key AND r.source || '' = incoming.source AND "
        "ended_unit IS NULL AND {} OFFSET 0) AS found) AS ended WHERE r.ctid = ended.address",
        keys.stream(), rows(),
        careful ? "(deletes = 1 OR (r.unit, r.unit_index) <> (incoming.unit, incoming.unit_index))"
                : "true");
    return tally.count(are_final ? fmt::format("DELETE FROM {} AS r USING {}", rows(), found)
                                 : fmt::format("UPDATE {} AS r SET ended_unit = ended.unit FROM {}",
                                               rows(), found),
                       "-1", keys.parameters());
  }

  Result<> insert(Tally& tally, const Versions& versions) const {
    Partials partials = TRY(partial_for_each(layout().spec(), versions.rows));
    TRY(layout().check_groups(partials));
    partials.columns.add("row_key", views_of(versions.keys)).add("ended_unit", versions.ends);
    const std::string others = fmt::format(
        "{}, 0, source, unit, unit_index, row_key, "
        "nullif(ended_unit, {})",
        scope().sink_id, kNotEnded);
    return tally.count(
        fmt::format("INSERT INTO {} AS r ({}, {}, sink_id, route, source, unit, unit_index, "
                    "row_key, ended_unit) {}",
                    rows(), Layout::list(layout().keys()), Layout::list(layout().values()),
                    layout().select(partials, others)),
        "(r.ended_unit IS NULL)::integer", partials.columns.parameters());
  }
};

}  // namespace

std::unique_ptr<Applier> make_rows_applier(Layout layout, WriterScope scope) {
  return std::make_unique<RowsApplier>(std::move(layout), scope);
}

}  // namespace penstock::sinks::pg::aggregate
