#include "transforms/throttle/throttle_transform.h"

#include <utility>

#include <fmt/format.h>

#include "transforms/row_mapping.h"

namespace penstock::transforms {
namespace {

constexpr std::int64_t kUsualRows = 1000;
constexpr std::chrono::seconds kUsualInterval{1};

std::string select_all_from(std::string_view node) {
  std::string query = "SELECT * FROM \"";
  for (const char c : node) query.append(c == '"' ? 2 : 1, c);
  return query + '"';
}

// As `SELECT *`, the engine knows as much of its rows as of its input's.
class Throttle final : public connector::Transform {
 public:
  Throttle(Located<std::string> from, connector::SqlText text, connector::Pace pace)
      : from_(std::move(from)), sql_(std::move(text)), pace_(pace) {}

  std::vector<Located<std::string>> inputs() const override { return {from_}; }
  std::string definition() const override { return "throttle " + from_.value; }

  std::optional<sql::TableInfo> bind(const connector::BindContext& context) override {
    Diagnostics in_sql;
    sql_.query = sql::bind_query(sql_.parsed, context.catalog, context.functions, in_sql,
                                 context.options, context.constants);
    if (sql_.query) return sql::TableInfo{sql_.query->schema(), sql_.query->column_aliases()};
    for (const Diagnostic& each : in_sql.all())
      context.diagnostics.error(from_.span, each.message, each.hint);
    return std::nullopt;
  }

  Result<Batch> run(const sql::Inputs& inputs, sql::EvalContext& context) const override {
    return sql_.query->run(inputs, context);
  }

  connector::TransformTraits traits() const override { return {.threads = 1, .pace = pace_}; }
  const connector::SqlText* sql() const override { return &sql_; }

 private:
  Located<std::string> from_;
  connector::SqlText sql_;
  connector::Pace pace_;
};

std::unique_ptr<connector::Transform> make_throttle(const connector::NodeContext& node) {
  const config::Settings& settings = node.settings;
  const config::Text* from = settings.text("from");
  if (from == nullptr) return nullptr;
  Diagnostics in_sql;
  auto parsed = sql::parse_query(select_all_from(from->value), in_sql);
  if (!parsed) {
    node.diagnostics.error(from->span, "this cannot be the name of a node");
    return nullptr;
  }
  return std::make_unique<Throttle>(
      Located<std::string>{from->value, from->span}, connector::SqlText{*from, *std::move(parsed)},
      connector::Pace{settings.integer("max_batch_size").value_or(kUsualRows),
                      settings.duration("min_batch_interval").value_or(kUsualInterval)});
}

}  // namespace

connector::TransformType throttle_transform() {
  using config::Kind;
  using config::Use;
  return {.name = "throttle",
          .keys = {kFromKey,
                   {"max_batch_size", Kind::kInteger, Use::kOptional,
                    "the most rows in one batch; 1000 by default", "", 1, 1'000'000'000},
                   {"min_batch_interval", Kind::kDuration, Use::kOptional,
                    "the least time between two batches; 1s by default"},
                   {"primary_key", Kind::kText, Use::kOptional,
                    "the columns that identify a row; its input's by default"}},
          .make = make_throttle};
}

}  // namespace penstock::transforms
