// The scheduler, its read tasks and the SQL, with no thread, between fakes. One seed decides the
// pipeline and everything that happens to it. In the end each sink must equal a model.

#include <gmock/gmock.h>

#include "engine/schedule/scheduler.h"
#include "engine/simulation/fake_sink.h"
#include "engine/simulation/fake_table.h"
#include "engine/world.h"
#include "transforms/throttle/throttle_transform.h"

namespace penstock::engine::simulation {
namespace {

using test::must;

struct SinkShape {
  std::string name;
  std::string where;
  std::vector<std::string> tables;
};

const std::vector<SinkShape> kSinks{
    {"all", "true", {}},
    {"swaps", "kind = 's' AND dynamic_table_check('pools', address)", {"pools"}},
    {"nested", "dynamic_table_check('children', address)", {"pools", "children"}},
    {"watched", "dynamic_table_check('wallets', address)", {"wallets"}},
    {"firsts", "NOT dynamic_table_check('seen', address)", {"seen"}}};

const std::map<std::string, std::string> kTables{
    {"pools", ", sql: \"SELECT child FROM a WHERE kind = 'c'\""},
    {"children",
     ", sql: \"SELECT child FROM a WHERE kind = 'd' AND dynamic_table_check('pools', address)\""},
    {"wallets", ""},
    {"seen", ", visible_from: next_row, sql: SELECT address FROM a"}};

// For each sink in turn.
using Emits = std::vector<std::string>;
const std::vector<Emits> kEmits{{"latest"},
                                {"latest", "finalized", "2"},
                                {"2", "finalized"},
                                {"finalized", "2", "2", "latest"}};

// Where rows pass a throttle, which has no interval here.
enum class Paced : std::uint8_t { kNowhere, kBeforeSomeChecks, kAfterSomeChecks, kBeforeTables };

std::string pipeline_of(unsigned sink_mask, const Emits& emits, Paced paced, bool is_job,
                        bool has_small_batches) {
  const auto throttle = [](const std::string& name, const std::string& from) {
    return fmt::format(
        "  {}: {{type: throttle, from: {}, max_batch_size: 3, min_batch_interval: 0s}}\n", name,
        from);
  };
  std::set<std::string> tables;
  std::string transforms;
  std::string sinks;
  for (const auto& [i, sink] : std::views::enumerate(kSinks)) {
    if ((sink_mask >> i) % 2 == 0) continue;
    tables.insert_range(sink.tables);
    const bool is_before = i % 2 == 0 && paced == Paced::kBeforeSomeChecks;
    const bool is_after = i % 2 == 1 && paced != Paced::kNowhere;
    if (is_before) transforms += throttle(sink.name + "_early", "a");
    transforms += fmt::format(
        "  {}_rows: {{type: sql, primary_key: id, sql: \"SELECT * FROM {} WHERE {}\"}}\n",
        sink.name, is_before ? sink.name + "_early" : "a", sink.where);
    if (is_after) transforms += throttle(sink.name + "_late", sink.name + "_rows");
    sinks += fmt::format("  {0}: {{type: store, from: {0}_{1}, emit: {2}}}\n", sink.name,
                         is_after ? "late" : "rows", emits[i % emits.size()]);
  }
  for (const std::string& table : tables) {
    std::string keys = kTables.at(table);
    if (const auto from = keys.find("FROM a");
        paced == Paced::kBeforeTables && from != std::string::npos) {
      keys.replace(from + 5, 1, table + "_early");
      transforms += throttle(table + "_early", "a");
    }
    transforms += fmt::format(
        "  {0}: {{type: dynamic_table, backend_type: InMemory, backend_entity_name: {0}{1}}}\n",
        table, keys);
  }
  return fmt::format(
      "name: test\njob: {}\nsources: {{a: {{type: chain{}}}}}\ntransforms:\n{}sinks:\n{}", is_job,
      has_small_batches ? ", batch_size: 2" : "", transforms, sinks);
}

// What is in no process, and so outlasts a kill.
struct Outside {
  Dice dice;
  Chain chain;
  std::map<std::string, StoredTable> tables;
  std::map<std::string, StoredRows> sinks;
  std::map<std::string, int> watched_since;  // By the chain's clock, or INT32_MAX once removed.
  std::int64_t first_block = 0;
  std::map<std::string, int> seen;  // How often each thing of note has happened, in all schedules.
};

// One run's reading and writing.
class Process {
 public:
  // It serves `only`, if given, and brings that sink's writers level.
  Process(Outside& outside, const Plan& plan, const SinkNode* only = nullptr)
      : outside_(outside), dice_(outside.dice), is_job_(plan.job || only != nullptr) {
    const SourceNode& source = plan.sources.front();
    std::vector<TableFiller*> tables;
    for (const TableNode& node : plan.tables) {
      if (node.upstream.empty() || (only != nullptr && !only->checked.contains(node.name)))
        continue;
      tables.push_back(
          &fillers_.emplace_back(must(TableFiller::resume(node, source, {}, false, {}, {}))));
    }
    if (plan.job && only == nullptr) range_.last_unit = outside.chain.head();
    scheduler_.emplace(ReadContext{plan, source, range_},
                       only != nullptr ? Goal::kLevelWriters : Goal::kReadOn, tables);
    for (const SinkNode& node : plan.sinks) {
      if (only == nullptr || &node == only) sinks_.push_back(open(node));
    }
    update();
  }

