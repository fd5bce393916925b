#include <algorithm>
#include <utility>

#include <fmt/format.h>

#include "sinks/postgres/aggregate/appliers.h"
#include "sinks/postgres/rows/rejection.h"

namespace penstock::sinks::pg::aggregate {
namespace {

// With Keeps::kNothing, a group without partials has no totals either: its row in the aggregate
// table is then those of its final rows, and is copied before a later block is added to it.
class TotalsApplier final : public AggregateApplier {
 public:
  using AggregateApplier::AggregateApplier;

  Result<> apply(Connection& connection, Changes changes, WriterState& state, bool /*careful*/,
                 std::stop_token stop) override {
    TRY(check_are_inserts(changes));
    Partials partials = TRY(partials_by_block(layout().spec(), changes, state.floor));
    TRY(layout().check_groups(partials));
    std::vector<std::int64_t> are_final;
    are_final.reserve(partials.last_rows.size());
    for (const Change& last : partials.last_rows)
      are_final.push_back(last.position() <= state.floor.at(last.batch->stream).through ? 1 : 0);
    partials.columns.add("is_final", are_final);
    const bool has_recent = std::ranges::contains(are_final, 0);
    const bool is_all_final = !has_recent && !TRY(has_any_partial(connection, stop));

    const std::string with =
        fmt::format("WITH given AS ({})",
                    layout().select(partials, "route, source, unit, unit_index, is_final"));
    const auto& parameters = partials.columns.parameters();
    const auto run = [&](const std::string& rest) {
      return connection.execute(with + rest, parameters, stop);
    };
    if (has_recent && !keeps_totals()) {
      for (const std::string& pattern : partials.null_patterns) TRY(run(copy_totals(pattern)));
    }
    if (has_recent) TRY(run(record()));
    if (!is_all_final && std::ranges::contains(are_final, 1))
      TRY(run(settle("given WHERE is_final = 1", "true")));

    if (!keeps_totals()) {
      for (const std::string& pattern : partials.null_patterns)
        TRY(run(add_to_table(pattern, is_all_final)));
      return {};
    }
    const std::string totals =
        is_all_final ? fmt::format("totals AS ({} RETURNING t.*)",
                                   layout().merge_into_totals(layout().values(), folded("given")))
                     : recount("given", "true");
    return layout().publish(connection, with + ", " + totals, parameters, stop);
  }

  Result<std::vector<Change>> revise(Connection& /*connection*/,
                                     const connector::Revision& /*revision*/,
                                     WriterState& /*state*/, std::stop_token /*stop*/) override {
    return reject("a new key changes or takes away a row that has been counted",
                  "filter so that a new key only adds rows");
  }

  Result<> undo(Connection& connection, std::string_view stream, Position surviving,
                std::stop_token stop) const override {
    TRY(layout().begin(connection, stop));
    const std::string orphaned = scope().after(stream, surviving);
    const std::string survives = fmt::format("NOT ({})", orphaned);
    const std::string orphans = fmt::format("{} WHERE {}", partials(), orphaned);
    TRY(layout().publish(connection, "WITH " + recount(orphans, survives), {}, stop));
    TRY(connection.execute(
        fmt::format("WITH gone AS (DELETE FROM {} RETURNING *), judged AS (SELECT *, {} AS is_kept "
                    "FROM (SELECT DISTINCT {} FROM gone) AS g) {}",
                    orphans, keeps_totals_of("g", survives), keys(), drop_totals()),
        {}, stop));
    return {};
  }

  Result<> prune(Connection& connection, const connector::Checkpoint& floor,
                 std::stop_token stop) const override {
    TRY(layout().begin(connection, stop));
    if (floor.empty()) return {};
    const std::string final = scope().through(floor);
    TRY(connection.execute(
        fmt::format("WITH settled AS (DELETE FROM {} WHERE {} RETURNING *){}", partials(), final,
                    settle("settled", fmt::format("NOT ({})", final))),
        {}, stop));
    return {};
  }

 private:
  bool keeps_totals() const { return layout().spec().keeps == Keeps::kTotals; }
  std::string partials() const { return layout().partials().quoted(); }
  std::string totals() const { return layout().totals().quoted(); }
  std::string keys() const { return Layout::list(layout().keys()); }
  std::string values() const { return Layout::list(layout().values()); }

  Result<bool> has_any_partial(Connection& connection, std::stop_token stop) const {
    const std::string any =
        fmt::format("SELECT FROM {} WHERE {} LIMIT 1", partials(), scope().all());
    return TRY(connection.execute(any, {}, stop)).size() > 0;
  }

