#include "trial/run_case.h"

#include <algorithm>
#include <functional>
#include <ranges>

#include <arrow/record_batch.h>
#include <fmt/format.h>

#include "base/text/text.h"
#include "trial/difference.h"
#include "trial/trial.h"

namespace penstock::trial {
namespace {

constexpr std::size_t kMostTracesShown = 5;

std::string indented(const Error& error) {
  const std::string text = error.describe();
  std::string lines;
  for (const std::string_view line : split(text, '\n'))
    lines += fmt::format("  {}\n", on_one_line(line));
  return lines;
}

class CaseRun {
 public:
  CaseRun(const engine::Plan& plan, const Case& test, std::string_view text)
      : plan_(plan), test_(test), text_(text) {}

  Result<std::string> failures() {
    Trial trial(plan_, std::bind_front(replay_read, std::span(test_.reads)), {},
                std::bind_front(replay_replies, std::cref(test_.replies)));
    for (const auto& [table, keys] : test_.keys) trial.keys_of(table).give(keys);
    for (const Input& input : test_.inputs) TRY(trial.fill(*input.source, input.rows));
    for (const Input& input : test_.inputs)
      traces_.append_range(trial.trace(*input.source, input.rows));

    std::string report = show_stages([](const Stage& stage) { return stage.failure.has_value(); });
    if (!report.empty()) return report;
    std::set<std::string> suspects;
    for (const Expectation& expected : test_.expectations) {
      const std::string& node = expected.node;
      const auto actual = TRY(during(rows_of(node), [&] { return fmt::format("'{}'", node); }));
      const std::vector<std::string> lines = differences(expected, *actual, text_);
      if (lines.empty()) continue;
      report += fmt::format("  '{}': expected {}, got {}\n", node,
                            count_of(std::ssize(expected.rows), "row"),
                            count_of(actual->num_rows(), "row"));
      for (const std::string& line : lines) report += fmt::format("    {}\n", line);
      if (actual->num_rows() < std::ssize(expected.rows)) add_with_upstream(node, suspects);
    }
    return report + show_stages([&](const Stage& stage) {
             return stage.rows.size() == 0 && suspects.contains(stage.node);
           });
  }

 private:
  Result<std::shared_ptr<arrow::RecordBatch>> rows_of(const std::string& node) const {
    const auto sink = std::ranges::find(plan_.sinks, node, &engine::SinkNode::name);
    if (sink != plan_.sinks.end()) return contents_of(plan_, *sink, traces_);
    std::vector<Batch> batches;
    for (const Trace& trace : traces_) {
      if (const Stage* stage = trace.stage_of(node)) batches.push_back(stage->rows);
    }
    return TRY(joined(schema_of(plan_, node), batches)).rows;
  }

  void add_with_upstream(const std::string& node, std::set<std::string>& nodes) const {
    if (!nodes.insert(node).second || !plan_.edges.contains(node)) return;
    for (const std::string& input : plan_.edges.at(node).inputs) add_with_upstream(input, nodes);
  }

  // For the first few rows that have any.
  std::string show_stages(const std::function<bool(const Stage&)>& is_shown) const {
    std::string report;
    std::size_t shown = 0;
    for (Trace trace : traces_) {
      std::erase_if(trace.stages, std::not_fn(is_shown));
      if (trace.stages.empty()) continue;
      if (++shown > kMostTracesShown) return report + "  and more rows\n";
      const Input& input = *std::ranges::find(test_.inputs, trace.input.stream,
                                              [](const Input& each) { return each.rows.stream; });
      report += fmt::format("  the input on line {}:\n{}",
                            line_of(text_, input.places.at(trace.input.positions.front())),
                            describe(trace, "    "));
    }
    return report;
  }

  const engine::Plan& plan_;
  const Case& test_;
  std::string_view text_;
  std::vector<Trace> traces_;
};

}  // namespace

std::string run_case(const engine::Plan& plan, const Case& test, std::string_view text) {
  auto failures = CaseRun(plan, test, text).failures();
  return failures ? *std::move(failures) : indented(failures.error());
}

}  // namespace penstock::trial
