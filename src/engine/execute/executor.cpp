#include "engine/execute/executor.h"

#include <algorithm>
#include <map>
#include <ranges>
#include <utility>

#include <fmt/format.h>

#include "base/retry.h"
#include "engine/execute/live_keys.h"
#include "engine/execute/lost_changes.h"
#include "engine/execute/pacer.h"
#include "engine/monitor/run_stats.h"
#include "engine/plan/pushdown.h"
#include "engine/write/batcher.h"
#include "lookup/check_function.h"

namespace penstock::engine {
namespace {

// What the subscribers that stand at one cursor need done.
struct Needs {
  std::set<std::string> outputs;  // The nodes whose rows they take.
  std::set<std::string_view> transforms;
  std::set<std::string_view> checked;
  std::map<std::string_view, TableFiller*> tables;
  std::map<std::string_view, lookup::DynamicTable*> replayed;  // Deduplicating, and further on.
};

Needs needs_at(const ReadContext& context, Subscribers members, const Cursor& from) {
  Needs needs;
  for (const Subscriber* each : members) {
    // Those that take one node's rows need the same.
    if (!same_place(each->cursor(), from) || !needs.outputs.insert(each->input()).second) continue;
    needs.transforms.insert_range(each->upstream());
    needs.checked.insert_range(each->checked());
    if (each->table != nullptr) needs.tables.emplace(each->input(), each->table);
  }
  for (const TableNode& node : context.plan.tables) {
    if (needs.checked.contains(node.name) && !needs.tables.contains(node.name) &&
        node.upstream.contains(context.source.name) &&
        node.table->options().visible_from == lookup::VisibleFrom::kNextRow) {
      needs.transforms.insert_range(node.upstream);
      needs.outputs.insert(node.name);
      needs.replayed.emplace(node.name, node.table.get());
    }
  }
  return needs;
}

// A source's rows between two cursors, on their way through the transforms.
struct Passage {
  Cursor from;
  Progress progress;
  std::optional<Rows> rows;
  sql::Inputs outputs;   // So far.
  std::size_t next = 0;  // Of the plan's transforms.
};

// One attempt at running the transforms that are needed, up to one whose rows have to wait. Each
// table gets its keys as soon as its query has run, so that the later ones see them; a second
// attempt finds it moved on. Empty if a table outgrew the pushed filter.
Result<std::optional<Passage>> run_transforms(Executor& executor, Subscribers members,
                                              Passage passage, const PushedFilter& pushed,
                                              LiveKeys& keys) {
  const Plan& plan = executor.context.plan;
  const SourceNode& source = executor.context.source;
  const std::stop_token& stop = executor.context.stop;
  const Needs needs = needs_at(executor.context, members, passage.from);
  const std::optional<Rows>& rows = passage.rows;
  const Cursor& to = passage.progress.cursor;
  sql::Inputs& outputs = passage.outputs;
  Replays& replays = executor.replays;
  sql::EvalContext context(stop);
  lookup::moment_of(context) = executor.as_of;
  pushed.limit_checks(context);
  bool is_outgrown = false;
  executor.step = {source.name, passage.from};
  TRY(keys.lock(needs.checked, pushed, executor.step.node, stop));
  if (rows) TRY(keys.prepare(context, pushed, executor.step.node));
  executor.step.node = source.name;
  if (rows) source.source->introduce(rows->batch, /*is_background=*/false, context);
  if (rows && passage.next == 0) {
    outputs.emplace(source.name, rows->batch);
    if (source.filter) {
      outputs[source.name] = TRY(during(source.filter->run(outputs, context),
                                        [&] { return "the filter of " + source.label(); }));
    }
  }
  const std::size_t first = passage.next;
  for (passage.next = 0; passage.next < plan.transforms.size(); ++passage.next) {
    const TransformNode& node = plan.transforms[passage.next];
    const std::string& name = node.name;
    executor.step.node = name;
    const auto fill = [&](TableFiller& filler) -> Result<> {
      replays.erase(name);
      if (!rows) return filler.advance({}, to, stop);
      const Batch found = TRY(node.transform->run(outputs, context));
      plan.run_stats->row_counter(name).count(found);
      const lookup::DynamicTable& table = *filler.node().table;
      lookup::FoundKeys found_keys(found, table.options().ignore_case);
      TRY(found_keys.read_values(table.columns(), found, context));
      is_outgrown = pushed.is_outgrown_by(name, found_keys.keys());
      return filler.advance(found_keys, to, stop);
    };
    const auto replay = [&](lookup::DynamicTable& table) -> Result<> {
      const Batch found = TRY(node.transform->run(outputs, context));
      return replays[name].prepare(table, {found, table.options().ignore_case}, context);
    };
    // A replay lives in the context, so it is also needed again after a wait.
    if (rows && needs.replayed.contains(name)) {
      lookup::DynamicTable& table = *needs.replayed.at(name);
      TRY(during(replay(table), [&] { return table.label(); }));
    } else if (passage.next < first) {
      continue;
    } else if (needs.tables.contains(name)) {
      TableFiller& filler = *needs.tables.at(name);
      TRY(during(fill(filler), [&] { return filler.node().table->label(); }));
      if (is_outgrown) return std::nullopt;
    } else if (rows && needs.transforms.contains(name)) {
      const auto input = node.pacer ? outputs.find(node.inputs.front()) : outputs.end();
      if (input != outputs.end() && input->second.size() > 0) break;
      Batch output = TRY(during(executor.spreaders[name].run(node, outputs, context),
                                [&] { return node.label(); }));
      if (output.size() > 0) outputs.emplace(name, std::move(output));
    }
  }
  return passage;
}

// The commits that would each have as many of the transform's rows as its pace allows.
std::vector<Commit> cuts_for(const TransformNode& node, const Passage& whole) {
  Batcher cutter({.max_rows = node.pacer->pace().rows}, {{whole.progress.stream, whole.from}});
  std::vector<Commit> cuts = cutter.add(
      Rows{whole.outputs.at(node.inputs.front()), whole.rows->resume_points}, whole.progress);
  if (cutter.has_work()) cuts.push_back(cutter.flush());
  return cuts;
}

Passage part_of(const Passage& whole, const Commit& cut) {
  const std::string& stream = whole.progress.stream;
  const Cursor& from = cut.previous.at(stream);
  const Cursor& to = cut.checkpoint.at(stream);
  const Batch& rows = whole.rows->batch;
  const std::int64_t first = rows.count_through(from.through);
  return {
      from,
      {stream, to, whole.progress.caught_up && same_place(to, whole.progress.cursor)},
      Rows{rows.slice(first, rows.count_through(to.through) - first), whole.rows->resume_points},
      rows_between(whole.outputs, from.through, to.through),
      whole.next};
}

// One batch for each writer, or none at all.
Result<std::vector<Batch>> share_of(const Writers& sink, const sql::Inputs& outputs,
                                    const std::optional<Rows>& rows, const std::string& stream) {
  const SinkNode& node = sink.node();
  std::optional<Batch> output;
  if (outputs.contains(node.from)) output = outputs.at(node.from);
  if (node.lost_changes && rows) {
    output = TRY(during(with_lost_changes(*node.lost_changes, rows->batch, std::move(output)),
                        [&] { return node.label(); }));
  }
  if (!output || output->size() == 0) return {};
  const Batch& batch = *output;
  // It gets no row from before it began, even after a rewind.
  const std::int64_t early = batch.count_through(sink.opened().origin.at(stream).through);
  return during(
      sink.opened().routing.split(early == 0 ? batch : batch.slice(early, batch.size() - early)),
      [&] { return sink.node().label(); });
}

// Calls `send` with each sink and its writers among `subscribers`. The others go on without a sink
// that takes no more; false if there was one.
bool send_to_each_sink(Subscribers subscribers,
                       const std::function<Result<>(Writers&, Subscribers)>& send) {
  const auto share_a_sink = [](auto* left, auto* right) { return left->sink == right->sink; };
  bool have_all_taken = true;
  for (const Subscribers writers : subscribers | std::views::chunk_by(share_a_sink)) {
    Subscriber& first = *writers.front();
    if (!first.sink) continue;
    auto sent = send(*first.sink, writers);
    if (sent) continue;
    have_all_taken = false;
    first.is_left_behind = true;
    if (sent.error().retry != Retry::kStopped) first.sink->fail(std::move(sent).error());
  }
  return have_all_taken;
}

// Takes one batch to the members.
class Courier {
 public:
  Courier(Executor& executor, Subscribers members, const PushedFilter& pushed)
      : executor_(executor), context_(executor.context), members_(members), pushed_(pushed) {}

