#include "trial/recording.h"

#include <algorithm>
#include <ranges>

#include <arrow/array/array_base.h>
#include <arrow/record_batch.h>
#include <fmt/format.h>
#include <fmt/ranges.h>

#include "base/text/text.h"
#include "trial/run_case.h"
#include "trial/values.h"

namespace penstock::trial {
namespace {

// The lines of one case, without the list's margin.
class CaseWriter {
 public:
  CaseWriter(const engine::Plan& plan, const Recording& recording)
      : plan_(plan), recording_(recording) {}

  Result<std::vector<std::string>> write(const std::string& name) && {
    lines_ = {"- name: " + spelled_text(name), "  rows:"};
    std::string_view source;
    for (const Trace& trace : recording_.traces) {
      if (std::exchange(source, trace.input.stream) != trace.input.stream)
        lines_.push_back(fmt::format("    {}:", spelled_name(source)));
      add_rows(*trace.input.rows, trace.input.rows->ColumnNames());
    }
    const std::string given = fmt::format("{}", fmt::join(lines_, "\n"));
    add_keys();
    if (!recording_.reads.empty()) lines_.emplace_back("  reads:");
    for (const std::string& read : recording_.reads) lines_.push_back("    - " + read);
    add_replies();

    lines_.emplace_back("  expect:");
    for (const engine::SinkNode& sink : plan_.sinks) {
      const auto rows =
          TRY(during(contents_of(plan_, sink, recording_.traces), [&] { return sink.label(); }));
      lines_.push_back(
          fmt::format("    {}:{}", spelled_name(sink.name), rows->num_rows() == 0 ? " []" : ""));
      std::vector<std::string> columns = rows->ColumnNames();
      std::erase_if(columns, [&](const std::string& column) {
        return is_fleeting(sink, column) || shows_variable(*rows->GetColumnByName(column), given);
      });
      add_rows(*rows, columns);
    }
    return std::move(lines_);
  }

 private:
  // A variable may hold a secret, unless the chain's own rows, which are `given`, have it too.
  bool shows_variable(const arrow::Array& column, std::string_view given) const {
    if (!plan_.variable_mask) return false;
    return std::ranges::any_of(
        std::views::iota(std::int64_t{0}, column.length()), [&](std::int64_t row) {
          const std::string value = spelled(column, row);
          return (*plan_.variable_mask)(value) != value && !given.contains(value);
        });
  }

  void add_rows(const arrow::RecordBatch& rows, const std::vector<std::string>& columns) {
    for (std::int64_t row = 0; row < rows.num_rows(); ++row) {
      if (columns.empty()) lines_.emplace_back("      - {}");
      for (const std::string& column : columns) {
        lines_.push_back(fmt::format("      {} {}: {}", &column == &columns.front() ? '-' : ' ',
                                     spelled_name(column),
                                     spelled(*rows.GetColumnByName(column), row)));
      }
    }
  }

  // The case finds again those that its own rows gave.
  std::map<std::string, std::string> keys_from_elsewhere(const engine::TableNode& table) const {
    const auto is_own = [&](Position since) {
      return std::ranges::any_of(recording_.traces, [&](const Trace& trace) {
        return table.upstream.contains(trace.input.stream) &&
               trace.input.positions.front() == since;
      });
    };
    std::map<std::string, std::string> keys;
    for (const Trace& trace : recording_.traces) {
      for (const auto& [key, entry] : trace.counted.at(table.name)) {
        if (!is_own(entry.presence.since)) keys.emplace(key, entry.values);
      }
    }
    return keys;
  }

  void add_keys() {
    bool is_first = true;
    for (const engine::TableNode& table : plan_.tables) {
      const auto keys = keys_from_elsewhere(table);
      if (keys.empty()) continue;
      if (std::exchange(is_first, false)) lines_.emplace_back("  keys:");
      lines_.push_back(fmt::format("    {}:", spelled_name(table.name)));
      const lookup::DynamicTable::Options& options = table.table->options();
      for (const auto& [key, values] : keys) {
        std::string item = spelled_text(key);
        for (std::size_t i = 0; i < options.columns.size(); ++i) {
          item += fmt::format(", {}: {}", spelled_name(options.columns[i].name),
                              lookup::unpack(values, i).transform(spelled_text).value_or("null"));
        }
        if (!options.columns.empty())
          item = fmt::format("{{{}: {}}}", spelled_name(options.key_column), item);
        lines_.push_back("      - " + item);
      }
    }
  }

  void add_replies() {
    bool is_first = true;
    for (const engine::TransformNode& node : plan_.transforms) {
      std::vector<std::string> replies;
      for (const Trace& trace : recording_.traces) {
        const Stage* stage = trace.stage_of(node.name);
        if (stage == nullptr || !node.transform->traits().is_remote) continue;
        replies.append_range(
            spelled_replies(node, trace.stage_of(node.inputs.front())->rows, stage->rows));
      }
      if (replies.empty()) continue;
      if (std::exchange(is_first, false)) lines_.emplace_back("  replies:");
      lines_.push_back(fmt::format("    {}:", spelled_name(node.name)));
      for (const std::string& reply : replies) lines_.push_back("      - " + reply);
    }
  }

  const engine::Plan& plan_;
  const Recording& recording_;
  std::vector<std::string> lines_;
};

// The spaces before the dash of the file's first case.
std::size_t margin_of_cases(std::string_view text) {
  for (const std::string_view line : split(text, '\n')) {
    if (trim(line).starts_with("- ") || trim(line) == "-") return line.find('-');
  }
  return 2;
}

}  // namespace

Result<std::string> case_to_append(const engine::Plan& plan, const Recording& recording,
                                   const std::string& name, std::string_view text) {
  if (recording.traces.empty()) return fail("no source has a row for this transaction");
  for (const Trace& trace : recording.traces) {
    for (const Stage& stage : trace.stages) {
      if (stage.failure) return fail(stage.label + " fails", "mend that first");
    }
  }
  Diagnostics diagnostics;
  const std::vector<Case> before =
      trim(text).empty() ? std::vector<Case>() : read_cases(plan, text, diagnostics);
  if (diagnostics.has_errors()) return fail("it has mistakes", "`penstock test` shows them");
  if (std::ranges::contains(before, name, &Case::name))
    return fail("it has a case for this transaction", "to record it again, remove or rename that");

  std::string addition = text.empty() || text.ends_with('\n') ? "" : "\n";
  addition += trim(text).empty() ? fmt::format("version: {}\ncases:\n", kTestFileVersion) : "\n";
  const std::string margin(margin_of_cases(text), ' ');
  for (const std::string& line : TRY(CaseWriter(plan, recording).write(name)))
    addition += fmt::format("{}{}\n", margin, line);

  const std::string whole = std::string(text) + addition;
  if (whole.size() > config::kMaxFileBytes) {
    return fail(fmt::format("it would be over the limit of {} MiB", config::kMaxFileBytes >> 20U),
                "remove some of its cases");
  }
  const std::vector<Case> after = read_cases(plan, whole, diagnostics);
  if (diagnostics.has_errors() || after.size() != before.size() + 1) {
    return fail("a case cannot be added at its end" +
                    (diagnostics.has_errors() ? ": " + diagnostics.all().front().message : ""),
                "make `cases` its last key, with each case on lines of its own after '- '");
  }
  if (const std::string failures = run_case(plan, after.back(), whole); !failures.empty()) {
    return fail(fmt::format("the rows are not the same each time:\n  {}", trim(failures)),
                "write a case that leaves those columns out");
  }
  return addition;
}

}  // namespace penstock::trial
