#pragma once

// A chain that can change between any two messages, and a source that gives exactly the rows that
// it is asked for.

#include <deque>
#include <map>

#include <arrow/builder.h>

#include "connector/source.h"
#include "engine/simulation/dice.h"
#include "support/check.h"

namespace penstock::engine::simulation {

constexpr const char* kStream = "a";

struct Event {
  Position position;
  std::string id;
  std::string kind;     // "c" and "d" create `child`.
  std::string address;  // These two are keys.
  std::string child;
  int fork = 0;
  int mined_at = 0;             // By `Chain::clock`.
  int orphaned_by = INT32_MAX;  // A fork.
};

struct Chain {
  Dice* dice = nullptr;
  std::int64_t distinct_keys = 0;
  bool is_calm = false;    // It neither forks unasked nor fails.
  std::vector<int> forks;  // By block. They are numbered in order of birth.
  std::int64_t final_block = -1;
  std::map<Position, const Event*> events;
  std::deque<Event> all_events;  // An id is an index.
  int newest_fork = 0;
  int clock = 0;

  std::int64_t head() const { return std::ssize(forks) - 1; }
  std::int64_t newest_for(Emit emit) const {
    return emit.is_finalized ? final_block : head() - emit.confirmations;
  }
  std::string some_key() const { return fmt::format("{:02}", dice->between(1, distinct_keys)); }

  void mine(std::int64_t blocks) {
    ++clock;
    const std::int64_t first = head() + 1;
    forks.resize(forks.size() + blocks, newest_fork);
    for (auto i = dice->between(0, std::min<std::int64_t>(2 * blocks, 12)); i > 0; --i) {
      const Position at{first + dice->between(0, blocks - 1), i};
      events[at] = &all_events.emplace_back(at, std::to_string(all_events.size()),
                                            std::string(1, "cdss"[dice->between(0, 3)]), some_key(),
                                            some_key(), newest_fork, clock);
    }
  }

  void fork() {
    const auto depth = std::min(head() - final_block, dice->between(1, dice->one_in(9) ? 1500 : 5));
    if (depth == 0) return;
    ++newest_fork;
    forks.resize(forks.size() - depth);
    const auto orphans = events.upper_bound(Position::end_of(head()));
    for (const auto& [at, event] : std::ranges::subrange(orphans, events.end()))
      all_events[std::stoi(event->id)].orphaned_by = newest_fork;
    events.erase(orphans, events.end());
    mine(depth + dice->between(0, 1));
  }

  Cursor cursor(std::int64_t block) const {
    if (block < 0) return {};
    return {Position::end_of(block), Position::end_of(std::min(block, final_block)),
            std::to_string(forks.at(block))};
  }

  // The orphans are the blocks of a newer fork than the cursor's.
  Cursor surviving(const Cursor& from) const {
    if (from.anchor.empty()) return from;
    const auto before = std::span(forks).first(from.through.unit + 1);
    const auto kept = std::ranges::upper_bound(before, std::stoi(from.anchor)) - before.begin();
    return kept == std::ssize(before) ? from : cursor(kept - 1);
  }

  // Before a call is answered.
  Result<> misbehave() {
    if (is_calm) return {};
    if (dice->one_in(40)) fork();
    return dice->one_in(40) ? fail_for_now("the node is away") : Result<>();
  }
};

inline std::shared_ptr<arrow::Schema> event_schema() {
  static const auto schema = arrow::schema({{"id", arrow::utf8()},
                                            {"kind", arrow::utf8()},
                                            {"address", arrow::utf8()},
                                            {"child", arrow::utf8()}});
  return schema;
}

inline Batch batch_of(const std::vector<const Event*>& events) {
  Batch batch{kStream};
  for (const Event* event : events) batch.positions.push_back(event->position);
  arrow::ArrayVector columns;
  for (const auto member : {&Event::id, &Event::kind, &Event::address, &Event::child}) {
    arrow::StringBuilder builder;
    for (const Event* event : events) require(builder.Append(event->*member).ok(), "memory");
    columns.push_back(builder.Finish().ValueOrDie());
  }
  batch.rows = arrow::RecordBatch::Make(event_schema(), batch.size(), std::move(columns));
  return batch;
}

class FakeReader final : public Reader {
 public:
  FakeReader(Chain& chain, ReadRequest request)
      : chain_(chain), request_(std::move(request)), at_(request_.after) {}

