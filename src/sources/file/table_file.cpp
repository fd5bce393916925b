#include "sources/file/table_file.h"

#include <utility>

#include <arrow/table.h>
#include <arrow/util/byte_size.h>
#include <fmt/format.h>

#include "sources/file/readers/columns.h"
#include "sources/file/readers/file_reader.h"

namespace penstock::sources::file {
namespace {

// Ends with a chunk that has no rows, but may have columns.
template <class Visit>
Result<> for_each_chunk(FileReader& reader, Visit visit) {
  for (bool more = true; more;) {
    const Chunk chunk = TRY(reader.next(kChunkRows, OpenLine::kTake));
    TRY(visit(TRY(chunk.parse(chunk)), chunk));
    more = chunk.size() > 0;
  }
  if (reader.remarks().ending != Ending::kUnfinished) return {};
  return fail(reader.remarks().lack, "correct it, or wait until it is written");
}

Result<std::shared_ptr<arrow::RecordBatch>> read_rows(const std::string& path, Format format,
                                                      const Log& log) {
  Inference inference;
  const auto reader = TRY(open_file(path, format));
  TRY(for_each_chunk(*reader, [&](const RawTable& table, const Chunk& chunk) {
    return inference.add(table, chunk, path);
  }));
  if (const std::string& guess = reader->remarks().guess; !guess.empty())
    log.warn("{}: {}", path, guess);
  for (const std::string& doubt : inference.doubts()) log.warn("{}", doubt);
  const Columns columns = Columns::of(TRY(inference.columns()), {});
  if (columns.schema->num_fields() == 0) return fail("it is empty, so its columns are unknown");

  arrow::RecordBatchVector parts;
  std::size_t bytes = 0;
  const auto keep = [&](const RawTable& table, const Chunk& chunk) -> Result<> {
    parts.push_back(TRY(columns.convert(table, chunk)));
    bytes += arrow::util::TotalBufferSize(*parts.back());
    if (bytes <= kMaxTableBytes) return {};
    return fail(fmt::format("its rows take over {} MiB of memory", kMaxTableBytes >> 20U),
                "read it with a pipeline, as a `file` source");
  };
  TRY(for_each_chunk(*TRY(open_file(path, format)), keep));
  return TRY(arrow::ConcatenateRecordBatches(parts));
}

}  // namespace

Result<Batch> read_table(const std::string& path, std::string stream, const Log& log) {
  const std::optional<Format> format = format_of(path);
  if (!format) {
    return fail(fmt::format("the format of '{}' is not supported", path),
                "give a .csv, .tsv, .jsonl, .ndjson, .json, .parquet or .avro file");
  }
  Batch batch{std::move(stream)};
  batch.rows = TRY(during(read_rows(path, *format, log), [&] { return path; }));
  for (std::int64_t row = 1; row <= batch.rows->num_rows(); ++row)
    batch.positions.push_back({row, 0});
  return batch;
}

}  // namespace penstock::sources::file
