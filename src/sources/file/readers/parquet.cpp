#include <algorithm>
#include <exception>
#include <utility>

#include <arrow/buffer.h>
#include <arrow/io/file.h>
#include <arrow/record_batch.h>
#include <arrow/table.h>
#include <fmt/format.h>
#include <parquet/arrow/reader.h>
#include <parquet/file_reader.h>
#include <parquet/metadata.h>

#include "sources/file/readers/file_reader.h"

namespace penstock::sources::file {
namespace {

constexpr std::string_view kMagic = "PAR1";
// Small, so that a batch of long values is not large.
constexpr std::int64_t kDecodedRows = 1024;

// Parquet's library reports some damage by throwing.
template <class Step>
auto guarded(Step step) -> decltype(step()) {
  try {
    return step();
  } catch (const std::exception& error) {
    return fail(fmt::format("it is not valid Parquet: {}", error.what()));
  }
}

Result<RawTable> table_of(const arrow::RecordBatch& rows) {
  RawTable table;
  for (int i = 0; i < rows.num_columns(); ++i) {
    const std::string& name = rows.column_name(i);
    if (rows.schema()->GetFieldIndex(name) < 0) {
      return fail(fmt::format("several columns are named '{}'", name), "rename all but one");
    }
    table.columns.push_back({.name = name, .array = rows.column(i)});
  }
  return table;
}

class ParquetReader final : public FileReader {
 public:
  Result<> open(const std::string& path) {
    const auto file = TRY(arrow::io::ReadableFile::Open(path));
    const std::int64_t size = TRY(file->GetSize());
    if (!kMagic.starts_with(TRY(file->ReadAt(0, std::min<std::int64_t>(size, 4)))->ToString())) {
      return fail("it is not a Parquet file", "check its format");
    }
    if (size < 12 || TRY(file->ReadAt(size - 4, 4))->ToString() != kMagic) {
      remarks_.mark_unfinished("it has no Parquet footer");
      return {};
    }
    // The file is written whole, so a row is known by the file's bytes and its number.
    for (std::int64_t at = 0; at < size; at += kChunkBytes) {
      const auto bytes = TRY(file->ReadAt(at, std::min(kChunkBytes, size - at)));
      seed_ = hash_of(std::string_view(*bytes), seed_);
    }
    parquet::ReaderProperties reading;
    reading.enable_buffered_stream();
    reading.set_page_checksum_verification(true);
    parquet::ArrowReaderProperties decoding;
    decoding.set_pre_buffer(false);
    decoding.set_batch_size(kDecodedRows);
    parquet::arrow::FileReaderBuilder builder;
    TRY(builder.Open(file, reading));
    file_ = TRY(builder.properties(decoding)->Build());
    TRY(file_->GetSchema(&schema_));
    return {};
  }

  Result<Chunk> next(std::int64_t most_rows, OpenLine /*open_line*/) override {
    Chunk chunk{.start = {row_, row_ + 1}, .line_name = "row"};
    chunk.parse = [](const Chunk& /*rows*/) { return RawTable(); };
    if (!file_) return chunk;
    arrow::RecordBatchVector parts;
    while (chunk.size() < most_rows) {
      auto part = TRY(guarded([&] { return take(most_rows - chunk.size()); }));
      if (!part) break;
      for (std::int64_t row = row_ - part->num_rows(); row < row_; ++row) {
        chunk.lines.push_back(row + 1);
        chunk.hashes.push_back(hash_of(static_cast<std::uint64_t>(row), seed_));
      }
      parts.push_back(std::move(part));
    }
    chunk.parse = [parts, schema = schema_](const Chunk& /*rows*/) -> Result<RawTable> {
      return table_of(*TRY(parts.empty() ? arrow::RecordBatch::MakeEmpty(schema)
                                         : arrow::ConcatenateRecordBatches(parts)));
    };
    return chunk;
  }

  Result<> seek(Place place) override {
    if (!file_ || place.offset == row_) return {};
    const auto metadata = file_->parquet_reader()->metadata();
    batches_ = nullptr;
    rest_ = nullptr;
    row_ = 0;
    for (group_ = 0; group_ < file_->num_row_groups(); ++group_) {
      const std::int64_t rows = metadata->RowGroup(group_)->num_rows();
      if (row_ + rows > place.offset) break;
      row_ += rows;
    }
    while (row_ < place.offset) {
      if (!TRY(guarded([&] { return take(place.offset - row_); }))) break;
    }
    return {};
  }

  const Remarks& remarks() const override { return remarks_; }

 private:
  // Null at the end.
  Result<std::shared_ptr<arrow::RecordBatch>> take(std::int64_t most_rows) {
    while (!rest_ || rest_->num_rows() == 0) {
      rest_ = batches_ ? TRY(batches_->Next()) : nullptr;
      if (rest_) continue;
      if (group_ == file_->num_row_groups()) return nullptr;
      batches_ = TRY(file_->GetRecordBatchReader({group_++}));
    }
    auto taken = rest_->Slice(0, most_rows);
    rest_ = rest_->Slice(taken->num_rows());
    row_ += taken->num_rows();
    return taken;
  }

  std::unique_ptr<parquet::arrow::FileReader> file_;  // Null without a footer.
  std::shared_ptr<arrow::Schema> schema_;
  std::uint64_t seed_ = 0;
  int group_ = 0;  // The next to open.
  std::unique_ptr<arrow::RecordBatchReader> batches_;
  std::shared_ptr<arrow::RecordBatch> rest_;
  std::int64_t row_ = 0;
  Remarks remarks_;
};

}  // namespace

Result<std::unique_ptr<FileReader>> open_parquet(const std::string& path) {
  auto reader = std::make_unique<ParquetReader>();
  TRY(guarded([&] { return reader->open(path); }));
  return reader;
}

}  // namespace penstock::sources::file
