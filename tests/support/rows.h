#pragma once

#include <string>
#include <vector>

#include <arrow/builder.h>
#include <arrow/record_batch.h>

#include "base/batch.h"
#include "support/check.h"

namespace penstock::test {

struct KeyedRow {
  Position position;
  std::string id;
  std::string operation = "i";
};

inline std::shared_ptr<arrow::Schema> keyed_schema() {
  return arrow::schema({arrow::field("id", arrow::utf8()), arrow::field("unit", arrow::int64()),
                        arrow::field("_gs_op", arrow::utf8())});
}

inline Batch keyed_batch(const std::string& stream, const std::vector<KeyedRow>& rows) {
  Batch batch{stream};
  arrow::StringBuilder ids;
  arrow::Int64Builder units;
  arrow::StringBuilder operations;
  for (const KeyedRow& row : rows) {
    batch.positions.push_back(row.position);
    must(ids.Append(row.id));
    must(units.Append(row.position.unit));
    must(operations.Append(row.operation));
  }
  batch.rows = arrow::RecordBatch::Make(
      keyed_schema(), batch.size(),
      {must(ids.Finish()), must(units.Finish()), must(operations.Finish())});
  return batch;
}

inline std::string id_at(const Batch& batch, std::int64_t row) {
  return static_cast<const arrow::StringArray&>(*batch.rows->column(0)).GetString(row);
}

}  // namespace penstock::test
