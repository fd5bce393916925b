#include "sources/file/readers/text_lines.h"

#include <algorithm>
#include <utility>

#include <arrow/buffer.h>
#include <arrow/io/compressed.h>
#include <arrow/io/file.h>
#include <arrow/io/memory.h>
#include <arrow/util/compression.h>
#include <fmt/format.h>

namespace penstock::sources::file {
namespace {

constexpr std::int64_t kReadBytes = std::int64_t{256} << 10U;

}  // namespace

Result<TextLines> TextLines::open(std::string path) {
  TextLines lines;
  lines.path_ = std::move(path);
  TRY(lines.choose_input());
  TRY(lines.refill());
  return lines;
}

Result<TextLines> TextLines::of(std::string_view utf8) {
  TextLines lines;
  lines.input_ = lines.file_ =
      std::make_shared<arrow::io::BufferReader>(std::make_shared<arrow::Buffer>(utf8));
  lines.decoder_ = TRY(TextDecoder::for_file(""));
  return lines;
}

Result<> TextLines::choose_input() {
  auto opened = arrow::io::ReadableFile::Open(path_);
  if (!opened.ok()) {
    return fail(opened.status().message(), "check that it is a file that you may read");
  }
  input_ = file_ = *std::move(opened);
  const std::string magic = TRY(file_->Read(4))->ToString();
  TRY(file_->Seek(0));
  if (magic == "PK\x03\x04" || magic == "\xd0\xcf\x11\xe0") {
    return fail("it is a workbook or a zip archive, not text", "unpack it, or save it as CSV");
  }
  if (magic == "PAR1") return fail("it is Parquet, not text", "read it as parquet");
  if (magic == "Obj\x01") return fail("it is Avro, not text", "read it as avro");
  const bool is_gzip = magic.starts_with("\x1f\x8b");
  if (is_gzip || magic == "\x28\xb5\x2f\xfd") {
    codec_ = TRY(
        arrow::util::Codec::Create(is_gzip ? arrow::Compression::GZIP : arrow::Compression::ZSTD));
    input_ = TRY(arrow::io::CompressedInputStream::Make(codec_.get(), file_));
  }
  return {};
}

Result<bool> TextLines::refill() {
  buffer_.erase(0, at_);
  buffer_offset_ += static_cast<std::int64_t>(at_);
  no_feed_before_ -= std::min(no_feed_before_, std::exchange(at_, 0));
  if (is_truncated_ || ends_at_bad_bytes_) return false;
  const auto read = input_->Read(kReadBytes);
  if (!read.ok() && !(codec_ && read.status().message().starts_with("Truncated"))) {
    return fail(read.status().message());
  }
  is_truncated_ = !read.ok();
  if (is_truncated_ || (*read)->size() == 0) return false;
  const std::string_view bytes(**read);
  if (!decoder_) decoder_ = TRY(TextDecoder::for_file(bytes));
  ends_at_bad_bytes_ = !decoder_->append(bytes, buffer_);
  return true;
}

Result<std::optional<TextLines::Line>> TextLines::next() {
  for (bool may_have_more = true;; may_have_more = TRY(refill())) {
    const std::string_view all = buffer_;
    no_feed_before_ = std::min(all.find('\n', std::max(at_, no_feed_before_)), all.size());
    const std::size_t end =
        std::min(all.substr(0, no_feed_before_).find('\r', at_), no_feed_before_);
    if (end - at_ > kMaxRowBytes) {
      return fail(fmt::format("line {} is over the limit of {} MiB", line_, kMaxRowBytes >> 20U),
                  "put each row on a line of its own");
    }
    const bool is_ended = end < all.size();
    if (may_have_more && (!is_ended || all.substr(end) == "\r")) continue;
    if (!is_ended && ends_at_bad_bytes_) return decoder_->bad_bytes(line_);
    if (at_ == all.size()) return std::nullopt;

    std::string_view text = all.substr(at_, end - at_);
    // Files that were joined have one of these in the middle.
    if (text.starts_with("\uFEFF")) text.remove_prefix(3);
    at_ = std::min(end + (all.substr(end).starts_with("\r\n") ? 2 : 1), all.size());
    ++line_;
    return Line{text, is_ended};
  }
}

std::string TextLines::lack() const {
  if (is_truncated_) return "it is cut short";
  return "it is cut short in the middle of a character, or its last line is not Unicode";
}

Result<> TextLines::seek(Place place) {
  const auto buffer_end = [&] { return buffer_offset_ + std::ssize(buffer_); };
  if (place.offset < buffer_offset_ || place.offset > buffer_end()) {
    if (!codec_ && decoder_ && decoder_->is_utf8()) {
      TRY(file_->Seek(place.offset));
      decoder_->reset();
      ends_at_bad_bytes_ = false;
      buffer_.clear();
      buffer_offset_ = place.offset;
    } else if (place.offset < buffer_offset_) {
      *this = TRY(open(path_));
    }
  }
  while (place.offset > buffer_end()) {
    at_ = buffer_.size();
    if (!TRY(refill())) break;
  }
  at_ = static_cast<std::size_t>(std::min(place.offset, buffer_end()) - buffer_offset_);
  no_feed_before_ = 0;
  line_ = place.line;
  return {};
}

}  // namespace penstock::sources::file
