#include "sources/file/scan/partitioned_file.h"

#include <algorithm>
#include <utility>
#include <vector>

#include <arrow/util/uri.h>

#include "base/text/text.h"
#include "sources/file/scan/bucket.h"

namespace penstock::sources::file {
namespace {

using Partition = std::vector<std::pair<std::string, std::string>>;

// How Hive and Spark write NULL.
constexpr std::string_view kNoValue = "__HIVE_DEFAULT_PARTITION__";

Partition partition_of(std::string_view name) {
  Partition partition;
  auto folders = split(name, '/');
  folders.pop_back();
  for (const std::string_view folder : folders) {
    const std::size_t equals = folder.find('=');
    if (equals == 0 || equals == std::string_view::npos) continue;
    partition.emplace_back(repair_utf8(arrow::util::UriUnescape(folder.substr(0, equals))),
                           repair_utf8(arrow::util::UriUnescape(folder.substr(equals + 1))));
  }
  return partition;
}

// A file's own column of the same name wins.
void add_columns(RawTable& table, const Partition& partition, std::size_t rows) {
  for (const auto& [key, value] : partition) {
    if (std::ranges::contains(table.columns, key, &RawColumn::name)) continue;
    const auto cell = std::make_shared<Cell>(
        value == kNoValue ? Cell() : Cell{.kind = Cell::Kind::kText, .text = value});
    table.columns.push_back({key, std::vector<const Cell*>(rows, cell.get())});
    table.storage.push_back(cell);
  }
}

class PartitionedFile final : public FileReader {
 public:
  PartitionedFile(std::unique_ptr<FileReader> file, Partition partition,
                  std::shared_ptr<const Descriptor> copy)
      : copy_(std::move(copy)), file_(std::move(file)), partition_(std::move(partition)) {
    for (const auto& [key, value] : partition_) seed_ = hash_of(value, hash_of(key, seed_));
  }

  Result<Chunk> next(std::int64_t most_rows, OpenLine open_line) override {
    Chunk chunk = TRY(file_->next(most_rows, open_line));
    if (partition_.empty()) return chunk;
    for (std::uint64_t& hash : chunk.hashes) hash = hash_of(hash, seed_);
    chunk.parse = [parse = chunk.parse,
                   partition = partition_](const Chunk& rows) -> Result<RawTable> {
      RawTable table = TRY(parse(rows));
      add_columns(table, partition, rows.lines.size());
      return table;
    };
    return chunk;
  }

  Result<> seek(Place place) override { return file_->seek(place); }
  const Remarks& remarks() const override { return file_->remarks(); }

 private:
  std::shared_ptr<const Descriptor> copy_;  // Of an object.
  std::unique_ptr<FileReader> file_;
  Partition partition_;
  std::uint64_t seed_ = 0;
};

}  // namespace

Result<std::unique_ptr<FileReader>> open_partitioned(const Location& location,
                                                     const std::string& name) {
  std::shared_ptr<const Descriptor> copy;
  if (location.bucket) copy = TRY(location.bucket->copy_of(name));
  const std::string path =
      copy ? "/proc/self/fd/" + std::to_string(copy->get()) : location.path_of(name);
  auto file = TRY(open_file(path, location.format));
  return std::make_unique<PartitionedFile>(std::move(file), partition_of(name), std::move(copy));
}

}  // namespace penstock::sources::file
