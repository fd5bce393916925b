#include "engine/history/scan.h"

#include <algorithm>
#include <chrono>
#include <cstdlib>
#include <deque>
#include <utility>

#include <fmt/format.h>

#include "engine/execute/pushed_filter.h"
#include "engine/history/payment.h"

namespace penstock::engine {
namespace {

using lookup::Interval;
using lookup::Intervals;
using lookup::Region;

// Live rows wait while a writer commits history.
constexpr std::int64_t kRowsPerPayment = 2000;
// A node that serves few blocks at a time must not cost a commit for each of its answers.
constexpr std::chrono::milliseconds kBetweenSmallPayments{200};
// Of blocks that are not final. Any older ones wait for the next scan.
constexpr std::size_t kMostBytesHeld = std::size_t{32} << 20U;
// Enough to find several keys among thousands. Beyond it, the fault is hardly a key's.
constexpr int kMostSplits = 100;
constexpr std::chrono::seconds kBetweenLooksAtKeys{1};
constexpr std::chrono::seconds kLongestStall{60};
// Between its failures, a reader may get single blocks by other means.
constexpr std::int64_t kMostBlocksInStall = 100;

// All rows of some blocks.
struct Stretch {
  Interval blocks;
  std::optional<Batch> rows;
};

Result<> append(std::optional<Batch>& rows, Batch more) {
  rows = rows ? TRY(joined({*std::move(rows), std::move(more)})) : std::move(more);
  return {};
}

class Scanning {
 public:
  explicit Scanning(Scan& scan) : scan_(scan), track_(scan.track), source_(track_.source) {}

  Result<Scan::Outcome> run() {
    const Intervals covered =
        TRY(track_.backfill().blocks_in(source_.name, scan_.owed, scan_.stop));
    free_ = scan_.owed - scan_.owed.with_blocks(covered);
    if (covered.empty()) {
      TRY(hand_over({{0, -1}}, std::nullopt));
      return outcome_;
    }
    head_ = std::ranges::max(scan_.recipients, {}, &Recipient::reach).cursor;
    // What is not final is read at once, since each read has to go on to the head.
    wanted_ =
        covered.hull().last > head_.final_through.unit ? covered.hull() : covered.parts().front();
    TRY(put_short_history_first());
    next_ = wanted_.first;

    TRY(read());
    return outcome_;
  }

 private:
  using Clock = std::chrono::steady_clock;

  // A key that begins late is not to wait for one that begins far earlier. So the newest part of
  // the blocks goes first, if some key has only that. This happens twice at most for the same keys.
  Result<> put_short_history_first() {
    const std::int64_t final_block = head_.final_through.unit;
    const Interval serials = scan_.owed.serials().hull();
    if (serials.first == serials.last || wanted_.last > final_block) return {};
    const lookup::SomeKeys all = TRY(keys_in(scan_.owed.with_blocks(wanted_)));
    for (const std::int64_t parts : {256, 16}) {
      const std::int64_t cut = final_block - ((final_block - wanted_.first) / parts);
      if (!all || cut <= wanted_.first || cut > wanted_.last) continue;
      const auto earlier = TRY(keys_in(scan_.owed.with_blocks(Interval{wanted_.first, cut - 1})));
      if (!earlier || earlier->size() == all->size()) continue;
      wanted_.first = cut;
      break;
    }
    return {};
  }

  Region rest() const { return scan_.owed.with_blocks(Interval{next_, wanted_.last}); }

  Result<lookup::SomeKeys> keys_in(const Region& region) const {
    return track_.backfill().keys_in(source_.name, region, kMostPushedKeys, scan_.stop);
  }

  Result<std::unique_ptr<Reader>> open(Interval blocks, std::int64_t last) {
    const HistorySearch& search = track_.search;
    const lookup::SomeKeys keys = TRY(keys_in(rest()));
    key_count_ = keys ? keys->size() : 0;
    lookup::SomeKeys all;
    const std::int64_t newest = track_.backfill().newest();
    if (!search.is_narrow() && track_.table.upstream.empty())
      all = TRY(keys_in(Region(Interval(), blocks)));
    if (all) newest_of_all_ = newest;
    const Position before = Position::end_of(blocks.first - 1);
    return source_.source->read(
        {.after = {before, std::min(before, head_.final_through)},
         .filter = {blocks.first, last},
         .ends = true,
         .wanted = both(search.rows_for(keys, all), sql::Condition({.last_unit = blocks.last})),
         .is_background = true});
  }

