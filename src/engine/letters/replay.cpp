#include "engine/letters/replay.h"

#include <algorithm>
#include <chrono>
#include <map>
#include <optional>
#include <utility>

#include <fmt/format.h>

#include "base/retry.h"

namespace penstock::engine {
namespace {

// A pipeline that is stopped, or held, has not seen the latest reorgs. So the source is asked.
class OrphanCheck {
 public:
  explicit OrphanCheck(const Plan& plan) : plan_(plan) {}

  Result<bool> is_orphaned(const DeadLetter& letter, const Checkpoint& furthest,
                           std::stop_token stop) {
    const auto node = std::ranges::find(plan_.sources, letter.stream, &SourceNode::name);
    const auto cursor = furthest.find(letter.stream);
    if (node == plan_.sources.end() || cursor == furthest.end() ||
        letter.position <= cursor->second.final_through) {
      return false;
    }
    const auto now = std::chrono::steady_clock::now();
    if (!answers_.contains(node->name)) TRY(node->source->locate(node->range, stop));
    Answer& answer = answers_[node->name];
    if (answer.asked != cursor->second || now - answer.time > kFreshFor) {
      answer = {cursor->second, TRY(node->source->surviving(cursor->second, stop)).through, now};
    }
    return answer.surviving < letter.position;
  }

 private:
  static constexpr std::chrono::seconds kFreshFor{1};

  struct Answer {
    Cursor asked;
    Position surviving;
    std::chrono::steady_clock::time_point time;
  };

  const Plan& plan_;
  std::map<std::string, Answer> answers_;  // By source.
};

}  // namespace

Result<> for_each_dead_letter(const SinkNode& sink, const LetterVisitor& visit,
                              std::stop_token stop) {
  for (const auto& store : TRY(sink.sink->dead_letters(stop))) {
    for (std::optional<DeadLetter> last;;) {
      const DeadLetterStore::Page page = TRY(store->read(last, stop));
      if (page.letters.empty()) break;
      for (const DeadLetter& letter : page.letters) TRY(visit(*store, letter, page.furthest));
      last = page.letters.back();
    }
  }
  return {};
}

Result<std::int64_t> count_dead_letters(Sink& sink, std::stop_token stop) {
  std::int64_t count = 0;
  for (const auto& store : TRY(sink.dead_letters(stop))) count += TRY(store->count(stop));
  return count;
}

Result<> replay_dead_letters(
    const Plan& plan, const SinkNode& sink, const RowParser& parse,
    const std::function<void(const DeadLetter&, const ReplayOutcome&)>& report, const Log& log,
    std::stop_token stop) {
  OrphanCheck check(plan);
  const auto replay = [&](DeadLetterStore& store, const DeadLetter& letter,
                          const Checkpoint& furthest) -> Result<> {
    const auto attempt = [&]() -> Result<ReplayOutcome> {
      if (!TRY(check.is_orphaned(letter, furthest, stop))) return store.replay(letter, parse, stop);
      return ReplayOutcome{ReplayOutcome::Kind::kWaiting,
                           "the chain has forked below it; the pipeline removes it when it runs"};
    };
    const std::string what = fmt::format("replaying the row at {}:{} of '{}'", letter.position.unit,
                                         letter.position.index, letter.stream);
    report(letter, TRY(retry_briefly(what, log, stop, attempt)));
    return {};
  };
  return for_each_dead_letter(sink, replay, stop);
}

}  // namespace penstock::engine
