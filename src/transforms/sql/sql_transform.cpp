#include "transforms/sql/sql_transform.h"

#include <utility>

#include "connector/transform.h"
#include "sql/parse/canonical_text.h"
#include "transforms/row_mapping.h"

namespace penstock::transforms {
namespace {

class SqlTransform final : public connector::Transform {
 public:
  explicit SqlTransform(connector::SqlText text) : sql_(std::move(text)) {}

  std::vector<Located<std::string>> inputs() const override {
    auto tables = sql_.parsed.tables();
    for (auto& table : tables) table.span = sql_.text.locate(table.span);
    return tables;
  }

  std::string definition() const override { return sql::canonical_text(sql_.parsed); }

  std::optional<sql::TableInfo> bind(const connector::BindContext& context) override {
    Diagnostics in_sql;
    sql_.query = sql::bind_query(sql_.parsed, context.catalog, context.functions, in_sql,
                                 context.options, context.constants);
    sql_.text.relay(in_sql, context.diagnostics);
    if (!sql_.query) return std::nullopt;
    return sql::TableInfo{sql_.query->schema(), sql_.query->column_aliases()};
  }

  Result<Batch> run(const sql::Inputs& inputs, sql::EvalContext& context) const override {
    return sql_.query->run(inputs, context);
  }

  const connector::SqlText* sql() const override { return &sql_; }

 private:
  connector::SqlText sql_;
};

std::unique_ptr<connector::Transform> make_transform(const connector::NodeContext& node) {
  const config::Text* text = node.settings.text("sql");
  if (text == nullptr) return nullptr;
  Diagnostics in_sql;
  auto parsed = sql::parse_query(text->value, in_sql);
  text->relay(in_sql, node.diagnostics);
  if (!parsed) return nullptr;
  return std::make_unique<SqlTransform>(connector::SqlText{*text, *std::move(parsed)});
}

}  // namespace

connector::TransformType sql_transform() {
  using config::Kind;
  using config::Use;
  return {
      .name = "sql",
      .keys = {{"sql", Kind::kText, Use::kRequired, "a SELECT over sources and other transforms"},
               kPrimaryKeyKey,
               {"parallelism", Kind::kAny, Use::kStray,
                "`resource_size` sets the threads that run SQL"},
               {"from", Kind::kAny, Use::kStray, "the FROM clause of the SQL names the input"}},
      .make = make_transform};
}

}  // namespace penstock::transforms
