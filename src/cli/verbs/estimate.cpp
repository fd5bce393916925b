#include "engine/estimate/estimate.h"

#include <algorithm>
#include <cmath>
#include <memory>
#include <string>

#include <CLI/CLI.hpp>
#include <fmt/format.h>

#include "base/text/json_object.h"
#include "cli/byte_size.h"
#include "cli/load.h"
#include "cli/verb.h"
#include "connector/observed_source.h"

namespace penstock::cli {
namespace {

using Amount = engine::Amounts::Kind;

std::string in_thousands(double amount) {
  return fmt::to_string(fmt::group_digits(std::llround(amount)));
}

std::string rough_time(double seconds) {
  if (seconds < 120) return fmt::format("{:.1f} s", seconds);
  if (seconds < 7200) return fmt::format("{:.0f} min", seconds / 60);
  return fmt::format("{:.1f} h", seconds / 3600);
}

// The name and label of each node whose rows are counted.
std::vector<std::pair<std::string, std::string>> counted_nodes(const engine::Plan& plan,
                                                               const engine::Estimate& estimate) {
  std::vector<std::pair<std::string, std::string>> nodes;
  nodes.reserve(estimate.ranges.size());
  for (const auto& range : estimate.ranges)
    nodes.emplace_back(range.source, fmt::format("source '{}'", range.source));
  for (const engine::TableNode& node : plan.tables) {
    if (!node.upstream.empty()) nodes.emplace_back(node.name, node.table->label());
  }
  for (const engine::SinkNode& node : plan.sinks) nodes.emplace_back(node.name, node.label());
  return nodes;
}

std::string estimate_as_json(const engine::Plan& plan, const engine::Estimate& estimate) {
  const engine::Amounts& expected = estimate.expected;
  std::vector<JsonObject> ranges;
  for (const auto& range : estimate.ranges) {
    ranges.emplace_back()
        .add("source", range.source)
        .add("first_block", range.first_block)
        .add("last_block", range.last_block)
        .add("sampled_blocks", range.sampled_blocks);
  }
  JsonObject rows;
  for (const auto& [name, label] : counted_nodes(plan, estimate))
    rows.add(name, std::llround(expected.of(Amount::kRows, name)));
  JsonObject calls;
  for (const auto& [method, count] : expected.by_name(Amount::kCalls)) {
    if (std::llround(count) > 0) calls.add(method, std::llround(count));
  }
  return JsonObject()
             .add("ranges", ranges)
             .add("rows", rows)
             .add("calls", calls)
             .add("bytes", std::llround(expected.total(Amount::kReplyBytes)))
             .add("seconds", estimate.seconds)
             .add("reading_seconds", estimate.reading_seconds)
             .add("writing_seconds", estimate.writing_seconds)
             .add("notes", estimate.notes)
             .text() +
         '\n';
}

std::string estimate_as_text(const engine::Plan& plan, const engine::Estimate& estimate) {
  const engine::Amounts& expected = estimate.expected;
  const auto number = [](std::int64_t value) { return in_thousands(static_cast<double>(value)); };
  std::string text;
  for (const auto& [source, first, last, sampled] : estimate.ranges) {
    text += first > last ? fmt::format("source '{}': no blocks yet\n", source)
                         : fmt::format("source '{}': blocks {} to {}, of which {} were sampled\n",
                                       source, number(first), number(last),
                                       sampled > last - first ? "all" : number(sampled));
  }
  const auto add_line = [&](std::string_view name, double amount, const std::string& more = {}) {
    text += fmt::format("{:<36} {:>15}{}\n", name, in_thousands(amount), more);
  };
  text += "rows\n";
  for (const auto& [name, label] : counted_nodes(plan, estimate))
    add_line("  " + label, expected.of(Amount::kRows, name));
  add_line("calls", expected.total(Amount::kCalls));
  for (const auto& [method, count] : expected.by_name(Amount::kCalls)) {
    if (std::llround(count) == 0) continue;
    add_line("  " + method, count,
             fmt::format(" {:>12}", byte_size(expected.of(Amount::kReplyBytes, method))));
  }
  text += fmt::format("{:<36} {:>15}\n", "bytes", byte_size(expected.total(Amount::kReplyBytes)));
  text += fmt::format("{:<36} {:>15}\n", "time", rough_time(estimate.seconds));
  text +=
      fmt::format("{:<36} {:>15}\n", "  reading, as sampled", rough_time(estimate.reading_seconds));
  text += fmt::format("{:<36} {:>15}\n", "  writing meanwhile, as assumed",
                      rough_time(estimate.writing_seconds));
  for (const std::string& note : estimate.notes) text += fmt::format("note: {}\n", note);
  return text + fmt::format("the sample took {} calls and {}\n",
                            in_thousands(estimate.sampled.total(Amount::kCalls)),
                            byte_size(estimate.sampled.total(Amount::kReplyBytes)));
}

}  // namespace

Verb add_estimate(CLI::App& app) {
  struct Arguments {
    std::string file;
    bool json = false;
  };
  const auto arguments = std::make_shared<Arguments>();
  CLI::App* command = app.add_subcommand(
      "estimate", "Sample a pipeline's blocks, and print its expected rows, calls, bytes and time");
  command->add_option("file,-f,--file", arguments->file, "The pipeline file; - is standard input")
      ->required();
  command->add_flag("--json", arguments->json, "Print JSON");
  command->footer(examples({"estimate wallet.yaml", "estimate wallet.yaml --json"}));

  return {command, [arguments](const Environment& environment) {
            const Log log = Log::to_standard_error();
            const auto plan = load_pipeline(arguments->file, environment, log, {.read_only = true});
            if (!plan) return Exit::kInvalidInput;
            const auto reads_chain = [](const engine::SourceNode& node) {
              return dynamic_cast<const connector::ObservedSource*>(node.source.get()) != nullptr;
            };
            if (std::ranges::none_of(plan->sources, reads_chain)) {
              return refuse({fmt::format("pipeline '{}' has no source of type dataset", plan->name),
                             "only chains can be estimated, not files or Kafka topics"});
            }
            const auto estimate = engine::estimate_run(*plan, log, {});
            if (!estimate) return report(estimate.error());
            return print_result(arguments->json ? estimate_as_json(*plan, *estimate)
                                                : estimate_as_text(*plan, *estimate));
          }};
}

}  // namespace penstock::cli
