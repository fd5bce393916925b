#include "devnet/habits.h"

#include <algorithm>
#include <array>
#include <cstddef>
#include <ranges>
#include <string_view>

#include <fmt/format.h>
#include <fmt/ranges.h>

#include "base/duration.h"
#include "base/text/text.h"

namespace penstock::devnet {
namespace {

using Text = std::string_view;
using enum Occasion;

// Each reader returns false for a bad argument.
bool read_number(Text text, std::int64_t least, std::int64_t& number) {
  number = parse_int64(text).value_or(least - 1);
  return number >= least;
}

bool read_duration(Text text, std::chrono::milliseconds& duration) {
  const auto parsed = parse_duration(text);
  if (parsed) duration = *parsed;
  return parsed.has_value();
}

bool read_range(Text text, BlockRange& range) {
  const auto ends = split(text, '-');
  return ends.size() == 2 && read_number(ends[0], 0, range.first) &&
         read_number(ends[1], range.first, range.last);
}

bool read_lag(Text text, Habits& habits) {
  const auto parts = split(text, 'x');
  return (parts.size() == 1 || parts.size() == 2) &&
         read_number(parts[0], 0, habits.lagging_head) &&
         read_number(parts.size() == 2 ? parts[1] : "2", 1, habits.lagging_answers);
}

bool set(bool& flag) {
  flag = true;
  return true;
}

struct Habit {
  Text form;
  Occasion needs;
  Text help;
  bool (*read)(Text argument, Habits& habits);

