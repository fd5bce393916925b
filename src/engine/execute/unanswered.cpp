#include "engine/execute/unanswered.h"

#include <utility>

#include <arrow/array/util.h>

namespace penstock::engine {

Result<Batch> unanswered(const TransformNode& node, const sql::Inputs& inputs) {
  const auto input = inputs.find(node.inputs.front());
  if (input == inputs.end() || input->second.size() == 0) return Batch();
  Batch batch = input->second;
  arrow::ArrayVector columns;
  for (const auto& field : node.schema->fields()) {
    const auto sent = batch.rows->GetColumnByName(field->name());
    const bool is_kept = sent && sent->type()->Equals(field->type());
    columns.push_back(is_kept ? sent : TRY(arrow::MakeArrayOfNull(field->type(), batch.size())));
  }
  batch.rows = arrow::RecordBatch::Make(node.schema, batch.size(), std::move(columns));
  return batch;
}

}  // namespace penstock::engine
