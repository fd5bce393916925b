#pragma once

// What transforms share whose rows are made by the user's own code, one input row at a time.

#include <cstdint>
#include <memory>
#include <mutex>
#include <optional>
#include <set>
#include <span>
#include <string>
#include <string_view>

#include "config/node_context.h"
#include "connector/transform.h"
#include "formats/cells.h"

namespace penstock::transforms {

inline constexpr config::Key kFromKey{"from", config::Kind::kText, config::Use::kRequired,
                                      "the source or transform whose rows it takes"};
inline constexpr config::Key kPrimaryKeyKey{"primary_key", config::Kind::kText,
                                            config::Use::kRequired,
                                            "the columns that identify a row, such as id"};

Error rounded(std::string_view column, std::string_view value);
// Adds the row's place and its start to a failure.
std::unexpected<Error> fail_at(const Batch& input, std::int64_t row, Error error);

class RowMapping : public connector::Transform {
 public:
  std::vector<Located<std::string>> inputs() const final { return {from_}; }
  std::optional<sql::TableInfo> bind(const connector::BindContext& context) final;
  Result<Batch> run(const sql::Inputs& inputs, sql::EvalContext& context) const final;

 protected:
  // `columns_key` is the key that declares its columns.
  RowMapping(const config::NodeContext& node, std::string_view columns_key);

  // From the input's. Neither has `_gs_op`, which each row takes from its origin.
  virtual arrow::FieldVector columns_from(arrow::FieldVector given) = 0;
  // The input has rows.
  virtual Result<Batch> map(const Batch& input, std::stop_token stop) const = 0;

  const std::shared_ptr<arrow::Schema>& given() const { return given_; }
  // Those of `columns_from`.
  const std::shared_ptr<arrow::Schema>& columns() const { return columns_; }
  const std::vector<std::string>& key() const { return key_; }
  // Each object was made from the row of the input that `origins` gives.
  Result<Batch> rows_of(Cells objects, const Batch& input,
                        std::span<const std::int32_t> origins) const;
  // Warns once of a member that is no column, unless it only repeats one of the input's.
  void note_member(std::string_view name) const;

 private:
  Located<std::string> from_;
  std::string owner_;
  std::string_view columns_key_;
  std::vector<std::string> key_;
  Log log_;
  std::shared_ptr<arrow::Schema> given_;
  std::shared_ptr<arrow::Schema> columns_;
  std::shared_ptr<arrow::Schema> schema_;  // With `_gs_op`.
  mutable std::mutex mutex_;
  mutable std::set<std::string, std::less<>> strays_;
};

}  // namespace penstock::transforms
