#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <string_view>

#include <arrow/io/type_fwd.h>

#include "base/error.h"
#include "base/text/decoder.h"

namespace penstock::sources::file {

inline constexpr std::size_t kMaxRowBytes = std::size_t{64} << 20U;

// Where a row starts. In text, the offset counts bytes once decompressed and turned into UTF-8; in
// Parquet, it counts rows.
struct Place {
  std::int64_t offset = 0;
  std::int64_t line = 1;
};

// The lines of a file, however it is compressed, encoded and ends its lines.
class TextLines {
 public:
  struct Line {
    std::string_view text;  // Valid until the next call.
    bool is_ended = true;
  };

  static Result<TextLines> open(std::string path);
  // The text must outlive it.
  static Result<TextLines> of(std::string_view utf8);

  // Bad bytes fail only the line that has them.
  Result<std::optional<Line>> next();
  Place place() const { return {buffer_offset_ + static_cast<std::int64_t>(at_), line_}; }
  // Reads its way there, unless the file is plain UTF-8.
  Result<> seek(Place place);
  // The file stops in the middle of a compressed stream or a character.
  bool is_cut_short() const { return is_truncated_ || (decoder_ && decoder_->is_mid_character()); }
  // Says which.
  std::string lack() const;

 private:
  Result<> choose_input();
  // Drops what has been read and adds more. False at the end.
  Result<bool> refill();

  std::string path_;
  std::shared_ptr<arrow::io::RandomAccessFile> file_;
  std::shared_ptr<arrow::util::Codec> codec_;
  std::shared_ptr<arrow::io::InputStream> input_;
  std::optional<TextDecoder> decoder_;
  std::string buffer_;
  std::int64_t buffer_offset_ = 0;
  std::size_t at_ = 0;
  std::size_t no_feed_before_ = 0;  // Spares a file with only "\r" a long search for each line.
  std::int64_t line_ = 1;
  bool is_truncated_ = false;
  bool ends_at_bad_bytes_ = false;  // Of the buffer.
};

}  // namespace penstock::sources::file
