// Avro's object container files.

#include <algorithm>
#include <bit>
#include <map>
#include <utility>

#include <arrow/buffer.h>
#include <arrow/io/file.h>
#include <arrow/record_batch.h>
#include <arrow/util/compression.h>
#include <arrow/util/crc32.h>
#include <fmt/format.h>

#include "avro/binary.h"
#include "avro/decoder.h"
#include "base/text/hex.h"
#include "formats/json_cells.h"
#include "formats/json_row.h"
#include "sources/file/readers/file_reader.h"

namespace penstock::sources::file {
namespace {

constexpr std::string_view kAvroMagic = "Obj\x01";
constexpr std::int64_t kMarkerBytes = 16;
constexpr std::int64_t kMostHeaderBytes = std::int64_t{4} << 20U;
constexpr std::int64_t kMostBlockBytes = std::int64_t{256} << 20U;

std::unexpected<Error> block_is_too_large() {
  return fail(
      fmt::format("a block is damaged, or over the limit of {} MiB", kMostBlockBytes >> 20U));
}

// Snappy's own data begins with its size, and Avro adds a checksum.
Result<std::string> from_snappy(std::string_view packed) {
  std::int64_t size = 0;
  const std::string_view data = TRY(avro::read_fixed(packed, std::ssize(packed) - 4));
  for (std::size_t i = 0; i < std::min(data.size(), 5UZ); ++i) {
    size |= std::int64_t{data[i] & 0x7f} << (7 * i);
    if ((data[i] & 0x80) == 0) break;
  }
  if (size > kMostBlockBytes) return block_is_too_large();
  std::string bytes(size, '\0');
  TRY(TRY(arrow::util::Codec::Create(arrow::Compression::SNAPPY))
          ->Decompress(std::ssize(data), bytes_of(data).data(), size,
                       reinterpret_cast<std::uint8_t*>(bytes.data())));
  const auto checksum = std::byteswap(TRY(avro::read_real<std::uint32_t>(packed)));
  if (checksum != arrow::internal::crc32(0, bytes.data(), bytes.size()))
    return fail("a block has the wrong checksum");
  return bytes;
}

Result<std::string> unpacked(std::string packed, std::string_view codec_name) {
  if (codec_name == "null") return packed;
  if (codec_name == "snappy") return from_snappy(packed);
  arrow::util::GZipCodecOptions raw_deflate;
  raw_deflate.gzip_format = arrow::util::GZipFormat::DEFLATE;
  const std::map<std::string_view, arrow::Compression::type> kinds{
      {"deflate", arrow::Compression::GZIP},
      {"zstandard", arrow::Compression::ZSTD},
      {"bzip2", arrow::Compression::BZ2}};
  if (!kinds.contains(codec_name)) {
    return fail(fmt::format("the Avro codec {:?} is not supported", codec_name),
                "write it with deflate, snappy, zstandard, bzip2 or none");
  }
  const auto codec = TRY(arrow::util::Codec::Create(kinds.at(codec_name), raw_deflate));
  const auto decompressor = TRY(codec->MakeDecompressor());
  std::string bytes;
  // Some writers leave part of zlib's checksum after the end.
  for (std::string_view rest = packed; !decompressor->IsFinished();) {
    const std::size_t end = bytes.size();
    if (std::cmp_greater(end, kMostBlockBytes)) return block_is_too_large();
    bytes.resize(end + (4 * packed.size()) + 4096);
    const auto done = TRY(decompressor->Decompress(std::ssize(rest), bytes_of(rest).data(),
                                                   static_cast<std::int64_t>(bytes.size() - end),
                                                   reinterpret_cast<std::uint8_t*>(&bytes[end])));
    rest.remove_prefix(done.bytes_read);
    bytes.resize(end + done.bytes_written);
    if (done.bytes_read + done.bytes_written == 0 && !decompressor->IsFinished())
      return fail("a block is damaged");
  }
  return bytes;
}

Result<RawTable> table_of_json(const Chunk& chunk, const std::shared_ptr<arrow::Schema>& schema) {
  Documents documents(chunk.text);
  std::vector<const Cell*> objects;
  for (const std::size_t size : chunk.sizes) {
    const auto object = documents.read(size);
    if (!object)
      return fail(fmt::format("{} {}", chunk.where(objects.size()), object.error().message));
    objects.push_back(*object);
  }
  const auto rows = rows_from_objects(objects, schema);
  if (!rows)
    return fail(fmt::format("{}, {}", chunk.where(rows.error().row), rows.error().problem));
  RawTable table;
  for (int i = 0; i < schema->num_fields(); ++i)
    table.columns.push_back({.name = schema->field(i)->name(), .array = (*rows)->column(i)});
  return table;
}

class AvroReader final : public FileReader {
 public:
  Result<> open(const std::string& path) {
    file_ = TRY(arrow::io::ReadableFile::Open(path));
    size_ = TRY(file_->GetSize());
    const std::string start = TRY(read_at(0, kMostHeaderBytes));
    if (!kAvroMagic.starts_with(start.substr(0, kAvroMagic.size())))
      return fail("it is not an Avro file", "check its format");
    std::map<std::string_view, std::string_view> metadata{{"avro.codec", "null"}};
    std::string_view rest = start;
    if (!read_header(rest, metadata)) {
      remarks_.mark_unfinished("its Avro header is cut short");
      return {};
    }
    codec_ = metadata["avro.codec"];
    const auto in_schema = [] { return "its schema"; };
    writer_ = TRY(during(avro::parse_schema(metadata["avro.schema"]), in_schema));
    columns_ =
        arrow::schema(TRY(during(avro::columns_of(*writer_, avro::Maps::kAsJson), in_schema)));
    seed_ = hash_of(metadata["avro.schema"], 0);
    next_block_ = first_block_ = std::ssize(start) - std::ssize(rest);
    return {};
  }

