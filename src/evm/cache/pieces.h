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

// Overwrites `out`.
Result<> pack_rows(const BlockBatch& batch, std::string& out);
// Only those of `blocks`, and without `through` and `headers`.
Result<BlockBatch> unpack_rows(std::string_view content,
                               const std::shared_ptr<arrow::Schema>& schema, BlockSpan blocks);

}  // namespace penstock::evm
