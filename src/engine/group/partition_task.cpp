#include "engine/group/partition_task.h"

#include <algorithm>
#include <utility>

#include <fmt/format.h>

#include "base/active_errors.h"
#include "base/duration.h"
#include "base/retry.h"
#include "base/text/text.h"
#include "engine/monitor/run_stats.h"
#include "engine/runner.h"

namespace penstock::engine {
namespace {

constexpr std::chrono::milliseconds kClaimInterval{250};

const PartitionedSource& partitions_of(const SourceNode& source) {
  return dynamic_cast<const PartitionedSource&>(*source.source);
}

}  // namespace

Shard shard_of(const SourceNode& source, std::int32_t partition) {
  return {fmt::format("{}/{}", source.name, partitions_of(source).name_of(partition)),
          /*moves=*/true};
}

PartitionTask::PartitionTask(const Plan& plan, const SourceNode& source, std::int32_t partition,
                             Membership& membership, const Log& log)
    : plan_(plan),
      source_(source),
      partition_(partition),
      membership_(membership),
      label_("partition " + partitions_of(source).name_of(partition)),
      whole_log_(log),
      log_(log.labelled(label_)),
      run_stats_(std::make_shared<RunStats>(*plan.run_stats)),
      thread_([this](std::stop_token stop) {
        outcome_ = during(hold(std::move(stop)), [&] { return label_; });
        has_ended_ = true;
      }) {}

PartitionTask::~PartitionTask() {
  if (whole_log_.active_errors() != nullptr) whole_log_.active_errors()->resolve(this);
}

// Opening a sink takes the partition from whoever wrote it last, so the group is asked first: a
// process that was frozen may no longer be the owner. If it takes the partition all the same, the
// owner comes by here again, and each goes on from the stored position.
Result<> PartitionTask::hold(std::stop_token stop) {
  do {
    const auto offset =
        TRY(retry(source_.label(), log_, stop, [&] { return membership_.claim(partition_); }));
    if (!offset) continue;
    auto outcome = run_part(part_from(*offset), log_, stop);
    if (!outcome && outcome.error().kind == Error::Kind::kTakenOver) {
      log_.info("another worker has taken it over, so the rows in hand are dropped");
    } else if (!outcome && outcome.error().retry == Retry::kResume) {
      log_.warn("{}; it resumes from what is stored now", outcome.error().describe());
    } else {
      return outcome;
    }
  } while (sleep_for(kClaimInterval, stop));
  return stopped();
}

// The queries keep their hold on the dynamic tables, which are not the part's to open.
Plan PartitionTask::part_from(std::int64_t offset) const {
  Plan part{.name = plan_.name,
            .file = plan_.file,
            .is_applied = plan_.is_applied,
            .has_state_secret = plan_.has_state_secret,
            .resources = plan_.resources,
            .run_stats = run_stats_,
            .transforms = plan_.transforms};
  part.sources.push_back({source_.name, partitions_of(source_).open(partition_, offset, log_),
                          source_.filter, source_.range, source_.batch_rows});
  Shard shard = shard_of(source_, partition_);
  // Rows that a frozen worker sent late would land after its successor's newer ones.
  shard.check_is_held = [this]() -> Result<> {
    if (membership_.is_vouched_for()) return {};
    return fail_for_now("the group has not confirmed lately that this worker holds the partition");
  };
  for (const SinkNode& node : plan_.sinks) {
    if (!node.upstream.contains(source_.name)) continue;
    part.sinks.emplace_back(node).sink = node.sink->for_shard(shard);
  }
  return part;
}

bool PartitionTask::is_running() const { return run_stats_->facts().phase == State::kRunning; }

std::optional<std::int64_t> PartitionTask::confirmed_offset() const {
  const RunStats::Facts facts = run_stats_->facts();
  std::optional<std::int64_t> least;
  for (const SinkNode& node : plan_.sinks) {
    if (!node.upstream.contains(source_.name)) continue;
    if (!facts.sinks.contains(node.name)) return std::nullopt;
    for (const WriterStats& writer : facts.sinks.at(node.name)) {
      const std::int64_t next = writer.checkpoint.at(source_.name).through.unit + 1;
      least = std::min(next, least.value_or(next));
    }
  }
  return least;
}

void PartitionTask::note_end(std::int64_t offset) {
  run_stats_->set_newest(source_.name, offset - 1);
}

void PartitionTask::pass_on_errors() {
  ActiveErrors* whole = whole_log_.active_errors();
  const std::vector<ActiveError> own = log_.active_errors()->current();
  const std::string trouble = own.empty() ? "" : fmt::format("{}: {}", label_, own.front().cause);
  if (whole == nullptr || std::exchange(trouble_, trouble) == trouble) return;
  trouble.empty() ? whole->resolve(this) : whole->report(this, trouble);
}

}  // namespace penstock::engine