  // Blocks that are not final are held until they have led to the very block at which the live
  // stream stands. Nothing less shows that they are of its fork.
  Result<> read() {
    const bool joins_head = wanted_.last > head_.final_through.unit;
    const std::int64_t last = joins_head ? head_.through.unit : wanted_.last;
    const auto reader = TRY(open(wanted_, last));
    std::optional<Batch> rows;
    std::deque<Stretch> held;
    std::size_t bytes = 0;
    for (;;) {
      auto read = during(reader->next(scan_.stop), [&] { return source_.label(); });
      if (!read || !*read || std::holds_alternative<Rewind>(**read)) TRY(hand_over_gathered());
      if (!read && read.error().retry == Retry::kBackoff && TRY(lacks_next_block()))
        return give_up_reading(std::move(read).error());
      if (!read && holds_sinks(read.error())) return give_up_reading(std::move(read).error());
      auto message = TRY(std::move(read));
      if (!message || std::holds_alternative<Rewind>(*message)) return {};
      if (auto* more = std::get_if<Rows>(&*message)) {
        TRY(append(rows, std::move(more->batch)));
        continue;
      }
      const auto& [stream, cursor, caught_up] = std::get<Progress>(*message);
      const std::int64_t through = cursor.through.unit;
      Stretch stretch{{next_, through}, std::exchange(rows, std::nullopt)};
      next_ = through + 1;
      const bool is_last = through >= last || caught_up;
      if (through <= head_.final_through.unit) {
        TRY(gather(std::move(stretch)));
        if (is_last || is_payment_due()) TRY(hand_over_gathered());
      } else {
        TRY(hand_over_gathered());
        bytes += stretch.rows ? stretch.rows->bytes() : 0;
        held.push_back(std::move(stretch));
      }
      for (; bytes > kMostBytesHeld && held.size() > 1; held.pop_front())
        bytes -= held.front().rows ? held.front().rows->bytes() : 0;

      if (joins_head && same_place(cursor, head_)) break;
      if (is_last || (held.empty() && !gathered_ && TRY(is_outdated()))) return {};
    }
    for (const Stretch& stretch : held) TRY(hand_over(stretch, head_));
    return {};
  }

  // A key that was removed is not asked for any more.
  Result<bool> is_outdated() {
    if (scan_.recipients.empty() || scan_.owed.empty() || scan_.must_yield()) return true;
    const std::int64_t newest = track_.backfill().newest();
    if (Clock::now() < next_look_ || std::exchange(newest_, newest) == newest) return false;
    next_look_ = Clock::now() + kBetweenLooksAtKeys;
    const lookup::SomeKeys keys = TRY(keys_in(rest()));
    return keys && (keys->empty() || keys->size() < key_count_);
  }

  Result<> gather(Stretch next) {
    Stretch& all = gathered_ ? *gathered_ : gathered_.emplace(next.blocks);
    all.blocks.last = next.blocks.last;
    return next.rows ? append(all.rows, *std::move(next.rows)) : Result<>();
  }

  bool is_payment_due() const {
    return Clock::now() >= next_payment_ ||
           (gathered_ && gathered_->rows && gathered_->rows->size() >= kRowsPerPayment);
  }

  Result<> hand_over_gathered() {
    auto stretch = std::exchange(gathered_, std::nullopt);
    if (!stretch) return {};
    TRY(hand_over(*std::move(stretch), std::nullopt));
    next_payment_ = Clock::now() + kBetweenSmallPayments;
    return {};
  }

  Result<> hand_over(Stretch stretch, const std::optional<Cursor>& fork) {
    do {
      Stretch piece = stretch;
      if (auto& rows = stretch.rows; rows && rows->size() > kRowsPerPayment) {
        piece.blocks.last = rows->positions[kRowsPerPayment - 1].unit;
        const std::int64_t count = rows->count_through(Position::end_of(piece.blocks.last));
        piece.rows = rows->slice(0, count);
        rows = count < rows->size() ? std::optional(rows->slice(count, rows->size() - count))
                                    : std::nullopt;
      }
      TRY(pay_or_split(piece, scan_.owed.with_blocks(piece.blocks), fork));
      stretch.blocks.first = piece.blocks.last + 1;
    } while (!stretch.blocks.empty());
    return {};
  }

