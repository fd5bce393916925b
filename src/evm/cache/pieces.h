#pragma once

#include <cstdint>
#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include <arrow/type_fwd.h>

#include "base/error.h"
#include "evm/chain/fetcher.h"

// The body of a table's entry is a row of pieces, one for each batch that was read.
namespace penstock::evm {

struct Piece {
  std::int64_t last_block = 0;  // It begins after the piece before it.
  std::string last_hash;
  std::string_view content;  // Empty if the blocks have no rows.
};

void pack_piece(std::string& body, const Piece& piece);
Result<std::vector<Piece>> unpack_pieces(std::string_view body);

// Tables of logs keep the logs. They are smaller than rows, and serve other filters and tables too.
std::string pack_logs(std::span<const EventLog> logs);
// The logs point into `store`, which is overwritten.
Result<std::vector<EventLog>> unpack_logs(std::string_view content, std::string& store);

Result<std::string> pack_rows(const BlockBatch& batch);
// Only those of `blocks`, and without `through` and `headers`.
Result<BlockBatch> unpack_rows(std::string_view content,
                               const std::shared_ptr<arrow::Schema>& schema, BlockSpan blocks);

}  // namespace penstock::evm