  // In what follows, `remains` is a condition on the stored partials.
  std::string keeps_totals_of(std::string_view group, std::string_view remains) const {
    if (keeps_totals()) return "true";
    return fmt::format("(SELECT 1 FROM {} AS p WHERE {} AND {} LIMIT 1) IS NOT NULL", partials(),
                       layout().same_group("p", group), remains);
  }

  std::string folded(std::string_view from) const {
    return fmt::format("(SELECT {0}, {1} FROM {2} GROUP BY {0}) AS g", keys(), layout().folds(),
                       from);
  }

  std::string copy_totals(std::string_view null_pattern) const {
    const auto shown = layout().shown();
    return fmt::format(
        " INSERT INTO {0} ({1}, v0, {2}) SELECT g.*, 1, {3} "
        "FROM (SELECT DISTINCT {1} FROM given WHERE is_final = 0) AS g, "
        "LATERAL (SELECT * FROM {4} AS stored WHERE {5} OFFSET 0) AS stored WHERE NOT {6}",
        totals(), keys(), Layout::list(shown), Layout::list(shown, "stored.{stored}"),
        layout().table().name.quoted(), layout().is_stored_group("g", null_pattern),
        keeps_totals_of("g", "true"));
  }

  std::string record() const {
    return fmt::format(
        " INSERT INTO {0} (sink_id, route, source, unit, unit_index, {1}, {2}) "
        "SELECT {3}, route, source, unit, unit_index, {1}, {2} FROM given WHERE is_final = 0",
        partials(), keys(), values(), scope().sink_id);
  }

  // Continues a WITH: merges final partials into the totals that are kept, and drops the others.
  std::string settle(std::string_view from, std::string_view remains) const {
    return fmt::format(", judged AS (SELECT *, {} AS is_kept FROM {}), dropped AS ({}) {}",
                       keeps_totals_of("g", remains), folded(from), drop_totals(),
                       layout().merge_into_totals(layout().values(), "judged WHERE is_kept"));
  }

  std::string drop_totals() const {
    return fmt::format(
        "DELETE FROM {0} WHERE ctid = ANY (ARRAY(SELECT (SELECT t.ctid FROM {0} AS t "
        "WHERE {1}) FROM judged WHERE NOT is_kept))",
        totals(), layout().same_group("t", "judged"));
  }

  // Defines `totals`, for the groups of `from`.
  std::string recount(std::string_view from, std::string_view remains) const {
    return fmt::format(
        "totals AS (SELECT * FROM (SELECT DISTINCT {0} FROM {1}) AS g, LATERAL (SELECT {2} FROM ("
        "SELECT {3} FROM {4} AS p WHERE {6} UNION ALL "
        "SELECT {3} FROM {5} AS p WHERE {6} AND {7}) AS parts) AS total)",
        keys(), from, layout().folds(), values(), totals(), partials(),
        layout().same_group("p", "g"), remains);
  }

  // ON CONFLICT would hold the addend itself to the table's constraints, such as a balance >= 0.
  std::string add_to_table(std::string_view null_pattern, bool is_all_final) const {
    const Spec& spec = layout().spec();
    const bool are_distinct = is_all_final && !spec.merges_groups &&
                              std::ranges::all_of(spec.measures, &Output::keeps_order);
    const auto shown = layout().shown();
    const auto assignment = [](const Layout::Field& field) {
      return fmt::format("{} = {}", field.stored,
                         Layout::merged(field, "stored." + field.stored, "g." + field.name));
    };
    return fmt::format(
        " MERGE INTO {} AS stored USING (SELECT * FROM {} WHERE concat({}) = '{}') AS g ON {} "
        "WHEN MATCHED THEN UPDATE SET {} WHEN NOT MATCHED THEN INSERT ({}, {}) VALUES ({}, {})",
        layout().table().name.quoted(), are_distinct ? "given" : folded("given"),
        Layout::list(layout().keys(), "{0} IS NULL"), null_pattern,
        layout().is_stored_group("g", null_pattern), each(shown, assignment),
        Layout::list(layout().keys(), "{stored}"), Layout::list(shown, "{stored}"),
        Layout::list(layout().keys(), "g.{0}"), Layout::list(shown, "g.{0}"));
  }
};

}  // namespace

std::unique_ptr<Applier> make_totals_applier(Layout layout, WriterScope scope) {
  return std::make_unique<TotalsApplier>(std::move(layout), scope);
}

}  // namespace penstock::sinks::pg::aggregate
