#include "sources/file/row_stream.h"

#include <algorithm>
#include <deque>
#include <future>
#include <utility>

#include <arrow/array/array_binary.h>

#include "sql/exec/writer.h"

namespace penstock::sources::file {
namespace {

// A row that names no operation is an insert.
Result<std::shared_ptr<arrow::RecordBatch>> with_operations(const arrow::RecordBatch& rows) {
  const int index = rows.schema()->GetFieldIndex(std::string(kOperationColumn));
  const auto stated = std::static_pointer_cast<arrow::StringArray>(rows.column(index));
  sql::Writer<std::string_view> operations(arrow::utf8(), rows.num_rows());
  for (const std::optional<std::string_view> operation : *stated) {
    operations.append(operation && !operation->empty() ? *operation : "i");
  }
  arrow::ArrayVector columns = rows.columns();
  columns[index] = TRY(operations.finish()).array();
  return arrow::RecordBatch::Make(rows.schema(), rows.num_rows(), std::move(columns));
}

// The piece's rows after `after`, through `last`.
Result<connector::Rows> rows_of(const Catalogue::Loaded& piece, const Columns& columns,
                                const std::string& stream, std::int64_t after, std::int64_t last) {
  const Chunk& chunk = piece.chunk;
  // Rows that were delivered are not judged again.
  const auto first_row = static_cast<std::size_t>(after - piece.from.row);
  const auto all =
      TRY(with_operations(*TRY(columns.convert(TRY(chunk.parse(chunk)), chunk, first_row))));
  Batch batch{stream, all->Slice(after - piece.from.row, last - after)};
  auto points = std::make_shared<std::vector<connector::Cursor>>();
  points->reserve(last - after);
  batch.positions.reserve(last - after);
  for (Mark mark = piece.from; mark.row < last;) {
    mark = mark.then(chunk.hashes[mark.row - piece.from.row]);
    if (mark.row <= after) continue;
    batch.positions.push_back({mark.row, 0});
    points->push_back(mark.cursor());
  }
  return connector::Rows{std::move(batch), std::move(points)};
}

class RowStream final : public connector::Reader {
 public:
  RowStream(Catalogue& catalogue, std::string stream, const connector::ReadRequest& request,
            std::size_t parallelism)
      : catalogue_(catalogue),
        stream_(std::move(stream)),
        parallelism_(parallelism),
        ends_(request.ends || !catalogue.is_continuous()),
        last_row_(request.filter.last_unit.value_or(INT64_MAX)),
        loaded_through_(request.after.through.unit),
        sent_(request.after) {}

  Result<std::optional<connector::Message>> next(std::stop_token stop) override {
    if (progress_) return *std::exchange(progress_, std::nullopt);
    if (!ends_ && parsing_.empty()) TRY(catalogue_.wait_for_more(loaded_through_, stop));
    const std::int64_t available = catalogue_.rows();
    while (parsing_.size() < parallelism_ && loaded_through_ < std::min(available, last_row_)) {
      TRY(start_next_piece(stop));
    }
    if (parsing_.empty() && ends_) return std::nullopt;
    // This lets a dynamic table store its cursor, after which it needs the files no more.
    if (parsing_.empty()) return connector::Progress{stream_, sent_, /*caught_up=*/true};
    auto parsed = parsing_.front().get();
    parsing_.pop_front();
    connector::Rows rows = TRY(std::move(parsed));
    sent_ = rows.resume_points->back();
    progress_ = {stream_, sent_, /*caught_up=*/sent_.through.unit >= available};
    return rows;
  }

 private:
  Result<> start_next_piece(std::stop_token stop) {
    Catalogue::Loaded loaded = TRY(catalogue_.load(loaded_through_ + 1, bookmark_, stop));
    const std::int64_t last = std::min(loaded.from.row + loaded.chunk.size(), last_row_);
    const std::int64_t after = std::exchange(loaded_through_, last);
    const auto policy = parallelism_ > 1 ? std::launch::async : std::launch::deferred;
    parsing_.push_back(std::async(policy, [this, piece = std::move(loaded), after, last] {
      return during(rows_of(piece, catalogue_.columns(), stream_, after, last),
                    [&] { return piece.path; });
    }));
    return {};
  }

  Catalogue& catalogue_;
  std::string stream_;
  std::size_t parallelism_;
  bool ends_;
  std::int64_t last_row_;
  std::int64_t loaded_through_;
  connector::Cursor sent_;
  Catalogue::Bookmark bookmark_;
  std::optional<connector::Progress> progress_;  // For the rows just sent.
  std::deque<std::future<Result<connector::Rows>>> parsing_;
};

}  // namespace

std::unique_ptr<connector::Reader> make_row_stream(Catalogue& catalogue, std::string stream,
                                                   const connector::ReadRequest& request,
                                                   std::size_t parallelism) {
  return std::make_unique<RowStream>(catalogue, std::move(stream), request, parallelism);
}

}  // namespace penstock::sources::file