  Result<bool> deliver(const Passage& start) {
    const std::optional<Passage> passage = TRY(judge(start));
    if (!passage) return false;
    const Serials serials =
        keys_.give({start.from.through.unit + 1, start.progress.cursor.through.unit});
    if (passage->next == context_.plan.transforms.size()) return send(*passage, serials);
    const TransformNode& node = context_.plan.transforms[passage->next];
    for (const Commit& cut : cuts_for(node, *passage)) {
      const Passage part = TRY(run_at_pace(node, part_of(*passage, cut)));
      if (!TRY(executor_.is_still_valid(part.progress.cursor)) || !TRY(deliver(part))) return false;
    }
    return true;
  }

 private:
  // Waiting here, while a dynamic table's database is away, saves fetching the rows again.
  Result<std::optional<Passage>> judge(const Passage& start) {
    std::optional<Error> doubt;
    const auto attempt = [&]() -> Result<std::optional<Passage>> {
      for (;;) {
        auto judged = run_transforms(executor_, members_, start, pushed_, keys_);
        if (!judged && judged.error().kind == Error::Kind::kReadAgain) {
          doubt = std::move(judged).error();
          return std::nullopt;
        }
        if (judged || !TRY(keys_.admit_strays(context_.stop))) return judged;
      }
    };
    auto judged = retry({}, context_.log, context_.stop, attempt);
    if (doubt) return std::unexpected(*std::move(doubt));
    return judged;
  }

