#include "engine/estimate/sampler.h"

#include <algorithm>
#include <chrono>
#include <numeric>
#include <optional>
#include <utility>

#include "base/retry.h"

namespace penstock::engine {
namespace {

// A stretch has cost enough when it has reached any of these, in so many batches at least.
constexpr double kStretchCalls = 150;
constexpr double kStretchBytes = 24e6;
constexpr double kStretchRows = 100'000;
constexpr double kStretchSeconds = 10;
constexpr int kStretchBatches = 4;
constexpr double kStretchesWorthFewerBatches = 4;
// A reader begins with small requests and many checks, so this share does not count for its rates.
constexpr double kWarmUp = 0.3;

constexpr std::int64_t kPartsSampled = 4;
constexpr int kFailuresInARow = 4;

// In stretches.
double effort_of(const Amounts& read, const std::string& source) {
  using enum Amounts::Kind;
  return std::max({read.total(kCalls) / kStretchCalls, read.total(kReplyBytes) / kStretchBytes,
                   read.of(kRows, source) / kStretchRows, read.total(kSeconds) / kStretchSeconds});
}

// Rows are as dense in the warm-up as after it, so all of them count.
Amounts rates_of(const Amounts& read, const Amounts& warm_up) {
  using enum Amounts::Kind;
  Amounts steady = read;
  steady.add(warm_up, -1);
  Amounts rates;
  for (const auto kind : {kBlocks, kSeconds, kCalls, kReplyBytes, kRows, kRowBytes}) {
    const Amounts& base = kind == kRows || kind == kRowBytes ? read : steady;
    for (const auto& [name, amount] : base.by_name(kind))
      rates.add(kind, name, amount / base.total(kBlocks));
  }
  return rates;
}

}  // namespace

// Calls that are under way are for blocks still to come.
Amounts Sampler::traffic() const {
  Amounts amounts;
  for (const CallTally& tally : observed_.news().calls) {
    amounts.add(Amounts::Kind::kCalls, tally.method, static_cast<double>(tally.ended));
    amounts.add(Amounts::Kind::kReplyBytes, tally.method, static_cast<double>(tally.bytes));
  }
  const std::chrono::duration<double> now = std::chrono::steady_clock::now().time_since_epoch();
  amounts.add(Amounts::Kind::kSeconds, "", now.count());
  return amounts;
}

Result<Sampler::Stretch> Sampler::read_stretch(std::int64_t first, std::int64_t last,
                                               double most_stretches) {
  const Amounts before = traffic();
  Amounts counts;
  Amounts warm_up;
  int batches = 0;
  int warm_up_batches = 0;
  Cursor cursor{.through = Position::end_of(first - 1)};
  std::optional<Batch> rows;
  std::unique_ptr<Reader> reader;
  // Takes one message. True if that has completed some blocks.
  const auto advance = [&]() -> Result<bool> {
    if (!reader) {
      reader = source_.source->read({.after = cursor,
                                     .filter = {first, last},
                                     .ends = true,
                                     .wanted = wanted_,
                                     .emit = emit_});
    }
    auto message = TRY(reader->next(stop_));
    if (!message) return fail(source_.label() + " has ended early");
    if (auto* some = std::get_if<Rows>(&*message)) rows = std::move(some->batch);
    const auto* progress = std::get_if<Progress>(&*message);
    if (progress == nullptr || progress->cursor.through <= cursor.through) return false;
    if (rows) TRY(run_.pass(source_, nodes_, *std::exchange(rows, std::nullopt), counts));
    counts.add(Amounts::Kind::kBlocks, "",
               static_cast<double>(progress->cursor.through.unit - cursor.through.unit));
    cursor = progress->cursor;
    return true;
  };

  Backoff backoff(log_);
  for (int failures = 0;;) {
    auto moved = advance();
    if (!moved) {
      reader.reset();
      rows.reset();
      if (++failures == kFailuresInARow) return std::unexpected(std::move(moved).error());
      TRY(backoff.wait_after(std::move(moved).error(), stop_));
      continue;
    }
    if (!*moved) continue;
    failures = 0;
    backoff.reset();
    Stretch stretch{.read = traffic(), .unread = last - cursor.through.unit};
    stretch.read.add(before, -1);
    stretch.read.add(counts);
    const double effort = effort_of(stretch.read, source_.name);
    if (++batches; warm_up_batches == 0 && batches > 1 && effort >= kWarmUp) {
      warm_up = stretch.read;
      warm_up_batches = batches;
    }
    if (stretch.unread > 0) {
      const int least = effort < kStretchesWorthFewerBatches ? kStretchBatches : 1;
      if (warm_up_batches == 0 || batches < warm_up_batches + least ||
          effort < effort_of(warm_up, source_.name) + (1 - kWarmUp)) {
        continue;
      }
      stretch.per_block = rates_of(stretch.read, warm_up);
      Amounts whole = stretch.read;
      whole.add(stretch.per_block, static_cast<double>(stretch.unread));
      if (effort_of(whole, source_.name) <= most_stretches) continue;
    }
    sampled_.add(stretch.read);
    return stretch;
  }
}

// The stretch begins in the middle, since chains grow busier.
Result<Amounts> Sampler::estimate_part(std::int64_t first, std::int64_t last) {
  Amounts amounts;
  while (first <= last) {
    const std::int64_t middle =
        amounts.total(Amounts::Kind::kBlocks) > 0 ? first : std::midpoint(first, last);
    const Stretch stretch = TRY(read_stretch(middle, last, 1));
    if (stretch.unread > 0) {
      amounts.add(stretch.per_block, static_cast<double>(last - first + 1));
      break;
    }
    amounts.add(stretch.read);
    last = middle - 1;
  }
  return amounts;
}

Result<Amounts> Sampler::estimate(std::int64_t first, std::int64_t last, double most_stretches) {
  if (first > last) return Amounts();
  const Stretch start = TRY(read_stretch(first, last, most_stretches));
  Amounts amounts = start.read;
  std::int64_t next = last - start.unread + 1;
  for (std::int64_t parts = kPartsSampled; parts > 0; --parts) {
    const std::int64_t size = (last - next + 1) / parts;
    amounts.add(TRY(estimate_part(next, next + size - 1)));
    next += size;
  }
  return amounts;
}

}  // namespace penstock::engine