  bool has_ended() const { return is_job_ && tasks_.empty() && !scheduler_->has_stuck_sink(); }

  void act() {
    const auto what = dice_.between(1, 10);
    if (what <= 6 && !tasks_.empty()) return step(dice_.one_of(tasks_));
    if (what <= 9) return dice_.one_of(sinks_)->work_a_little();
    update();
  }

  void upset_a_sink() {
    std::shared_ptr<FakeWriters>& sink = dice_.one_of(sinks_);
    if (sink->has_failed() && !is_job_) return reopen(sink);
    if (dice_.one_in(3)) return sink->fail({});
    sink->is_stuck = !sink->is_stuck;
  }

  // With no more upsets, until the job has ended or `is_done`.
  void settle(const std::function<bool()>& is_done = [] { return false; }) {
    for (int round = 0; !has_ended() && !is_done(); ++round) {
      require(round < 2000, "the sinks never catch up");
      for (std::shared_ptr<FakeWriters>& sink : sinks_) {
        if (sink->has_failed() && !is_job_) reopen(sink);
        sink->is_stuck = false;
      }
      update();
      for (int i = 0; i < 4 && !tasks_.empty(); ++i) step(dice_.one_of(tasks_));
      for (const auto& sink : sinks_) sink->drain();
    }
  }

  // The chain may have moved on since, but all that work must end at one block.
  void finish_job() {
    settle();
    std::map<std::set<std::string>, std::optional<Cursor>> ends;
    for (const auto& sink : sinks_) {
      if (sink->has_failed()) continue;
      sink->drain();
      if (sink->node().emit.is_delayed()) continue;
      std::optional<Cursor>& end = ends[sink->node().paced_by];
      for (const Checkpoint& writer : outside_.sinks.at(sink->node().name).state.writers) {
        if (!end) end = writer.at(kStream);
        require(end->through.unit == range_.last_unit && same_place(*end, writer.at(kStream)),
                "a job ended with its writers apart");
      }
    }
  }

 private:
  std::shared_ptr<FakeWriters> open(const SinkNode& node) const {
    return std::make_shared<FakeWriters>(node, outside_.sinks.at(node.name), outside_.chain);
  }

  void note(const char* what, bool has_happened) { outside_.seen[what] += has_happened ? 1 : 0; }

  void reopen(std::shared_ptr<FakeWriters>& sink) {
    ++outside_.seen["a held sink opened again"];
    sink = open(sink->node());
  }

  void update() {
    for (const auto& sink : sinks_) scheduler_->admit(sink);
    for (ReadTask* task : must(scheduler_->update())) {
      tasks_.push_back(task);
      const Read& read = task->read();
      note("reads side by side", tasks_.size() > 1);
      note("a read up to those that wait", read.meets.has_value());
      note("a delayed read up to a table",
           read.emit.is_delayed() && read.last_unit && !is_job_ && !read.meets);
      note("tables ahead of the sinks", read.runs_ahead);
      note("rows read again for a new key", read.dropped_through.has_value());
    }
  }

  void step(ReadTask* task) {
    auto goes_on = task->step();
    if (goes_on ? *goes_on : goes_on.error().retry == Retry::kBackoff) return;
    note("a lasting failure", !goes_on);
    std::erase(tasks_, task);
    must(scheduler_->finish(*task, goes_on.transform([](bool /*goes_on*/) {})));
    note("a sink left behind", scheduler_->has_stuck_sink());
    update();
  }

  Outside& outside_;
  Dice& dice_;
  bool is_job_;
  ScanFilter range_{outside_.first_block};
  std::deque<TableFiller> fillers_;
  std::vector<std::shared_ptr<FakeWriters>> sinks_;
  std::optional<Scheduler> scheduler_;
  std::vector<ReadTask*> tasks_;
};

class Simulation {
 public:
  const std::map<std::string, int>& seen() const { return outside_.seen; }