  Result<Chunk> next(std::int64_t most_rows, OpenLine /*open_line*/) override {
    Chunk chunk{.start = {row_, row_ + 1}, .line_name = "row"};
    chunk.parse = [columns = columns_](const Chunk& rows) { return table_of_json(rows, columns); };
    while (writer_ && chunk.has_room(most_rows) && (rows_left_ > 0 || TRY(enter_block(row_)))) {
      const std::string_view before = rest_;
      const std::size_t end = chunk.text.size();
      TRY(take_row(chunk.text));
      chunk.lines.push_back(row_);
      chunk.sizes.push_back(chunk.text.size() - end);
      chunk.hashes.push_back(hash_of(before.substr(0, before.size() - rest_.size()), seed_));
    }
    return chunk;
  }

  Result<> seek(Place place) override {
    if (!writer_ || place.offset == row_) return {};
    remarks_.ending = Ending::kClean;
    next_block_ = first_block_;
    row_ = rows_left_ = 0;
    if (!TRY(enter_block(place.offset))) return {};
    for (std::string skipped; row_ < place.offset; skipped.clear()) TRY(take_row(skipped));
    return {};
  }

  const Remarks& remarks() const override { return remarks_; }

 private:
  Result<std::string> read_at(std::int64_t offset, std::int64_t most) const {
    return TRY(file_->ReadAt(offset, std::min(most, size_ - offset)))->ToString();
  }

  Result<> read_header(std::string_view& in,
                       std::map<std::string_view, std::string_view>& metadata) {
    TRY(avro::read_fixed(in, std::ssize(kAvroMagic)));
    while (std::int64_t count = TRY(avro::read_long(in))) {
      if (count < 0) TRY(avro::read_long(in));
      for (; count != 0; count += count < 0 ? 1 : -1) {
        const std::string_view key = TRY(avro::read_bytes(in));
        metadata[key] = TRY(avro::read_bytes(in));
      }
    }
    marker_ = TRY(avro::read_fixed(in, kMarkerBytes));
    return {};
  }

  // Passes over the blocks that end before the row after `wanted`. False if there is no other.
  Result<bool> enter_block(std::int64_t wanted) {
    constexpr std::int64_t kTwoLongs = 20;
    while (next_block_ < size_) {
      const std::string start = TRY(read_at(next_block_, kTwoLongs));
      std::string_view rest = start;
      const auto count = avro::read_long(rest);
      const auto size = avro::read_long(rest);
      const std::int64_t data = next_block_ + std::ssize(start) - std::ssize(rest);
      if (count && size &&
          (*count < 0 || *count > kMostBlockBytes || *size < 0 || *size > kMostBlockBytes))
        return block_is_too_large();
      if (!count || !size || data + *size + kMarkerBytes > size_) {
        remarks_.mark_unfinished("its last block is cut short");
        return false;
      }
      if (TRY(read_at(data + *size, kMarkerBytes)) != marker_)
        return fail(fmt::format("the block after row {} is damaged", row_));
      next_block_ = data + *size + kMarkerBytes;
      if (row_ + *count <= wanted) {
        row_ += *count;
        continue;
      }
      rest_ = block_ = TRY(unpacked(TRY(read_at(data, *size)), codec_));
      rows_left_ = *count;
      return true;
    }
    return false;
  }

  Result<> take_row(std::string& json) {
    ++row_;
    TRY(during(avro::append_as_json(json, rest_, *writer_),
               [&] { return fmt::format("row {}", row_); }));
    json += '\n';
    if (--rows_left_ > 0 || rest_.empty()) return {};
    return fail(fmt::format("the block of row {} has bytes left over", row_));
  }

  std::shared_ptr<arrow::io::RandomAccessFile> file_;
  std::int64_t size_ = 0;
  std::string codec_;
  std::string marker_;
  avro::SchemaPointer writer_;  // Null without a whole header.
  std::shared_ptr<arrow::Schema> columns_ = arrow::schema(arrow::FieldVector());
  std::uint64_t seed_ = 0;
  std::int64_t first_block_ = 0;
  std::int64_t next_block_ = 0;
  std::string block_;
  std::string_view rest_;       // Of the block,
  std::int64_t rows_left_ = 0;  // and its rows.
  std::int64_t row_ = 0;
  Remarks remarks_;
};

}  // namespace

Result<std::unique_ptr<FileReader>> open_avro(const std::string& path) {
  auto reader = std::make_unique<AvroReader>();
  TRY(reader->open(path));
  return reader;
}

}  // namespace penstock::sources::file
