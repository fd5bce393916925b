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
namespace {

constexpr std::size_t kUsualLogBytes = 200;

std::unexpected<Error> damaged_entry() { return fail("an entry of the chain cache is damaged"); }

}  // namespace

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

// A log begins with twice the number of its topics, plus one if its block's fields follow.
std::string pack_logs(std::span<const EventLog> logs) {
  std::string out;
  out.reserve(logs.size() * kUsualLogBytes);
  const EventLog* before = nullptr;
  for (const EventLog& log : logs) {
    const bool has_block = before == nullptr || before->block_number != log.block_number ||
                           before->block_timestamp != log.block_timestamp;
    pack_number(out, static_cast<std::int64_t>(2 * log.topic_count) + (has_block ? 1 : 0));
    if (has_block) {
      pack_number(out, log.block_number);
      pack_number(out, log.block_timestamp);
      pack_hex(out, log.block_hash);
    }
    pack_number(out, log.log_index);
    pack_number(out, log.transaction_index);
    pack_hex(out, log.transaction_hash);
    pack_hex(out, log.address);
    pack_hex(out, log.data);
    for (std::size_t i = 0; i < log.topic_count; ++i) pack_hex(out, log.topics[i]);
    before = &log;
  }
  return out;
}

Result<std::vector<EventLog>> unpack_logs(std::string_view content, std::string& store) {
  store.clear();
  store.reserve(2 * content.size());  // So it never moves.
  std::vector<EventLog> logs;
  logs.reserve(content.size() / kUsualLogBytes);
  Unpacker in(content);
  for (EventLog log; in.has_more(); logs.push_back(log)) {
    const auto start = static_cast<std::size_t>(in.number());
    log.topic_count = start / 2;
    if (log.topic_count > kMaxTopics) return damaged_entry();
    if (start % 2 == 1) {
      log.block_number = in.number();
      log.block_timestamp = in.number();
      log.block_hash = in.hex(store);
    }
    log.log_index = in.number();
    log.transaction_index = in.number();
    log.transaction_hash = in.hex(store);
    log.address = in.hex(store);
    log.data = in.hex(store);
    log.topics = {};
    for (std::size_t i = 0; i < log.topic_count; ++i) log.topics[i] = in.hex(store);
  }
  if (in.is_broken()) return damaged_entry();
  return logs;
}

// The columns as one Arrow message; then each block with its hash and the indexes of its rows.
Result<std::string> pack_rows(const BlockBatch& batch) {
  std::string out;
  if (!batch.rows) return out;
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
  return out;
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
