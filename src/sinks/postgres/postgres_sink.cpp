#include "sinks/postgres/postgres_sink.h"

#include <algorithm>
#include <utility>

#include <fmt/format.h>

#include "config/secrets.h"
#include "sinks/postgres/writer.h"

namespace penstock::sinks {
namespace {

class PostgresSink final : public engine::Sink {
 public:
  PostgresSink(const engine::NodeContext& node, postgres::Target target, pg::Table table,
               std::vector<std::string> upstream_key)
      : target_(std::move(target)),
        wanted_(std::move(table)),
        upstream_key_(std::move(upstream_key)),
        positions_(node.pipeline, node.name, wanted_.name),
        log_(node.log) {}

  Result<> check(std::stop_token stop) override {
    postgres::Connection connection(target_);
    if (const auto table = TRY(existing_table(connection, stop))) {
      TRY(check_writable(connection, *table, stop));
    } else {
      TRY(postgres::check_can_create(connection, wanted_.name, stop));
    }
    return positions_.check(connection, stop);
  }

  Result<std::optional<engine::SinkState>> open(bool clear_state, std::stop_token stop) override {
    postgres::Connection connection(target_, log_);
    Opening found{.clear_state = clear_state};
    auto state = TRY(connection.transaction(stop, [&]() -> Result<engine::SinkState> {
      found.created =
          TRY(postgres::ensure_table(connection, wanted_.name, wanted_.definition(), "sink", stop));
      table_ = TRY(existing_table(connection, stop)).value_or(wanted_);
      found.empty = found.created || TRY(is_known_empty(connection, stop));
      TRY(positions_.prepare(connection, stop));
      found.written = TRY(positions_.written(connection, stop));
      return positions_.take_over(connection, clear_state, found.empty, stop);
    }));
    report(found, /*starts_afresh=*/state.writers.front().empty());
    return state;
  }

  Result<> store(const engine::SinkState& state, std::stop_token stop) override {
    postgres::Connection connection(target_);
    return connection.transaction(stop, [&] { return positions_.store(connection, state, stop); });
  }

  std::vector<std::string> key() const override { return table_.key; }

  std::unique_ptr<engine::SinkWriter> writer(std::size_t index) override {
    return std::make_unique<pg::Writer>(target_, table_, positions_, index, log_);
  }

 private:
  struct Opening {
    bool clear_state = false;
    bool created = false;
    bool empty = false;
    pg::Positions::Written written;
  };

  void report(const Opening& found, bool starts_afresh) const {
    const std::string name = table_.name.quoted();
    if (found.created) log_.info("created the table {}", name);
    if (starts_afresh && !found.empty && table_.key.empty()) {
      log_.warn(
          "{} has no key, and this sink starts from the beginning: any of its rows that are "
          "already there will be written again",
          name);
    }
    if (found.clear_state && !found.empty && found.written.unfinalised) {
      log_.warn("{} has rows of blocks that were not final; any that were orphaned will stay",
                name);
    }
    if (!starts_afresh && found.empty && found.written.any) {
      log_.warn(
          "{} was emptied, and this sink keeps its position; drop the table to have it "
          "filled again",
          name);
    }
    for (const auto& column : table_.rounded) {
      log_.warn(
          "the column '{}' of {} is floating point, so long numbers are rounded; NUMERIC "
          "keeps them exact",
          column, name);
    }
  }

  Result<std::optional<pg::Table>> existing_table(postgres::Connection& connection,
                                                  std::stop_token stop) const {
    const auto existing = TRY(postgres::describe(connection, wanted_.name, stop));
    if (!existing) return std::nullopt;
    return pg::fit_to_existing(wanted_, upstream_key_, *existing);
  }

