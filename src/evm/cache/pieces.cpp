#include "evm/cache/pieces.h"

#include <algorithm>

#include <arrow/buffer.h>
#include <arrow/io/memory.h>
#include <arrow/ipc/dictionary.h>
#include <arrow/ipc/reader.h>
#include <arrow/ipc/writer.h>
#include <arrow/record_batch.h>

#include "evm/cache/packing.h"

namespace penstock::evm {

void pack_piece(std::string& body, const Piece& piece) {
  pack_number(body, piece.last_block);
  pack_hex(body, piece.last_hash);
  pack_text(body, piece.content);
}

Result<std::vector<Piece>> unpack_pieces(std::string_view body) {
  std::vector<Piece> pieces;
  Unpacker in(body);
  while (in.has_more()) pieces.push_back({in.number(), in.hex(), in.text()});
  if (in.is_broken() || pieces.empty()) return damaged_entry();
  return pieces;
}

// The columns as one Arrow message; then each block with its hash and the indexes of its rows.
Result<> pack_rows(const BlockBatch& batch, std::string& out) {
  out.clear();
  if (!batch.rows) return {};
  auto options = arrow::ipc::IpcWriteOptions::Defaults();
  options.use_threads = false;
  const auto columns = TRY(arrow::ipc::SerializeRecordBatch(*batch.rows, options));
  pack_text(out, std::string_view(*columns));
  for (const ChainCursor& block : batch.blocks_with_rows) {
    const auto own = std::ranges::equal_range(batch.positions, block.block, {}, &Position::unit);
    pack_number(out, block.block);
    pack_hex(out, block.hash);
    pack_number(out, std::ssize(own));
    for (const Position& position : own) pack_number(out, position.index);
  }
  return {};
}

Result<BlockBatch> unpack_rows(std::string_view content,
                               const std::shared_ptr<arrow::Schema>& schema, BlockSpan blocks) {
  BlockBatch batch;
  if (content.empty()) return batch;
  Unpacker in(content);
  const std::string_view columns = in.text();
  std::int64_t skipped = 0;
  std::int64_t count = 0;
  while (in.has_more()) {
    ChainCursor block{.block = in.number(), .hash = in.hex()};
    for (std::int64_t left = in.number(); left > 0 && !in.is_broken(); --left, ++count) {
      const Position position{block.block, in.number()};
      if (block.block < blocks.first) ++skipped;
      if (blocks.holds(block.block)) batch.positions.push_back(position);
    }
    if (blocks.holds(block.block)) batch.blocks_with_rows.push_back(std::move(block));
  }
  if (in.is_broken()) return damaged_entry();
  if (batch.positions.empty()) return BlockBatch{};

  // The copy is aligned, and lives as long as the rows.
  const std::shared_ptr<arrow::Buffer> copy = TRY(arrow::AllocateBuffer(std::ssize(columns)));
  std::ranges::copy(columns, copy->mutable_data_as<char>());
  arrow::io::BufferReader stream(copy);
  const arrow::ipc::DictionaryMemo none;
  auto options = arrow::ipc::IpcReadOptions::Defaults();
  options.use_threads = false;
  const auto rows = TRY(arrow::ipc::ReadRecordBatch(schema, &none, options, &stream));
  if (rows->num_rows() != count) return damaged_entry();
  batch.rows = rows->Slice(skipped, std::ssize(batch.positions));
  return batch;
}

}  // namespace penstock::evm
