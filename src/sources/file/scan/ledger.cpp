#include "sources/file/scan/ledger.h"

#include <algorithm>

#include <fmt/format.h>

namespace penstock::sources::file {
namespace {

std::unexpected<Error> full(std::string_view things) {
  return fail(fmt::format("the source has read its limit of {} {}", kMaxPieces, things),
              "move away the files that have been read, and give the source a new name");
}

}  // namespace

Mark Mark::then(std::span<const std::uint64_t> row_hashes) const {
  Mark mark = *this;
  for (const std::uint64_t hash : row_hashes) mark = mark.then(hash);
  return mark;
}

connector::Cursor Mark::cursor() const {
  // Each row gets a cursor, and a string of this length needs no allocation.
  constexpr std::size_t kAnchorDigits = 15;
  connector::Cursor cursor{Position::end_of(row), Position::end_of(row)};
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

std::optional<std::size_t> Ledger::find_holder(
    const Piece& piece, const std::function<bool(std::size_t)>& is_here) const {
  if (is_here(piece.file)) return piece.file;
  std::set<std::size_t> absent{piece.file};
  for (const auto& [file, copy] : copies) {
    if (!absent.contains(copy.original) || copy.through < piece.to.row) continue;
    if (is_here(file)) return file;
    absent.insert(file);
  }
  return std::nullopt;
}

const KnownFile& Ledger::holder_of(const Piece& piece) const {
  const auto is_present = [this](std::size_t file) { return files[file].is_present; };
  return files[find_holder(piece, is_present).value_or(piece.file)];
}

Result<std::size_t> Ledger::add_copy(std::size_t original, std::string name) {
  if (copies.size() == kMaxPieces) return full("copies");
  const std::size_t id = files.size();
  files.push_back({.name = std::move(name),
                   .first_row_hash = files[original].first_row_hash,
                   .digest = files[original].digest});
  copies[id] = {original, end().row};
  unsaved_files.insert(id);
  return id;
}

KnownFile& Ledger::edit(std::size_t file) {
  unsaved_files.insert(file);
  return files[file];
}

Result<> Ledger::append(std::size_t file, const Chunk& chunk) {
  const bool ends_a_copy = !copies.empty() && copies.rbegin()->second.through == end().row;
  const bool extends_last = !pieces.empty() && pieces.back().file == file && !ends_a_copy &&
                            pieces.back().rows() + chunk.size() <= kChunkRows &&
                            pieces.back().bytes + std::ssize(chunk.text) <= kChunkBytes;
  if (!extends_last) {
    if (pieces.size() == kMaxPieces) return full("runs of rows");
    pieces.push_back({.file = file, .start = chunk.start, .from = end(), .to = end()});
  }
  pieces.back().bytes += std::ssize(chunk.text);
  pieces.back().to = pieces.back().to.then(chunk.hashes);
  if (!first_unsaved_piece) first_unsaved_piece = pieces.size() - 1;
  return {};
}

void Ledger::cut_at(std::size_t piece) {
  for (const Piece& each : std::span(pieces).subspan(piece)) {
    KnownFile& file = edit(each.file);
    file.stamp.clear();
    file.digest = 0;
  }
  pieces.resize(piece);
  std::size_t kept = pieces.empty() ? 0 : std::ranges::max(pieces, {}, &Piece::file).file + 1;
  while (copies.contains(kept) && copies.at(kept).through <= end().row) ++kept;
  files.resize(kept);
  copies.erase(copies.lower_bound(kept), copies.end());
  unsaved_files.erase(unsaved_files.lower_bound(files.size()), unsaved_files.end());
  first_unsaved_piece = std::min(piece, first_unsaved_piece.value_or(piece));
}

}  // namespace penstock::sources::file
