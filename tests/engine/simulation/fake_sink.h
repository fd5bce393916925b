#pragma once

// A sink whose writers commit only when the simulation says so.

#include <deque>

#include "engine/simulation/fake_chain.h"
#include "engine/write/batcher.h"
#include "engine/write/writers.h"
#include "support/rows.h"

namespace penstock::engine::simulation {

// What outlasts a run. It only appends, so that any row sent twice shows.
struct StoredRows {
  SinkState state{.origin = {{kStream, {}}}, .writers = {{{kStream, {}}}}};
  std::vector<const Event*> rows;

  bool is_level() const {
    return std::ranges::all_of(state.writers, [&](const Checkpoint& each) {
      return same_place(each.at(kStream), state.writers.front().at(kStream));
    });
  }
};

class FakeWriters final : public Writers {
 public:
  FakeWriters(const SinkNode& node, StoredRows& stored, Chain& chain)
      : node_(node), stored_(stored), opened_(stored.state), chain_(chain) {
    for (const Checkpoint& checkpoint : opened_.writers)
      writers_.push_back({{}, Batcher({.max_rows = chain.dice->between(1, 6)}, checkpoint)});
  }

  const SinkNode& node() const override { return node_; }
  const SinkState& opened() const override { return opened_; }

  Result<> send(std::size_t writer, WriterItem item, const Patience& patience) override {
    if (has_failed_) return stopped();
    if (writers_[writer].queue.size() == kQueueLength) {
      TRY(wait(patience));
      work(writer);
    }
    writers_[writer].queue.push_back(std::move(item));
    return {};
  }

  Result<> finish_rewinds(const SourceNode& /*source*/, const Patience& patience,
                          std::stop_token /*stop*/) override {
    if (writers_.size() == 1) return {};
    TRY(wait(patience));
    drain();
    return {};
  }

  bool is_blocked() const override { return is_stuck || (writers_.size() > 1 && is_rewinding()); }
  bool has_backlog() const override {
    return std::ranges::any_of(writers_, [](const Writer& each) { return !each.queue.empty(); });
  }
  void fail(Error /*error*/) override { has_failed_ = true; }
  bool has_failed() const override { return has_failed_; }

  void work_a_little() {
    if (!is_stuck) work(chain_.dice->between(0, std::ssize(writers_) - 1));
  }

  void drain() {
    for (std::size_t i = 0; i < writers_.size(); ++i) {
      while (!writers_[i].queue.empty()) work(i);
      if (writers_[i].batcher.has_work()) commit(i, writers_[i].batcher.flush());
    }
  }

  bool is_stuck = false;

 private:
  static constexpr std::size_t kQueueLength = 3;

  struct Writer {
    std::deque<WriterItem> queue;
    Batcher batcher;
  };

  // If the sender does not give up, the sink recovers in the end.
  Result<> wait(const Patience& patience) {
    if (is_stuck && patience.holds_up_others()) return stopped();
    is_stuck = false;
    return {};
  }

  bool is_rewinding() const {
    const auto is_rewind = [](const WriterItem& item) {
      return std::holds_alternative<Rewind>(item);
    };
    return std::ranges::any_of(
        writers_, [&](const Writer& each) { return std::ranges::any_of(each.queue, is_rewind); });
  }

  void work(std::size_t writer) {
    auto& [queue, batcher] = writers_[writer];
    if (queue.empty()) return;
    if (const auto* rewind = std::get_if<Rewind>(&queue.front())) {
      commit(writer, batcher.rewind(*rewind));
    } else {
      const auto& [rows, progress, serials] = std::get<Delivery>(queue.front());
      for (const Commit& due : batcher.add(rows, progress)) commit(writer, due);
    }
    queue.pop_front();
  }

  void commit(std::size_t writer, const Commit& commit) {
    Checkpoint& checkpoint = stored_.state.writers[writer];
    require(commit.previous == checkpoint, "a commit does not follow the last one");
    checkpoint = commit.checkpoint;
    if (commit.rewind) {
      std::erase_if(stored_.rows, [&](const Event* row) {
        return row->position > commit.rewind->cursor.through && writer_of(*row) == writer;
      });
    }
    for (const Batch& batch : commit.batches) {
      for (std::int64_t i = 0; i < batch.size(); ++i) {
        const Event& event = chain_.all_events.at(std::stoi(test::id_at(batch, i)));
        const auto has_lost_to_it = [&](const Event* row) {
          return row->orphaned_by <= event.fork;
        };
        require(std::ranges::none_of(stored_.rows, has_lost_to_it), "a sink has rows of two forks");
        require(event.position.unit <= chain_.newest_for(node_.emit), "a row came too early");
        require(!node_.emit.is_finalized || event.orphaned_by == INT32_MAX, "an orphan was final");
        require(!std::ranges::contains(stored_.rows, &event), "a row was written twice");
        stored_.rows.push_back(&event);
      }
    }
  }

  std::size_t writer_of(const Event& row) const {
    return route_of_unit(row.position.unit) % writers_.size();
  }

  const SinkNode& node_;
  StoredRows& stored_;
  SinkState opened_;
  Chain& chain_;
  std::vector<Writer> writers_;
  bool has_failed_ = false;
};

}  // namespace penstock::engine::simulation