  void run(std::uint64_t seed) {
    begin(seed);
    for (auto upsets = dice_.between(5, 40); upsets > 0; --upsets) {
      upset();
      for (auto acts = dice_.between(0, 12); acts > 0; --acts) process_->act();
    }
    chain_.is_calm = true;
    mend_tables();
    if (plan_->job) {
      process_->finish_job();
      start();
    }
    process_->settle([&] { return !plan_->job && are_all_at_the_head(); });
    require(are_all_at_the_head(), "the job ended early");
    for (const SinkNode& sink : plan_->sinks) compare_with_model(sink.name, sink.emit);
  }

 private:
  void begin(std::uint64_t seed) {
    process_.reset();
    dice_ = Dice(seed);
    chain_ = {.dice = &dice_, .distinct_keys = dice_.between(2, 25)};
    for (const std::string& table : std::views::keys(kTables)) outside_.tables[table] = {};
    for (const SinkShape& sink : kSinks) outside_.sinks[sink.name] = {};
    outside_.watched_since.clear();
    chain_.mine(dice_.between(1, dice_.one_in(2) ? 3000 : 10));
    chain_.final_block = std::max<std::int64_t>(-1, chain_.head() - dice_.between(0, 9));
    outside_.first_block = dice_.one_in(5) ? dice_.between(0, chain_.head()) : 0;
    // Most have no sink that needs every row, or nothing would be pushed down.
    sink_mask_ = dice_.one_in(3) ? dice_.between(1, 31) : 2 * dice_.between(1, 7);
    emits_ = dice_.one_in(2) ? kEmits.front() : dice_.one_of(kEmits);
    paced_ = dice_.one_in(3) ? static_cast<Paced>(dice_.between(1, 3)) : Paced::kNowhere;
    start();
  }

  void upset() {
    const auto what = dice_.between(1, 100);
    if (what <= 25) return chain_.mine(dice_.between(1, 3));
    if (what <= 33) return chain_.mine(dice_.between(50, 2500));
    if (what <= 48) return chain_.fork();
    if (what <= 60) {
      chain_.final_block = std::max(chain_.final_block, chain_.head() - dice_.between(0, 9));
    } else if (what <= 72) {
      edit_watchlist();
    } else if (what <= 86) {
      process_->upset_a_sink();
    } else if (what <= 91) {
      const bool breaks = dice_.one_in(2);
      mend_tables();
      dice_.one_of(outside_.tables).second.is_broken = breaks;
    } else {
      edit_pipeline();
      start();
    }
  }

  void mend_tables() {
    for (StoredTable& table : std::views::values(outside_.tables)) table.is_broken = false;
  }

  void edit_watchlist() {
    const std::string key = chain_.some_key();
    auto& keys = outside_.tables["wallets"].keys;
    const bool is_new = keys.erase(key) == 0;
    if (is_new) keys[key] = {lookup::Presence::kAlways};
    outside_.watched_since[key] = is_new ? chain_.clock : INT32_MAX;
  }

  void edit_pipeline() {
    process_.reset();
    const unsigned edited = sink_mask_ ^ (1U << dice_.between(0, 4));
    if (edited != 0 && dice_.one_in(2)) sink_mask_ = edited;
    if (dice_.one_in(6)) dice_.one_of(outside_.sinks).second = {};
    if (auto& [name, table] = dice_.one_of(outside_.tables); name != "wallets" && dice_.one_in(3))
      table = {.takeover = {table.takeover.progress, true}};
  }

  // Kills the process before, with all that it had not committed.
  void start() {
    process_.reset();
    mend_tables();
    plan_ = &plan_of(pipeline_of(sink_mask_, emits_, paced_, chain_.is_calm || dice_.one_in(4),
                                 dice_.one_in(4)));
    for (const SinkNode& sink : plan_->sinks) {
      if (dice_.one_in(3)) set_writers(sink, dice_.between(1, 3));
    }
    process_.emplace(outside_, *plan_);
  }

  void set_writers(const SinkNode& sink, std::size_t count) {
    StoredRows& stored = outside_.sinks.at(sink.name);
    if (!stored.is_level()) {
      ++outside_.seen["writers brought level"];
      Process(outside_, *plan_, &sink).settle();
      require(stored.is_level(), "the writers were not brought level");
    }
    stored.state.routing.writers = count;
    stored.state.writers = std::vector(count, stored.state.writers.front());
  }