  // It fetches ahead, so a message may be of a fork that has lost since.
  Result<std::optional<Message>> next(std::stop_token /*stop*/) override {
    TRY(chain_.misbehave());
    for (auto i = fetched_.empty() ? chain_.dice->between(1, 3) : 0; i > 0 && !has_ended_; --i)
      fetch();
    if (fetched_.empty()) return std::nullopt;
    Message message = std::move(fetched_.front());
    fetched_.pop_front();
    return message;
  }

 private:
  void fetch() {
    if (const Cursor kept = chain_.surviving(at_); !same_place(kept, at_)) {
      require(at_.final_through <= kept.through, "a cursor was final on a fork that lost");
      fetched_.emplace_back(Rewind{kStream, at_ = kept});
      return;
    }
    const std::int64_t first =
        std::max(at_.through.unit + 1, request_.filter.first_unit.value_or(0));
    const std::int64_t newest =
        std::min(chain_.newest_for(request_.emit), request_.filter.last_unit.value_or(INT64_MAX));
    const auto blocks = chain_.dice->between(1, newest - first > 20 ? 900 : 3);
    const std::int64_t last =
        first > newest ? at_.through.unit : std::min(newest, first + blocks - 1);
    fetch_rows(first, last);
    at_ = chain_.cursor(last);
    const std::int64_t passed = std::max(last, first - 1);
    fetched_.emplace_back(Progress{kStream, at_, passed >= newest});
    has_ended_ = request_.ends && passed >= *request_.filter.last_unit;
  }

  void fetch_rows(std::int64_t first, std::int64_t last) {
    std::vector<const Event*> events;
    auto points = std::make_shared<std::vector<Cursor>>();
    for (auto each = chain_.events.lower_bound({first, 0});
         each != chain_.events.end() && each->first.unit <= last; ++each) {
      if (!is_wanted(*each->second)) continue;
      events.push_back(each->second);
      if (points->empty() || points->back().through < each->first)
        points->push_back(chain_.cursor(each->first.unit));
    }
    if (!events.empty()) fetched_.emplace_back(Rows{batch_of(events), points});
  }

  bool is_wanted(const Event& event) const {
    return std::ranges::any_of(request_.wanted.terms(), [&](const sql::Term& term) {
      return std::ranges::all_of(term.fields, [&](const auto& entry) {
        return entry.second.values->contains(entry.first.column == "kind" ? event.kind
                                                                          : event.address);
      });
    });
  }

  Chain& chain_;
  ReadRequest request_;
  Cursor at_;
  std::deque<Message> fetched_;
  bool has_ended_ = false;
};

class FakeSource final : public Source {
 public:
  explicit FakeSource(Chain& chain) : chain_(chain) {}

  const SourceShape& shape() const override { return shape_; }
  Result<SourceBounds> locate(const ScanFilter& /*filter*/, std::stop_token /*stop*/) override {
    TRY(chain_.misbehave());
    return SourceBounds{.last_unit = chain_.head(), .final_unit = chain_.final_block};
  }
  Result<Cursor> surviving(const Cursor& cursor, std::stop_token /*stop*/) override {
    TRY(chain_.misbehave());
    return chain_.surviving(cursor);
  }
  std::unique_ptr<Reader> read(ReadRequest request) override {
    return std::make_unique<FakeReader>(chain_, std::move(request));
  }

 private:
  Chain& chain_;
  SourceShape shape_{.schema = event_schema(),
                     .primary_key = {"id"},
                     .unit_name = "block",
                     .has_blocks = true,
                     .pushdown = Pushdown::kWithTables,
                     .search_columns = {{"kind", 1}, {"address", 2}}};
};

}  // namespace penstock::engine::simulation
