#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <string_view>

#include <arrow/array/array_binary.h>
#include <arrow/record_batch.h>

#include "base/batch.h"

namespace penstock::inline connector {

// Reads `_gs_op` as Turbo's sinks do: in either case, and anything unknown is an insert.
class OperationReader {
 public:
  explicit OperationReader(const arrow::RecordBatch& rows)
      : column_(std::dynamic_pointer_cast<arrow::StringArray>(
            rows.GetColumnByName(std::string(kOperationColumn)))) {}

  // 'i', 'u' or 'd'.
  char at(std::int64_t row) const {
    const std::string_view text = column_ && column_->IsValid(row) ? column_->GetView(row) : "";
    if (text == "d" || text == "D") return 'd';
    return text == "u" || text == "U" ? 'u' : 'i';
  }
  bool deletes(std::int64_t row) const { return at(row) == 'd'; }

 private:
  std::shared_ptr<arrow::StringArray> column_;
};

}  // namespace penstock::inline connector
