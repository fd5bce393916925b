#include <algorithm>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <string>

#include <CLI/CLI.hpp>
#include <fmt/chrono.h>
#include <fmt/format.h>
#include <fmt/ranges.h>

#include "base/text/json_object.h"
#include "base/text/text.h"
#include "cli/load.h"
#include "cli/stop_signals.h"
#include "cli/verb.h"
#include "engine/letters/replay.h"
#include "engine/start/preflight.h"
#include "formats/json_row.h"

namespace penstock::cli {
namespace {

struct LetterArguments {
  std::string file;
  std::optional<std::string> sink;
  std::optional<std::string> discard;
  bool json = false;
};

CLI::Option* declare_file_and_sink(CLI::App& command, LetterArguments& arguments) {
  command.add_option("file,-f,--file", arguments.file, "The pipeline file; - is standard input")
      ->required();
  return command.add_option("sink", arguments.sink, "One of its sinks; all by default");
}

// A sink that fails does not keep the others from their turn.
Exit with_chosen_sinks(const LetterArguments& arguments, const Environment& environment,
                       const std::function<Result<>(const engine::Plan&, const engine::SinkNode&,
                                                    std::stop_token)>& work) {
  const StopSignals signals;
  const auto plan = load_pipeline(arguments.file, environment, Log::to_standard_error());
  if (!plan) return Exit::kInvalidInput;
  std::vector<std::string> names;
  for (const engine::SinkNode& sink : plan->sinks) names.push_back(sink.name);
  if (arguments.sink && !std::ranges::contains(names, *arguments.sink)) {
    return refuse({fmt::format("{} has no sink '{}'", arguments.file, *arguments.sink),
                   suggest(*arguments.sink, names)});
  }
  if (const auto own = engine::check_state_is_its_own(*plan, signals.token()); !own)
    return report(own.error());
  Exit exit = Exit::kSuccess;
  for (const engine::SinkNode& sink : plan->sinks) {
    if (arguments.sink.value_or(sink.name) != sink.name) continue;
    auto done = work(*plan, sink, signals.token());
    if (!done) exit = report(std::move(done).error().during(sink.label()));
    if (signals.token().stop_requested()) return Exit::kFailure;
  }
  return exit;
}

std::string place_of_letter(const DeadLetter& letter) {
  if (letter.position.unit < 0) return "unknown";
  return fmt::format("{}:{}", letter.position.unit, letter.position.index);
}

std::string letter_as_text(const engine::SinkNode& sink, const DeadLetter& letter) {
  return fmt::format("{}, at {} of '{}', {:%FT%TZ}{}\n  reason: {}\n  row: {}\n", sink.label(),
                     place_of_letter(letter), letter.stream, letter.rejected_at,
                     letter.overtaken_by.empty() ? "" : "; its key has a newer row",
                     on_one_line(letter.reason), on_one_line(letter.row));
}

std::string letter_as_json(const engine::SinkNode& sink, const DeadLetter& letter) {
  std::string json = JsonObject()
                         .add("sink", sink.name)
                         .add("source", letter.stream)
                         .add("unit", letter.position.unit)
                         .add("unit_index", letter.position.index)
                         .add("rejected_at", fmt::format("{:%FT%TZ}", letter.rejected_at))
                         .add("reason", letter.reason)
                         .add("overtaken", !letter.overtaken_by.empty())
                         .text();
  json.pop_back();
  return fmt::format("{},\"row\":{}}}\n", json, letter.row);
}

Exit list_letters(const LetterArguments& arguments, const Environment& environment) {
  std::int64_t count = 0;
  const auto list = [&](const engine::Plan& /*plan*/, const engine::SinkNode& sink,
                        std::stop_token stop) {
    const auto visit = [&](DeadLetterStore& store, const DeadLetter& letter,
                           const Checkpoint& /*furthest*/) -> Result<> {
      if (arguments.discard.value_or("all") != "all" &&
          arguments.discard != place_of_letter(letter)) {
        return {};
      }
      // First, so that what is discarded has been shown.
      const auto show = arguments.json ? letter_as_json : letter_as_text;
      if (print_result(show(sink, letter)) != Exit::kSuccess) return stopped();
      if (arguments.discard) TRY(store.discard(letter, stop));
      ++count;
      return {};
    };
    return engine::for_each_dead_letter(sink, visit, stop);
  };
  const Exit exit = with_chosen_sinks(arguments, environment, list);
  if (exit != Exit::kSuccess) return exit;
  if (count == 0 && arguments.discard.value_or("all") != "all") {
    return refuse(
        {fmt::format("sink '{}' has no dead letter at '{}'", *arguments.sink, *arguments.discard),
         "give a place as `penstock dead-letters` shows it, such as 1200:7, or all"});
  }
  if (arguments.json) return exit;
  return print_result(fmt::format("{} dead letter{}{}\n", count == 0 ? "no" : fmt::to_string(count),
                                  count == 1 ? "" : "s", arguments.discard ? " discarded" : ""));
}

Exit replay_letters(const LetterArguments& arguments, const Environment& environment) {
  using enum ReplayOutcome::Kind;
  const std::map<ReplayOutcome::Kind, std::string_view> words{
      {kDelivered, "delivered"},     {kSuperseded, "superseded"}, {kGone, "gone meanwhile"},
      {kRejected, "rejected again"}, {kWaiting, "waiting"},       {kUndecided, "undecided"}};
  bool has_any = false;
  bool needs_the_user = false;
  const auto replay = [&](const engine::Plan& plan, const engine::SinkNode& sink,
                          std::stop_token stop) {
    std::map<ReplayOutcome::Kind, std::int64_t> counts;
    const auto note = [&](const DeadLetter& letter, const ReplayOutcome& outcome) {
      ++counts[outcome.kind];
      if (outcome.reason.empty()) return;
      print_result(fmt::format(
          "{}, at {} of '{}': {}: {}\n{}", sink.label(), place_of_letter(letter), letter.stream,
          words.at(outcome.kind), on_one_line(outcome.reason),
          outcome.kind == kSuperseded ? fmt::format("  row: {}\n", on_one_line(letter.row)) : ""));
    };
    auto done = engine::replay_dead_letters(plan, sink, row_from_json, note,
                                            Log::to_standard_error(), stop);
    std::vector<std::string> totals;
    totals.reserve(counts.size());
    for (const auto& [kind, count] : counts)
      totals.push_back(fmt::format("{} {}", count, words.at(kind)));
    if (!totals.empty())
      print_result(fmt::format("{}: {}\n", sink.label(), fmt::join(totals, ", ")));
    has_any |= !totals.empty();
    needs_the_user |= counts.contains(kRejected) || counts.contains(kUndecided);
    return done;
  };
  const Exit exit = with_chosen_sinks(arguments, environment, replay);
  if (exit != Exit::kSuccess) return exit;
  if (!has_any) return print_result("no dead letters\n");
  return needs_the_user ? Exit::kFailure : exit;
}

}  // namespace

Verb add_dead_letters(CLI::App& app) {
  const auto arguments = std::make_shared<LetterArguments>();
  CLI::App* command =
      app.add_subcommand("dead-letters", "List the rows that sinks have put aside, and why");
  CLI::Option* sink = declare_file_and_sink(*command, *arguments);
  command->add_flag("--json", arguments->json, "Print a line of JSON for each");
  command
      ->add_option("--discard", arguments->discard, "Remove the sink's letters at a place, or all")
      ->type_name("BLOCK:INDEX|all")
      ->needs(sink);
  command->footer(
      examples({"dead-letters wallet.yaml", "dead-letters wallet.yaml credit --discard 1200:7"}));
  return {command, [arguments](const Environment& environment) {
            return list_letters(*arguments, environment);
          }};
}

Verb add_replay(CLI::App& app) {
  const auto arguments = std::make_shared<LetterArguments>();
  CLI::App* command = app.add_subcommand("replay", "Offer dead letters to their sinks again");
  declare_file_and_sink(*command, *arguments);
  command->footer(examples({"replay wallet.yaml", "replay wallet.yaml credit"}));
  return {command, [arguments](const Environment& environment) {
            return replay_letters(*arguments, environment);
          }};
}

}  // namespace penstock::cli
