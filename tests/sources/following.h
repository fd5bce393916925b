#pragma once

#include <map>
#include <random>
#include <ranges>
#include <thread>

#include <arrow/array.h>
#include <gmock/gmock.h>

#include "sources/fake_node.h"
#include "support/check.h"

namespace penstock::test {

using connector::Cursor;

// Plays the engine and a sink: commits at each Progress, undoes at each Rewind, reopens after
// passing faults, and checks the contract of every message.
class Consumer {
 public:
  Consumer(std::shared_ptr<FakeNode> node, const std::string& keys, Surroundings surroundings = {})
      : node_(std::move(node)),
        yaml_(fmt::format("{}poll_interval: 1ms\n{}",
                          keys.contains("dataset_name") ? "" : "dataset_name: ethereum.raw_logs\n",
                          keys)),
        surroundings_(std::move(surroundings)) {
    restart_process();
  }

  connector::Source& source() { return *source_; }
  void close_reader() {
    reader_.reset();
    staged_.clear();
  }
  // Forgets all that the source has learnt.
  void restart_process() {
    close_reader();
    Made made = make_dataset(yaml_, node_, surroundings_);
    EXPECT_EQ(made.mistakes, "");
    source_ = std::move(made.source);
  }
  // As if only the rows through `earlier` had been committed.
  void go_back_to(Cursor earlier) {
    close_reader();
    undo_to(std::move(earlier));
  }

  // Handles one message or passing fault. False at the end.
  Result<bool> step() {
    auto more = try_step();
    if (more || more.error().retry != Retry::kBackoff) return more;
    close_reader();
    passing_faults.push_back(more.error().describe());
    return true;
  }

  Result<> read_through(std::int64_t last) {
    request = {.filter = {.last_unit = last}, .ends = true};
    while (TRY(step())) {
    }
    close_reader();
    // So that what the test does next is not hidden by the last poll, which is still fresh.
    std::this_thread::sleep_for(std::chrono::milliseconds(1));
    return {};
  }

  std::vector<std::string> rows() const { return {std::from_range, std::views::values(table_)}; }

  connector::ReadRequest request;
  std::optional<Cursor> cursor;
  std::vector<Cursor> resume_points;
  std::vector<Cursor> rewinds;
  std::vector<std::string> passing_faults;
  std::int64_t largest_batch = 0;
  bool caught_up = false;

 private:
  Result<bool> try_step() {
    if (!cursor) {
      cursor = TRY(source_->locate(request.filter, {})).start;
      request.filter.first_unit = cursor->through.unit + 1;  // As the engine does.
    }
    request.after = *cursor;
    if (!reader_) reader_ = source_->read(request);
    const auto message = TRY(reader_->next({}));
    if (message) std::visit([this](const auto& kind) { handle(kind); }, *message);
    return message.has_value();
  }

  void handle(const connector::Rows& rows) {
    const Batch& batch = rows.batch;
    const arrow::StringArray ids(batch.rows->GetColumnByName("id")->data());
    const auto of_block = batch.rows->GetColumnByName("timestamp");
    const arrow::Int64Array times(
        (of_block ? of_block : batch.rows->GetColumnByName("block_timestamp"))->data());
    largest_batch = std::max(largest_batch, batch.size());
    for (std::int64_t i = 0; i < batch.size(); ++i) {
      const Position position = batch.positions[i];
      EXPECT_GT(position, staged_.empty() ? cursor->through : staged_.rbegin()->first);
      staged_[position] = fmt::format("{}@{}", ids.GetView(i), times.Value(i));
    }
    staged_points_ = *rows.resume_points;
  }

  void handle(const connector::Progress& progress) {
    EXPECT_GE(progress.cursor.through, staged_.empty() ? cursor->through : staged_.rbegin()->first);
    EXPECT_GE(progress.cursor.final_through, cursor->final_through);
    EXPECT_LE(progress.cursor.final_through, progress.cursor.through);
    if (!staged_.empty()) resume_points.append_range(staged_points_);
    table_.merge(staged_);
    cursor = progress.cursor;
    caught_up = progress.caught_up;
    resume_points.push_back(*cursor);
  }

  void handle(const connector::Rewind& rewind) {
    EXPECT_LT(rewind.cursor.through, cursor->through);
    EXPECT_GE(rewind.cursor.through, cursor->final_through);
    rewinds.push_back(rewind.cursor);
    undo_to(rewind.cursor);
  }

