#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <map>
#include <optional>
#include <set>
#include <span>
#include <string>
#include <vector>

#include "base/error.h"
#include "connector/message.h"
#include "sources/file/readers/file_reader.h"

namespace penstock::sources::file {

inline constexpr std::size_t kMaxPieces = 4'000'000;

// A place among all the rows of a source, which are numbered from 1 in the order they were found.
struct Mark {
  std::int64_t row = 0;
  std::uint64_t digest = 0;  // Of every row up to here, so a cursor proves what came before it.

  Mark then(std::uint64_t row_hash) const { return {row + 1, hash_of(row_hash, digest)}; }
  Mark then(std::span<const std::uint64_t> row_hashes) const;
  connector::Cursor cursor() const;

  bool operator==(const Mark&) const = default;
};

struct KnownFile {
  std::string name;
  std::string stamp;  // When it was last read to a clean end; otherwise empty.
  std::uint64_t first_row_hash = 0;
  bool is_present = true;
  std::uint64_t digest = 0;  // Of its own rows alone, to find a copy quickly. 0 if not known.
};

// What a file is a copy of. The rows that they share are numbered once, as the original's.
struct Copy {
  std::size_t original = 0;
  std::int64_t through = 0;  // The ledger's last row when it was found. A piece ends there.
};

// Rows of one file that are read as one chunk.
struct Piece {
  std::size_t file = 0;
  Place start;
  std::int64_t bytes = 0;
  Mark from;
  Mark to;

  std::int64_t rows() const { return to.row - from.row; }
  // Empty if the file no longer has those rows there.
  Result<std::optional<Chunk>> read(FileReader& reader) const;
};

// Which rows of which files the row numbers stand for.
struct Ledger {
  std::string columns;                 // As first inferred, encoded.
  std::vector<KnownFile> files;        // In the order in which they were found.
  std::map<std::size_t, Copy> copies;  // By file.
  std::vector<Piece> pieces;

  // What has changed since it was stored.
  std::set<std::size_t> unsaved_files;
  std::optional<std::size_t> first_unsaved_piece;

  Mark end() const { return pieces.empty() ? Mark() : pieces.back().to; }
  // The index of the piece with that row, or else their number.
  std::size_t find(std::int64_t row) const;
  // The first of its file and the copies that share it of which `is_here` holds.
  std::optional<std::size_t> find_holder(const Piece& piece,
                                         const std::function<bool(std::size_t)>& is_here) const;
  // Where to read the piece: its own file, or a copy if only that is present.
  const KnownFile& holder_of(const Piece& piece) const;
  KnownFile& edit(std::size_t file);
  // Returns its index.
  Result<std::size_t> add_copy(std::size_t original, std::string name);
  Result<> append(std::size_t file, const Chunk& chunk);
  // Forgets that piece and all later ones.
  void cut_at(std::size_t piece);
};

}  // namespace penstock::sources::file
