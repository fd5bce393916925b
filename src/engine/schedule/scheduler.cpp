#include "engine/schedule/scheduler.h"

#include <algorithm>
#include <ranges>
#include <tuple>
#include <utility>

#include <fmt/format.h>

#include "engine/plan/pushdown.h"

namespace penstock::engine {
namespace {

// Another source may keep a queue full for hours.
constexpr std::chrono::seconds kLongestWaitForBacklog{60};

// Whether it cannot get its rows without `node`.
bool needs(const Plan& plan, const Subscriber& subscriber, const std::string& node) {
  const auto fills_a_checked = [&](const TableNode& table) {
    return subscriber.checked().contains(table.name) && table.upstream.contains(node);
  };
  return subscriber.input() == node || subscriber.upstream().contains(node) ||
         subscriber.checked().contains(node) || std::ranges::any_of(plan.tables, fills_a_checked);
}

}  // namespace

Scheduler::Scheduler(ReadContext context, Goal goal, std::span<TableFiller* const> tables)
    : context_(std::move(context)), source_{.range = context_.range, .goal = goal} {
  source_.ends_now = context_.plan.job && goal == Goal::kReadOn && !context_.source.range.last_unit;
  context_.on_too_large = [this](const lookup::DynamicTable& table) { report_too_large(table); };
  for (TableFiller* table : tables) subscribers_.push_back({.table = table});
  subscribe(0, tables.size());
}

void Scheduler::admit(const std::shared_ptr<Writers>& sink) {
  const auto is_its = [&](const Subscriber& each) {
    return each.sink && &each.sink->node() == &sink->node();
  };
  const SubscriptionId first = std::ranges::find_if(subscribers_, is_its) - subscribers_.begin();
  const bool is_known = first < subscribers_.size();
  if (is_known && (subscribers_[first].sink == sink || is_in_a_task_[first])) return;
  // A sink that is opened again has as many writers as before.
  const std::vector<Checkpoint>& writers = sink->opened().writers;
  if (!is_known) subscribers_.resize(first + writers.size());
  for (std::size_t i = 0; i < writers.size(); ++i) {
    subscribers_[first + i] =
        Subscriber{.sink = sink, .writer = i, .sent = writers[i].at(context_.source.name)};
    subscribers_[first + i].sent.history.clear();
  }
  subscribe(first, writers.size());
}

void Scheduler::subscribe(SubscriptionId first, std::size_t count) {
  subscriptions_.resize(subscribers_.size());
  is_in_a_task_.resize(subscribers_.size());
  for (SubscriptionId id = first; id < first + count; ++id)
    subscriptions_[id] = subscription_of(id);
}

Subscription Scheduler::subscription_of(SubscriptionId id) const {
  const Subscriber& own = subscribers_[id];
  Subscription subscription{
      .cursor = own.cursor(), .paced_by = own.paced_by(), .is_table = own.table != nullptr};
  if (own.sink) subscription.emit = own.sink->node().emit;
  if (context_.plan.job && source_.goal == Goal::kReadOn)
    subscription.last_unit = source_.range.last_unit;
  for (const auto& [other, each] : std::views::enumerate(subscribers_)) {
    const bool is_sibling = each.sink && own.sink && &each.sink->node() == &own.sink->node();
    const bool is_checked = each.table != nullptr && own.checked().contains(each.input());
    if (&each != &own && (is_sibling || is_checked)) subscription.follows.push_back(other);
  }
  return subscription;
}

Result<std::vector<ReadTask*>> Scheduler::update() {
  std::vector<Read> previous = std::exchange(just_ended_, {});
  for (const ReadTask& task : tasks_) {
    previous.push_back(task.read());
    const Cursor position = task.position();
    for (const SubscriptionId id : task.read().members) subscriptions_[id].cursor = position;
  }
  review_pauses();
  review_pushed_tables();
  std::vector<Read> reads = schedule(subscriptions_, previous, source_);

  for (ReadTask& task : tasks_) {
    // No two reads share a member.
    const auto keeps_it = [&](const Read& read) {
      return read.is_running && read.members == task.read().members;
    };
    if (std::ranges::none_of(reads, keeps_it)) task.interrupt();
  }
  std::vector<ReadTask*> started;
  for (Read& read : reads) {
    // Where those in a task stand is known only once it is over.
    if (std::ranges::any_of(read.all(), [&](SubscriptionId id) { return is_in_a_task_[id]; }))
      continue;
    if (source_.goal == Goal::kLevelWriters && !read.last_unit) {
      return fail(fmt::format("{} now ends before the last block that was written",
                              context_.source.label()),
                  "change `parallelism` and the range in two separate runs");
    }
    started.push_back(&start(std::move(read)));
  }
  return started;
}

void Scheduler::review_pauses() {
  const bool backlog_counts = Clock::now() - last_left_behind_ < kLongestWaitForBacklog;
  for (auto&& [subscriber, subscription, is_in_a_task] :
       std::views::zip(subscribers_, subscriptions_, is_in_a_task_)) {
    if (!subscriber.sink) continue;
    const Writers& sink = *subscriber.sink;
    subscription.is_paused = sink.has_failed();
    if (subscription.is_paused || is_in_a_task || !subscriber.is_left_behind) continue;
    // With a backlog, a slow sink would leave and rejoin at every commit.
    subscriber.is_left_behind = sink.is_blocked() || (backlog_counts && sink.has_backlog());
    subscription.is_paused = subscriber.is_left_behind;
    if (!subscription.is_paused)
      context_.log.info("{} rejoins {}", sink.node().label(), context_.source.label());
  }
  // A table that has failed is tried again with a sink that checks it.
  for (const auto& [id, subscription] : std::views::enumerate(subscriptions_)) {
    if (!subscription.is_table || !subscription.is_paused) continue;
    subscription.is_paused = std::ranges::all_of(sinks_that_follow(id), &Writers::has_failed);
  }
}

// Whoever reads next reports what is wrong with a table or the source.
void Scheduler::review_pushed_tables() {
  bool is_any_pushed = false;
  for (SubscriptionId id = 0; id < subscriptions_.size() && subscriptions_[id].is_table; ++id)
    is_any_pushed |= subscriptions_[id].is_pushed = is_pushed(id);
  if (!is_any_pushed) return;
  if (const auto bounds = context_.source.source->locate(source_.range, context_.stop))
    source_.final_unit = bounds->final_unit;
}

// Only where it could run ahead is the table itself asked.
bool Scheduler::is_pushed(SubscriptionId table) const {
  const auto is_ready = [&](SubscriptionId id) {
    const Subscription& each = subscriptions_[id];
    return !is_in_a_task_[id] && !each.is_paused && !each.has_ended && each.cursor.is_final() &&
           same_place(each.cursor, subscriptions_[table].cursor);
  };
  if (source_.goal != Goal::kReadOn || !is_ready(table)) return false;
  std::set<std::string> inputs;
  for (SubscriptionId id = 0; id < subscriptions_.size(); ++id) {
    const Subscription& each = subscriptions_[id];
    if (is_ready(id) && !each.emit.is_delayed() && each.paced_by == subscriptions_[table].paced_by)
      inputs.insert(subscribers_[id].input());
  }
  const TableNode& node = subscribers_[table].table->node();
  return required_rows(context_.plan, context_.source, inputs).tables().contains(node.name) &&
         is_small_enough_to_push(*node.table, context_.stop);
}

ReadTask& Scheduler::start(Read read) {
  const auto hand_out = [&](const std::vector<SubscriptionId>& ids) {
    std::vector<Subscriber*> subscribers;
    for (const SubscriptionId id : ids) {
      is_in_a_task_[id] = true;
      subscribers.push_back(&subscribers_[id]);
    }
    return subscribers;
  };
  read.is_running = true;
  std::vector<const TableFiller*> ahead;
  for (const SubscriptionId id : tables_ahead_of(read)) ahead.push_back(subscribers_[id].table);
  return tasks_.emplace_back(context_, read, hand_out(read.members), hand_out(read.waiting),
                             std::move(ahead));
}

std::set<SubscriptionId> Scheduler::tables_ahead_of(const Read& read) const {
  std::set<SubscriptionId> tables;
  if (!read.emit.is_delayed() && subscriptions_[read.members.back()].paced_by.empty())
    return tables;
  for (const SubscriptionId id : read.members) tables.insert_range(subscriptions_[id].follows);
  for (const SubscriptionId id : read.all()) tables.erase(id);
  return tables;
}

Result<> Scheduler::finish(ReadTask& task, Result<> outcome) {
  const Read& read = task.read();
  for (const SubscriptionId id : read.all()) take_back(id);
  bool have_any_ended = false;
  for (const SubscriptionId id : read.members) {
    Subscription& member = subscriptions_[id];
    member.dropped_through = task.dropped_through();
    // Those that have met at their last unit still have to be found on one fork.
    member.has_ended = task.has_caught_up() || (task.has_reached_its_end() &&
                                                member.last_unit == read.last_unit && !read.meets);
    have_any_ended |= member.has_ended;
  }
  // A table whose job is over no longer looks for forks by itself.
  if (task.has_outrun_tables()) {
    for (const SubscriptionId id : tables_ahead_of(read)) subscriptions_[id].has_ended = false;
  }
  if (!outcome && outcome.error().retry == Retry::kStopped) outcome = {};
  if (!outcome && holds_sinks(outcome.error())) outcome = hold_those_behind(task, outcome.error());

  just_ended_.push_back({.members = read.members, .waiting = read.waiting});
  tasks_.remove_if([&](const ReadTask& each) { return &each == &task; });
  // Other sources may go on for long. If this fails, it fails again in `close`.
  if (outcome && have_any_ended) std::ignore = save_tables();
  return outcome;
}

void Scheduler::take_back(SubscriptionId id) {
  const Subscriber& subscriber = subscribers_[id];
  Subscription& subscription = subscriptions_[id];
  is_in_a_task_[id] = false;
  // One that is left behind may have missed a rewind.
  subscription.has_ended &=
      !subscriber.is_left_behind && same_place(subscription.cursor, subscriber.cursor());
  subscription.cursor = subscriber.cursor();
  if (!subscriber.is_left_behind || subscriber.sink->has_failed() || context_.stop.stop_requested())
    return;
  context_.log.warn("{} is stuck, so {} goes on without it; it will catch up afterwards",
                    subscriber.sink->node().label(), context_.source.label());
  last_left_behind_ = Clock::now();
}

// A held sink's next try is also one of the failed step.
Result<> Scheduler::hold_those_behind(const ReadTask& task, const Error& error) {
  const auto& [node, from] = task.last_step();
  std::vector<SubscriptionId> hit = task.read().all();
  std::erase_if(hit, [&](SubscriptionId id) {
    return !same_place(subscribers_[id].cursor(), from) ||
           !needs(context_.plan, subscribers_[id], node);
  });
  if (hit.empty()) return std::unexpected(error);
  for (const auto& [id, subscription] : std::views::enumerate(subscriptions_)) {
    const auto& follows = subscription.follows;
    if (!std::ranges::contains(hit, id) &&
        std::ranges::find_first_of(follows, hit) == follows.end())
      continue;
    if (subscription.is_table && sinks_that_follow(id).empty()) return std::unexpected(error);
    subscription.is_paused = true;
    if (!subscription.is_table) subscribers_[id].sink->fail(error);
  }
  return {};
}

std::vector<const Writers*> Scheduler::sinks_that_follow(SubscriptionId table) const {
  std::vector<const Writers*> sinks;
  for (const auto& [subscriber, subscription] : std::views::zip(subscribers_, subscriptions_)) {
    if (subscriber.sink && std::ranges::contains(subscription.follows, table))
      sinks.push_back(subscriber.sink.get());
  }
  return sinks;
}

bool Scheduler::has_stuck_sink() const {
  return std::ranges::any_of(subscribers_, [](const Subscriber& each) {
    return each.is_left_behind && !each.sink->has_failed();
  });
}

Result<> Scheduler::close() {
  const Cursor* last = nullptr;
  for (const Subscription& each : subscriptions_) {
    if (each.has_ended && (last == nullptr || each.cursor.through < last->through))
      last = &each.cursor;
  }
  if (last != nullptr && !last->is_final() && !context_.stop.stop_requested() &&
      !context_.plan.is_rebuild) {
    context_.log.info(
        "{}: {}s {} to {} are not final; running the job again undoes any that are orphaned",
        context_.source.label(), context_.source.source->shape().unit_name,
        last->final_through.unit + 1, last->through.unit);
  }
  return save_tables();
}

Result<> Scheduler::save_tables() {
  for (auto&& [subscriber, subscription, is_in_a_task] :
       std::views::zip(subscribers_, subscriptions_, is_in_a_task_)) {
    if (!subscription.is_table || subscription.is_paused || is_in_a_task) continue;
    TableFiller& table = *subscriber.table;
    TRY(during(table.save(context_.abort), [&] { return table.node().table->label(); }));
  }
  return {};
}

void Scheduler::report_too_large(const lookup::DynamicTable& table) {
  const std::scoped_lock lock(reporting_);
  if (!reported_too_large_.insert(&table).second) return;
  context_.log.info("{} has over {} keys, so {} is not asked for their rows alone", table.label(),
                    kMostPushedKeys, context_.source.label());
}

}  // namespace penstock::engine