  // It holds no table's lock, so it keeps no other task waiting.
  Result<Passage> run_at_pace(const TransformNode& node, Passage part) {
    executor_.step = {node.name, part.from};
    TRY(node.pacer->wait_for_turn(part.outputs.at(node.inputs.front()).size(),
                                  executor_.interrupt));
    sql::EvalContext context(context_.stop);
    Batch output =
        TRY(during(node.transform->run(part.outputs, context), [&] { return node.label(); }));
    if (output.size() > 0) part.outputs.emplace(node.name, std::move(output));
    // Or a writer would gather what was spaced out.
    part.progress.caught_up |= node.pacer->pace().interval.count() > 0;
    ++part.next;
    return part;
  }

  bool send(const Passage& passage, const Serials& serials) {
    const auto& [from, progress, rows, outputs, next] = passage;
    for (const auto& [node, batch] : outputs)
      context_.plan.run_stats->row_counter(node).count(batch);
    executor_.step.node = context_.source.name;
    return send_to_each_sink(members_, [&](Writers& sink, Subscribers writers) -> Result<> {
      std::vector<Batch> parts = TRY(share_of(sink, outputs, rows, context_.source.name));
      for (Subscriber* each : writers) {
        Delivery delivery{.progress = progress, .serials = serials};
        if (!parts.empty() && parts[each->writer].size() > 0)
          delivery.rows = Rows{std::move(parts[each->writer]), rows->resume_points};
        TRY(sink.send(each->writer, std::move(delivery), executor_.patience));
        each->sent = progress.cursor;
      }
      return {};
    });
  }

  Executor& executor_;
  const ReadContext& context_;
  Subscribers members_;
  const PushedFilter& pushed_;
  LiveKeys keys_{context_.plan, context_.source};
};

}  // namespace

sql::Condition Executor::required_by(Subscribers members, const Cursor& from) const {
  return required_rows(context.plan, context.source, needs_at(context, members, from).outputs);
}

bool Executor::would_wait(Subscribers members) const {
  return std::ranges::any_of(context.plan.transforms, [&](const TransformNode& node) {
    return members.back()->paced_by().contains(node.name) && !node.pacer->is_due();
  });
}

Result<bool> Executor::deliver(Subscribers members, const Cursor& from,
                               const std::optional<Rows>& rows, const Progress& progress,
                               const PushedFilter& pushed) {
  return Courier(*this, members, pushed).deliver({from, progress, rows});
}

Result<bool> Executor::rewind(Subscribers subscribers, const Cursor& from, const Cursor& to) {
  const SourceNode& source = context.source;
  context.log.warn("{}: reorganisation; going back from {} {} to {}", source.label(),
                   source.source->shape().unit_name, from.through.unit, to.through.unit);
  std::vector<Subscriber*> orphaned(std::from_range, subscribers);
  std::erase_if(orphaned,
                [&](const Subscriber* each) { return !same_place(each->cursor(), from); });
  const auto rewind_all = [&](Replays& all) {
    for (lookup::Replay& replay : std::views::values(all)) replay.rewind(to.through);
  };
  rewind_all(replays);
  for (Subscriber* each : orphaned) rewind_all(each->replays);
  const bool have_all_taken =
      send_to_each_sink(orphaned, [&](Writers& sink, Subscribers writers) -> Result<> {
        for (Subscriber* each : writers) {
          TRY(sink.send(each->writer, Rewind{source.name, to}, patience));
          each->sent = to;
        }
        return sink.finish_rewinds(source, patience, context.stop);
      });
  for (Subscriber* each : orphaned) {
    if (each->table == nullptr) continue;
    step = {each->input(), from};
    TRY(retry(each->table->node().table->label(), context.log, context.stop,
              [&] { return each->table->rewind(to, context.stop); }));
  }
  return have_all_taken;
}

}  // namespace penstock::engine