  const Plan& plan_of(const std::string& text) {
    if (const auto known = plans_.find(text); known != plans_.end()) return known->second;
    const Connectors connectors{
        .sources = {{"chain",
                     {},
                     [&](const NodeContext&) { return std::make_unique<FakeSource>(chain_); }}},
        .transforms = {transforms::sql_transform(), transforms::throttle_transform()},
        .sinks = {{"store", {}, [&](const NodeContext&, const SinkInput& input) {
                     return std::make_unique<scripted::StoreSink>(unopened_, input.primary_key);
                   }}}};
    const Environment environment({{"PENSTOCK_HOME", "/nonexistent"}});
    PlanOptions options{connectors, environment};
    options.make_table = [&](const NodeContext& node, const lookup::Feeders& /*feeders*/) {
      lookup::DynamicTable::Options table;
      if (node.name == "seen") table.visible_from = lookup::VisibleFrom::kNextRow;
      return std::make_shared<lookup::DynamicTable>(
          node.name, std::make_unique<FakeStore>(outside_.tables.at(node.name)), table, Log());
    };
    Diagnostics diagnostics;
    auto plan = make_plan(text, options, diagnostics);
    if (!plan) throw std::runtime_error(diagnostics.render("test", text));
    return plans_.emplace(text, *std::move(plan)).first->second;
  }

  bool are_all_at_the_head() const {
    return std::ranges::all_of(plan_->sinks, [&](const SinkNode& sink) {
      const StoredRows& stored = outside_.sinks.at(sink.name);
      const std::int64_t newest = chain_.newest_for(sink.emit);
      return stored.is_level() &&
             (newest < outside_.first_block ||
              same_place(stored.state.writers.front().at(kStream), chain_.cursor(newest)));
    });
  }

  // A key that the pipeline finds counts from its block. One that a user adds must count for the
  // blocks mined afterwards, and may for earlier ones.
  void compare_with_model(const std::string& sink, Emit emit) const {
    std::vector<const Event*> events(std::from_range, std::views::values(chain_.events));
    std::erase_if(events, [&](const Event* each) {
      return each->position.unit < outside_.first_block ||
             each->position.unit > chain_.newest_for(emit);
    });
    const auto is_created = [&](const Event* row, const auto& by) {
      return std::ranges::any_of(events, [&](const Event* each) {
        return each->child == row->address && each->position.unit <= row->position.unit && by(each);
      });
    };
    const auto makes_pool = [](const Event* each) { return each->kind == "c"; };
    const auto makes_child = [&](const Event* each) {
      return each->kind == "d" && is_created(each, makes_pool);
    };

    const std::vector<const Event*>& rows = outside_.sinks.at(sink).rows;
    std::set<std::string> addresses;
    std::size_t found = 0;
    for (const Event* event : events) {
      const bool is_there = std::ranges::contains(rows, event);
      found += is_there ? 1 : 0;
      bool is_owed = true;
      if (sink == "swaps") is_owed = event->kind == "s" && is_created(event, makes_pool);
      if (sink == "nested") is_owed = is_created(event, makes_child);
      if (sink == "firsts") is_owed = addresses.insert(event->address).second;
      if (sink == "watched") {
        const auto since = outside_.watched_since.find(event->address);
        is_owed =
            since != outside_.watched_since.end() && (is_there || since->second < event->mined_at);
      }
      if (is_there == is_owed) continue;
      require(false, fmt::format("'{}' {} a row of block {}", sink,
                                 is_owed ? "lacks" : "should not have", event->position.unit));
    }
    require(found == rows.size(), fmt::format("'{}' has an orphan", sink));
  }

  Outside outside_;
  Dice& dice_ = outside_.dice;
  Chain& chain_ = outside_.chain;
  scripted::Store unopened_;
  std::map<std::string, Plan> plans_;  // By their text.
  unsigned sink_mask_ = 0;
  Emits emits_;
  Paced paced_ = Paced::kNowhere;
  const Plan* plan_ = nullptr;
  std::optional<Process> process_;
};

TEST(Simulation, EverySinkEndsEqualToTheModel) {
  const std::uint64_t first = test::number_from_environment("PENSTOCK_TEST_SEED", 1);
  const std::uint64_t count = test::number_from_environment("PENSTOCK_TEST_SCHEDULES", 3000);
  Simulation simulation;
  for (std::uint64_t seed = first; seed < first + count; ++seed) {
    try {
      simulation.run(seed);
    } catch (const std::exception& failure) {
      FAIL() << failure.what()
             << "; replay with PENSTOCK_TEST_SCHEDULES=1 PENSTOCK_TEST_SEED=" << seed;
    }
  }
  fmt::println("{} schedules, with {}", count, fmt::join(simulation.seen(), ", "));
  if (count < 1000) return;
  EXPECT_THAT(simulation.seen(), testing::SizeIs(9));
  EXPECT_THAT(simulation.seen(),
              testing::Each(testing::Pair(testing::_, testing::Gt(count / 100))));
}

}  // namespace
}  // namespace penstock::engine::simulation