  static Result<> check_writable(postgres::Connection& connection, const pg::Table& table,
                                 std::stop_token stop) {
    std::vector<std::string> privileges{"INSERT"};
    if (!table.key.empty()) privileges.emplace_back("SELECT");
    if (!table.key.empty() && table.on_conflict == pg::OnConflict::kUpdate) {
      privileges.emplace_back("UPDATE");
    }
    TRY(postgres::check_privileges(connection, table.name, privileges, stop));
    // Planning the statement shows whether Postgres can convert each column.
    std::vector<postgres::Parameter> no_rows;
    no_rows.reserve(table.columns.size());
    for (const auto& column : table.columns) {
      no_rows.push_back(postgres::ArrayParameter(column.type).finish());
    }
    TRY(during(connection.execute("EXPLAIN " + table.insert_statement(), no_rows, stop),
               [&] { return fmt::format("the table {}", table.name.quoted()); }));
    return {};
  }

  // A role that may only insert cannot tell, and row-level security may hide rows.
  Result<bool> is_known_empty(postgres::Connection& connection, std::stop_token stop) const {
    const std::string name = table_.name.quoted();
    const postgres::Reply sees_all = TRY(connection.execute(
        "SELECT has_any_column_privilege($1::text, 'SELECT') AND NOT row_security_active($1::text)",
        {name}, stop));
    return sees_all.boolean(0, 0) &&
           TRY(connection.execute(fmt::format("SELECT FROM {} LIMIT 1", name), {}, stop)).size() ==
               0;
  }

  postgres::Target target_;
  pg::Table wanted_;
  pg::Table table_;  // As `open` found it.
  std::vector<std::string> upstream_key_;
  pg::Positions positions_;
  Log log_;
};

std::unique_ptr<engine::Sink> make_sink(const engine::NodeContext& node,
                                        const engine::SinkInput& input) {
  const config::Settings& settings = node.settings;
  pg::Table table{.name = {settings.text_or("schema", ""), settings.text_or("table", "")},
                  .key = input.primary_key};
  postgres::check_name(table.name.schema, settings.span("schema"), node.diagnostics);
  postgres::check_name(table.name.table, settings.span("table"), node.diagnostics);
  if (settings.text_or("on_conflict", "") == "nothing")
    table.on_conflict = pg::OnConflict::kNothing;

  if (settings.text("on_conflict") != nullptr && settings.text("primary_key") == nullptr) {
    node.diagnostics.warning(settings.span("on_conflict"), "'on_conflict' needs a key",
                             "add 'primary_key', unless the table exists and has one");
  }

  if (input.schema) {
    table.columns = pg::Table::columns_of(*input.schema);
    if (table.columns.empty()) {
      node.diagnostics.error(settings.span("from"), "these rows have no column to store",
                             "select at least one besides _gs_op");
    }
  }
  for (const auto& column : table.columns) {
    postgres::check_name(column.name, settings.span("from"), node.diagnostics);
  }
  if (std::ranges::contains(table.key, kOperationColumn)) {
    node.diagnostics.error(settings.span("primary_key"), "_gs_op cannot be in the primary key",
                           "it is not stored; select it under another name to keep it");
  }
  return std::make_unique<PostgresSink>(
      node, config::read_secret<postgres::Target>(node).value_or(postgres::Target{}),
      std::move(table), input.upstream_key);
}

}  // namespace

engine::SinkType postgres_sink() {
  using config::Kind;
  using config::Use;
  return {
      .name = "postgres",
      .keys = {{"schema", Kind::kText, Use::kRequired, "the table's schema, such as public"},
               {"table", Kind::kText, Use::kRequired, "the table, which is created if missing"},
               {"secret_name", Kind::kText, Use::kRequired, "the secret that names the database"},
               {"on_conflict", Kind::kChoice, Use::kOptional,
                "what happens to a stored row with the same key", "update nothing"},
               {"update_where", Kind::kMap, Use::kUnsupported,
                "remove it; 'on_conflict' keeps either the last row of a key or the first"},
               {"deduplicate", Kind::kBoolean, Use::kUnsupported,
                "remove it; a batch always has the effect of writing its rows one by one"}},
      .make = make_sink};
}

}  // namespace penstock::sinks