  Text name() const { return form.substr(0, form.find('=')); }
};

constexpr auto kHabits = std::to_array<Habit>({
    {"cut-logs=N", kRecordedChain, "Logs and trace_filter end after N, with no error",
     [](Text text, Habits& to) { return read_number(text, 1, to.cut_logs); }},
    {"stream-status=N", kRecordedChain, "The same, and _streamStatus says so",
     [](Text text, Habits& to) {
       return read_number(text, 1, to.cut_logs) && set(to.stream_status);
     }},
    {"silent-range=N", kRecordedChain, "A range of over N blocks has no logs or traces",
     [](Text text, Habits& to) { return read_number(text, 1, to.silent_range); }},
    {"late-logs=DURATION", kRecordedChain, "A new block lacks logs and receipts that long",
     [](Text text, Habits& to) { return read_duration(text, to.late_logs); }},
    {"log-hole=A-B", kRecordedChain, "eth_getLogs omits blocks A to B",
     [](Text text, Habits& to) { return read_range(text, to.log_hole); }},
    {"filtered-hole=A-B", kRecordedChain, "The same, for calls with a filter only",
     [](Text text, Habits& to) { return read_range(text, to.filtered_hole); }},
    {"lagging-logs=BLOCK[xTIMES]", kRecordedChain, "Logs end at BLOCK in the next TIMES answers",
     read_lag},
    {"ignore-block-hash", kRecordedChain, "Logs by hash are those of the latest block",
     [](Text, Habits& to) { return set(to.ignores_block_hash); }},
    {"pruned=N", kRecordedChain, "Blocks below N have no logs or receipts",
     [](Text text, Habits& to) { return read_number(text, 0, to.pruned_below); }},
    {"pruned-bodies=N", kRunningSimulation, "The same, and they list no transactions",
     [](Text text, Habits& to) {
       return read_number(text, 0, to.pruned_below) && read_number(text, 0, to.bodies_pruned_below);
     }},
    {"no-batches", kRecordedChain, "A batch gets HTTP 400",
     [](Text, Habits& to) { return set(to.no_batches); }},
    {"no-get-logs", kRecordedChain, "There is no eth_getLogs",
     [](Text, Habits& to) { return set(to.no_get_logs); }},
    {"no-block-receipts", kRecordedChain, "There is no eth_getBlockReceipts",
     [](Text, Habits& to) { return set(to.no_block_receipts); }},
    {"rate-limit=DURATION", kRecordedChain, "Every request gets HTTP 429 that long",
     [](Text text, Habits& to) { return read_duration(text, to.rate_limit); }},
    {"null-lists", kRecordedChain, "eth_getLogs gives null in place of []",
     [](Text, Habits& to) { return set(to.null_lists); }},
    {"repeated-transaction", kRunningSimulation, "A block lists its first transaction twice",
     [](Text, Habits& to) { return set(to.repeats_transaction); }},
    {"xdc-addresses", kRunningSimulation, "Addresses begin with xdc in place of 0x",
     [](Text, Habits& to) { return set(to.xdc_addresses); }},
    {"restart-log-index", kRunningSimulation, "logIndex starts at 0 in each transaction",
     [](Text, Habits& to) { return set(to.restarts_log_index); }},
    {"stuck-finality=N", kRecordedChain, "The finalized block never passes N",
     [](Text text, Habits& to) { return read_number(text, 0, to.stuck_finality); }},
    {"drop-orphans", kRecordedChain, "Orphaned blocks are unknown by hash",
     [](Text, Habits& to) { return set(to.drops_orphans); }},
    {"no-debug-traces", kRecordedChain, "There is no debug_traceBlockByHash",
     [](Text, Habits& to) { return set(to.no_debug_traces); }},
    {"no-parity-traces", kRecordedChain, "There is no trace_block or trace_filter",
     [](Text, Habits& to) { return set(to.no_parity_traces); }},
    {"cut-traces", kRunningSimulation, "A block's traces lack its last transaction",
     [](Text, Habits& to) { return set(to.cuts_traces); }},
    {"no-multicall", kRunningSimulation, "Multicall3 is not deployed",
     [](Text, Habits& to) { return set(to.no_multicall); }},
    {"pruned-state=N", kRunningSimulation, "eth_call has only the newest N blocks",
     [](Text text, Habits& to) { return read_number(text, 1, to.state_depth); }},
    {"skip-heights=N", kNewSimulation, "Every Nth height has no block; N is 2 or more",
     [](Text text, Habits& to) { return read_number(text, 2, to.shape.skip_every); }},
    {"null-rounds=N", kNewSimulation, "The same, and asking for one is an error",
     [](Text text, Habits& to) {
       return read_number(text, 2, to.shape.skip_every) && set(to.shape.refuses_skipped_heights);
     }},
    {"system-logs", kNewSimulation, "Each block has a transfer only in eth_getLogs",
     [](Text, Habits& to) { return set(to.shape.system_logs); }},
    {"listed-system-logs", kNewSimulation, "The same, and the block lists its transaction",
     [](Text, Habits& to) {
       return set(to.shape.system_logs) && set(to.shape.lists_system_transactions);
     }},
    {"null-topics", kNewSimulation, "Each block has a log whose topics are null",
     [](Text, Habits& to) { return set(to.shape.null_topics); }},
    {"full-blooms", kNewSimulation, "Nearly all bits of a header's bloom are set",
     [](Text, Habits& to) { return set(to.shape.full_blooms); }},
});

std::unexpected<Error> refuse(std::string message) {
  const auto forms = kHabits | std::views::transform(&Habit::form);
  return fail(std::move(message), fmt::format("the habits are {}", fmt::join(forms, ", ")));
}

Result<> add_habit(Text text, Occasion occasion, Habits& habits) {
  const std::size_t equals = text.find('=');
  const Text name = text.substr(0, equals);
  const auto* habit = std::ranges::find(kHabits, name, &Habit::name);
  if (habit == kHabits.end()) return refuse(fmt::format("there is no habit '{}'", name));
  if (habit->needs > occasion) {
    return fail(occasion == kRecordedChain
                    ? fmt::format("the habit {} needs a simulated chain", name)
                    : fmt::format("the habit {} shapes the chain, so only --habit sets it", name));
  }
  const bool has_argument = equals != Text::npos;
  if (has_argument != habit->form.contains('=') ||
      !habit->read(has_argument ? text.substr(equals + 1) : "", habits)) {
    return refuse(fmt::format("'{}' does not fit {} ({})", text, habit->form, habit->help));
  }
  return {};
}

}  // namespace

Result<Habits> parse_habits(std::span<const std::string> texts, Occasion occasion) {
  Habits habits;
  for (const std::string& text : texts) TRY(add_habit(text, occasion, habits));
  return habits;
}

std::string describe_habits() {
  std::string lines;
  for (const Habit& habit : kHabits) lines += fmt::format("  {:28}{}\n", habit.form, habit.help);
  return lines;
}

}  // namespace penstock::devnet