  // A row that fails belongs to some of the keys only, as a rule.
  Result<> pay_or_split(const Stretch& piece, const Region& region,
                        const std::optional<Cursor>& fork) {
    auto paid = [&] {
      const std::scoped_lock lock(scan_.paying);
      return pay(track_, {region, piece.rows, free_, fork, began_, newest_of_all_},
                 scan_.recipients, scan_.stop);
    }();
    if (paid || !holds_sinks(paid.error()))
      return paid.transform([&](bool has_paid) { outcome_.has_paid |= has_paid; });
    const auto [first, last] = region.serials().hull();
    if (first >= last || splits_left_ == 0) return give_up(region, std::move(paid).error());
    --splits_left_;
    const std::int64_t middle = first + ((last - first) / 2);
    TRY(pay_or_split(piece, region.with_serials(Interval{first, middle}), fork));
    return pay_or_split(piece, region.with_serials(Interval{middle + 1, last}), fork);
  }

  Result<bool> is_served(std::int64_t block) {
    const auto reader = TRY(open({block, block}, block));
    const bool has_answer = reader->next(scan_.stop).has_value();
    if (scan_.stop.stop_requested()) return stopped();
    return has_answer;
  }

  // Nodes have many words for this, and some are those of an outage. But an outage hits new blocks
  // too.
  Result<bool> lacks_next_block() {
    Scan::Stall& stall = scan_.stall;
    const auto now = Clock::now();
    if (now - std::exchange(stall.last, now) > kLongestStall ||
        std::abs(next_ - stall.block) > kMostBlocksInStall)
      stall = {next_, now, now};
    const std::int64_t recent = head_.final_through.unit;
    if (next_ >= recent || now < stall.since + kLongestStall) return false;
    if (TRY(is_served(recent))) return !TRY(is_served(next_));
    stall = {};
    return false;
  }

  // A node lacks all blocks up to some height, and keys may begin at a thousand below that.
  Result<std::int64_t> last_block_lacking(std::int64_t lacking) {
    for (std::int64_t served = std::min(wanted_.last, head_.final_through.unit) + 1;
         served - lacking > 1;) {
      const std::int64_t middle = lacking + ((served - lacking) / 2);
      const Region later = scan_.owed.with_blocks(Interval{lacking, served - 1});
      const auto all = TRY(keys_in(later));
      const auto failing = TRY(keys_in(later.with_blocks(Interval{lacking, lacking})));
      if (all && failing && all->size() == failing->size()) break;
      (TRY(is_served(middle)) ? served : lacking) = middle;
    }
    return lacking;
  }

  Result<> give_up_reading(Error error) {
    Interval lacking{next_, next_};
    if (error.kind == Error::Kind::kRefused || error.retry == Retry::kBackoff) {
      lacking.last = TRY(last_block_lacking(next_));
      error.hint = "use an archive node, or a later backfill_from";
    }
    return give_up(scan_.owed.with_blocks(lacking), std::move(error));
  }

  Result<> give_up(const Region& failed, Error error) {
    const std::int64_t first = failed.blocks().hull().first;
    const std::string hint = std::exchange(error.hint, {});
    const std::string cause = fmt::format("its history cannot get past block {}: {}{}{}", first,
                                          error.describe(), hint.empty() ? "" : "; ", hint);
    const Region unread = scan_.owed & Region(failed.serials(), Interval{first, wanted_.last});
    const auto keys = TRY(keys_in(failed));
    if (!TRY(track_.backfill().give_up(source_.name, failed, unread, cause, scan_.stop)))
      outcome_.unreadable = outcome_.unreadable | unread;
    scan_.owed = scan_.owed - unread;
    outcome_.has_paid = true;
    if (keys && keys->empty()) return {};
    scan_.log.warn("{}: the key '{:.100}'{} failed, since {}", track_.table.table->label(),
                   keys ? keys->front() : "...", keys && keys->size() == 1 ? "" : " and others",
                   cause);
    return {};
  }

  Scan& scan_;
  const Track& track_;
  const SourceNode& source_;
  const lookup::Moment began_ = Clock::now();
  Scan::Outcome outcome_;

  Region free_;
  Cursor head_;  // Of the foremost recipient.
  Interval wanted_;
  std::int64_t next_ = 0;
  std::optional<std::int64_t> newest_of_all_;  // See Payment.
  int splits_left_ = kMostSplits;
  std::optional<Stretch> gathered_;  // Final blocks that are read, and not yet handed over.
  Clock::time_point next_payment_;

  std::size_t key_count_ = 0;
  std::int64_t newest_ = track_.backfill().newest();
  Clock::time_point next_look_;
};

}  // namespace

Result<Scan::Outcome> Scan::run() { return Scanning(*this).run(); }

}  // namespace penstock::engine
