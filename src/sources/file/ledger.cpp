#include "sources/file/ledger.h"

#include <algorithm>

#include <fmt/format.h>

namespace penstock::sources::file {

Mark Mark::then(std::span<const std::uint64_t> row_hashes) const {
  Mark mark = *this;
  for (const std::uint64_t hash : row_hashes) mark = mark.then(hash);
  return mark;
}

engine::Cursor Mark::cursor() const {
  // Each row gets a cursor, and a string of this length needs no allocation.
  constexpr std::size_t kAnchorDigits = 15;
  engine::Cursor cursor{Position::end_of(row), Position::end_of(row)};
  if (row == 0) return cursor;
  cursor.anchor.resize(kAnchorDigits);
  for (std::uint64_t rest = digest; char& digit : cursor.anchor) {
    digit = "0123456789abcdef"[rest & 15U];
    rest >>= 4U;
  }
  return cursor;
}

Result<std::optional<Chunk>> Piece::read(FileReader& reader) const {
  TRY(reader.seek(start));
  Chunk chunk = TRY(reader.next(rows(), OpenLine::kTake));
  if (from.then(chunk.hashes) != to) return std::nullopt;
  return chunk;
}

std::size_t Ledger::find(std::int64_t row) const {
  const auto last_row = [](const Piece& piece) { return piece.to.row; };
  return std::ranges::lower_bound(pieces, row, {}, last_row) - pieces.begin();
}

KnownFile& Ledger::edit(std::size_t file) {
  unsaved_files.insert(file);
  return files[file];
}

Result<> Ledger::append(std::size_t file, const Chunk& chunk) {
  const bool extends_last = !pieces.empty() && pieces.back().file == file &&
                            pieces.back().rows() + chunk.size() <= kChunkRows &&
                            pieces.back().bytes + std::ssize(chunk.text) <= kChunkBytes;
  if (!extends_last) {
    if (pieces.size() == kMaxPieces) {
      return fail(fmt::format("the source has read its limit of {} runs of rows", kMaxPieces),
                  "move away the files that have been read, and give the source a new name");
    }
    pieces.push_back({.file = file, .start = chunk.start, .from = end(), .to = end()});
  }
  pieces.back().bytes += std::ssize(chunk.text);
  pieces.back().to = pieces.back().to.then(chunk.hashes);
  if (!first_unsaved_piece) first_unsaved_piece = pieces.size() - 1;
  return {};
}

void Ledger::cut_at(std::size_t piece) {
  for (const Piece& each : std::span(pieces).subspan(piece)) edit(each.file).stamp.clear();
  pieces.resize(piece);
  files.resize(pieces.empty() ? 0 : std::ranges::max(pieces, {}, &Piece::file).file + 1);
  unsaved_files.erase(unsaved_files.lower_bound(files.size()), unsaved_files.end());
  first_unsaved_piece = std::min(piece, first_unsaved_piece.value_or(piece));
}

}  // namespace penstock::sources::file
