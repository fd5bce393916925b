#include "sinks/s3/folder.h"

#include <algorithm>
#include <deque>
#include <future>
#include <map>
#include <ranges>
#include <set>
#include <utility>

#include <arrow/array/array_binary.h>
#include <arrow/buffer.h>
#include <arrow/util/uri.h>
#include <fmt/chrono.h>
#include <fmt/format.h>
#include <fmt/ranges.h>

#include "base/batch.h"
#include "base/text/json.h"
#include "base/text/text.h"
#include "connector/digest.h"
#include "connector/slice.h"
#include "s3/store.h"
#include "sinks/s3/parquet_file.h"

namespace penstock::sinks {
namespace {

constexpr std::string_view kNamePrefix = "/penstock-";
constexpr std::string_view kNullPartition = "__HIVE_DEFAULT_PARTITION__";
// Stores that keep objects as files take no longer name, and S3 no longer key.
constexpr std::size_t kLongestFolderName = 255;
constexpr std::size_t kLongestFolderPath = 900;

using Partitions = std::map<std::string, std::vector<std::int32_t>>;  // The rows of each folder.

// What ends the name of a shard's file.
struct ShardMark {
  static Result<ShardMark> of(const std::string& shard) {
    auto slice = TRY(Slice::from_name(shard));
    if (!slice) return ShardMark{.own = shard.empty() ? "" : fmt::format("-{}", digest(shard))};
    const std::int64_t index = std::exchange(slice->index, 0);
    return ShardMark{fmt::format("-{}-", digest(slice->name())), std::to_string(index)};
  }

  std::string ending() const { return job + own + ".parquet"; }
  bool is_of_a_sibling(std::string_view name) const {
    return !job.empty() && name.contains(job) && !name.ends_with(ending());
  }

  std::string job;  // The same for the shards of one job, whose blocks do not overlap.
  std::string own;
};

// Names sort in the order of writing.
Result<std::string> name_of(const outbox::Chunk& chunk) {
  return fmt::format("{}{:%Y%m%dT%H%M%S}Z-{:012}-{}{}", kNamePrefix, chunk.time, chunk.number,
                     digest(chunk.id), TRY(ShardMark::of(chunk.shard)).ending());
}

// Arrow's function stops at a NUL, which a token's symbol may have.
std::string percent_encoded(std::string_view text) {
  return fmt::to_string(
      fmt::join(split(text, '\0') | std::views::transform(arrow::util::UriEscape), "%00"));
}

std::string partition_value(const arrow::Array* column, std::int64_t row) {
  // A row that was kept from before a change of the SQL may lack the column.
  if (column == nullptr || column->IsNull(row)) return std::string(kNullPartition);
  return percent_encoded(unquoted_text(*column, row));
}

Result<Partitions> partitions_of(const arrow::RecordBatch& rows, const BucketFolder& folder) {
  std::vector<std::string> paths(rows.num_rows(), folder.path);
  for (const std::string& name : folder.partition_columns) {
    const auto column = rows.GetColumnByName(name);
    const std::string start = '/' + arrow::util::UriEscape(name) + '=';
    for (std::int64_t row = 0; row < rows.num_rows(); ++row) {
      const std::string part = start + partition_value(column.get(), row);
      paths[row] += part;
      if (part.size() - 1 <= kLongestFolderName && paths[row].size() <= kLongestFolderPath)
        continue;
      return fail(fmt::format("the folder {:.100}... would have too long a name", part),
                  "shorten the value in SQL for the rows to come");
    }
  }
  Partitions partitions;
  for (std::int32_t row = 0; row < rows.num_rows(); ++row) partitions[paths[row]].push_back(row);
  return partitions;
}

class Uploader final : public outbox::Sender {
 public:
  Uploader(const BucketFolder& folder, s3::Store& store) : folder_(folder), store_(store) {}

  Result<> send(const outbox::Chunk& chunk, std::stop_token stop) override {
    if (std::exchange(chunk_id_, chunk.id) != chunk.id) written_.clear();
    const Partitions partitions = TRY(outbox::blame_a_row(partitions_of(*chunk.rows, folder_)));
    std::vector<int> kept;
    for (int i = 0; i < chunk.rows->num_columns(); ++i) {
      if (!std::ranges::contains(folder_.partition_columns, chunk.rows->column_name(i)))
        kept.push_back(i);
    }
    const Batch all{
        {}, TRY(chunk.rows->SelectColumns(kept)), std::vector<Position>(chunk.rows->num_rows())};
    const std::string name = TRY(name_of(chunk));
    const auto upload = [&](const Partitions::value_type& partition) -> Result<> {
      const auto rows = partitions.size() == 1 ? all.rows : TRY(all.take(partition.second)).rows;
      return store_.put(partition.first + name, std::string_view(*TRY(parquet_file_of(*rows))));
    };

    Result<> outcome;
    std::deque<std::pair<std::string, std::future<Result<>>>> under_way;
    const auto finish_oldest = [&] {
      auto& [path, future] = under_way.front();
      if (auto done = future.get(); done) {
        written_.insert(std::move(path));
      } else if (outcome) {
        outcome = std::move(done);
      }
      under_way.pop_front();
    };
    for (const auto& partition : partitions) {
      if (under_way.size() == folder_.most_uploads) finish_oldest();
      if (outcome && stop.stop_requested()) outcome = stopped();
      if (!outcome) break;
      if (written_.contains(partition.first)) continue;
      under_way.emplace_back(partition.first,
                             std::async(std::launch::async, upload, std::cref(partition)));
    }
    while (!under_way.empty()) finish_oldest();
    if (!outcome && outcome.error().retry == Retry::kNever && !written_.empty())
      outcome.error().kind = Error::Kind::kTakenInPart;
    return outcome;
  }

 private:
  const BucketFolder& folder_;
  s3::Store& store_;
  std::string chunk_id_;
  std::set<std::string> written_;  // Its folders, so that a repeat does only the others.
};

class FolderReceiver final : public outbox::Receiver {
 public:
  explicit FolderReceiver(BucketFolder folder)
      : folder_(std::move(folder)), store_(folder_.access) {}

  // Below the folder there may be millions of objects, and below this none.
  Result<> check(std::stop_token /*stop*/) override {
    return store_.list(folder_.path + "/_penstock",
                       [](const s3::Object& /*object*/) { return false; });
  }
  Result<outbox::Incarnation> prepare(std::stop_token /*stop*/) override { return {}; }

  // Another sink's folder may lie within this one.
  Result<bool> has_rows(const std::string& shard, std::stop_token stop) override {
    const ShardMark mark = TRY(ShardMark::of(shard));
    bool is_found = false;
    TRY(store_.list(folder_.path, [&](const s3::Object& object) {
      const std::string_view below = std::string_view(object.path).substr(folder_.path.size());
      const auto folders = below.substr(0, below.rfind('/'));
      const auto name = below.substr(folders.size());
      is_found = name.starts_with(kNamePrefix) && name.ends_with(".parquet") &&
                 !mark.is_of_a_sibling(name) &&
                 std::ranges::count(folders, '/') == std::ranges::count(folders, '=');
      return !is_found && !stop.stop_requested();
    }));
    if (stop.stop_requested()) return stopped();
    return is_found;
  }

  std::unique_ptr<outbox::Sender> sender() override {
    return std::make_unique<Uploader>(folder_, store_);
  }

 private:
  BucketFolder folder_;
  s3::Store store_;
};

}  // namespace

std::unique_ptr<outbox::Receiver> receiver_in(BucketFolder folder) {
  return std::make_unique<FolderReceiver>(std::move(folder));
}

}  // namespace penstock::sinks