  void undo_to(Cursor earlier) {
    table_.erase(table_.upper_bound(earlier.through), table_.end());
    std::erase_if(resume_points, [&](const Cursor& one) { return one.through > earlier.through; });
    cursor = std::move(earlier);
  }

  std::shared_ptr<FakeNode> node_;
  std::string yaml_;
  Surroundings surroundings_;
  std::unique_ptr<connector::Source> source_;
  std::unique_ptr<connector::Reader> reader_;
  std::map<Position, std::string> table_;
  std::map<Position, std::string> staged_;
  std::vector<Cursor> staged_points_;
};

// Mines, forks and misbehaves at random for some requests, and then turns calm.
class Storm {
 public:
  Storm(FakeNode& node, unsigned seed) : node_(node), random_(seed) {
    node.has_finalized_tag = below(3) > 0;
    node.keeps_orphans = below(2) > 0;
    node.sends_timestamps = below(2) > 0;
    node.finality_lag = below(2) > 0 ? 24 : 3;
    node.max_range = 1 + below(60);
    node.max_batch = below(2) > 0 ? 1 + below(8) : 1000;
    mine(below(90));
    node.on_request = [this](const http::Request&) { return on_request(); };
    node.on_call = [this](const FakeCall& call) { return on_call(call); };
  }

  bool is_over() const { return requests_left_ == 0; }

 private:
  int below(std::int64_t limit) { return static_cast<int>(random_() % limit); }

  void mine(int blocks) {
    for (; blocks > 0; --blocks) node_.mine(1, below(3));
  }

  void maybe_fork(int one_in) {
    const std::int64_t open = node_.head - node_.final_block();
    if (open == 0 || below(one_in) > 0) return;
    const int depth = 1 + below(open);
    node_.drop_blocks(depth);
    mine(depth - 1 + below(3));
  }

  std::optional<http::Outcome> on_request() {
    if (is_over()) return std::nullopt;
    if (--requests_left_ == 0) {
      node_.lag = 0;
      mine(30);
      return std::nullopt;
    }
    if (below(4) == 0) mine(below(20) == 0 ? 45 : 1);
    maybe_fork(12);
    node_.lag = below(8) == 0 ? below(6) : 0;
    switch (below(70)) {
      case 0:
        return http::Response{.status = 502, .body = "<html>"};
      case 1:
        return http::Response{.status = 429};
      case 2:
        return http::Response{.body = R"([{"id":1,"result":[)"};
      case 3:
        return std::unexpected(http::Failure{http::Failure::Kind::kTimeout});
      case 4:
        return std::unexpected(http::Failure{http::Failure::Kind::kConnection});
      default:
        return std::nullopt;
    }
  }

  std::optional<std::string> on_call(const FakeCall& /*call*/) {
    if (is_over()) return std::nullopt;
    maybe_fork(80);  // So that one batch can straddle two forks.
    if (below(150) == 0) return R"("result":null)";
    if (below(150) == 0) return FakeNode::error("something new");
    return std::nullopt;
  }

  FakeNode& node_;
  std::mt19937 random_;
  int requests_left_ = 150;
};

// Reads until the storm is over and the consumer has the newest block that it may read. Meanwhile
// it restarts, or goes back to a recent resume point, at random.
inline void follow_through(const Storm& storm, FakeNode& node, Consumer& consumer,
                           std::mt19937& random, std::int64_t confirmations = 0) {
  const auto is_done = [&] {
    const std::scoped_lock lock(node.mutex);
    return storm.is_over() && consumer.cursor &&
           consumer.cursor->anchor == node.block(node.head - confirmations).hash;
  };
  while (!is_done()) {
    RC_ASSERT(must(consumer.step()));
    const auto& points = consumer.resume_points;
    if (random() % 25 == 0) consumer.restart_process();
    if (random() % 25 == 0 && !points.empty()) {
      consumer.go_back_to(points[points.size() - 1 - (random() % std::min(points.size(), 9UZ))]);
    }
  }
  consumer.close_reader();
}

class Following : public testing::Test {
 protected:
  std::shared_ptr<FakeNode> node = std::make_shared<FakeNode>();
};

}  // namespace penstock::test
