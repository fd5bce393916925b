#include "trial/trial.h"

#include <algorithm>
#include <ranges>
#include <utility>

#include <arrow/type.h>
#include <fmt/format.h>

#include "base/text/text.h"
#include "engine/execute/lost_changes.h"
#include "sql/analyze/calls.h"
#include "sql/bind/lookup.h"
#include "sql/exec/watcher.h"
#include "trial/values.h"

namespace penstock::trial {
namespace {

// An unnest can make any number of rows from one, and each may be dropped.
constexpr std::size_t kMostDropsShown = 20;

const engine::TableNode* table_named(const engine::Plan& plan, std::string_view name) {
  const auto found = std::ranges::find(plan.tables, name, &engine::TableNode::name);
  return found == plan.tables.end() ? nullptr : &*found;
}

bool leads_to_table(const engine::Plan& plan, const std::string& node) {
  return std::ranges::any_of(plan.tables, [&](const engine::TableNode& table) {
    return table.name == node || table.upstream.contains(node);
  });
}

}  // namespace

class Trial::Onlooker final : public sql::Watcher {
 public:
  Onlooker(const Trial& trial, Purpose purpose) : trial_(trial), purpose_(purpose) {}

  Result<> dropped(const sql::Expr& cause, const Batch& batch, const sql::Selection& rows,
                   sql::EvalContext& context) override {
    if (purpose_ == Purpose::kFilling) return {};
    for (std::int64_t i = 0; i < rows.size() && drops_.size() < kMostDropsShown; ++i) {
      Drop drop = TRY(find_drop(cause, batch, rows[i], trial_.keys_, context));
      if (!std::ranges::contains(drops_, drop)) drops_.push_back(std::move(drop));
    }
    return {};
  }

  Result<sql::Vector> call_remote(const sql::Expr& call, const sql::Invocation& rows) override {
    return trial_.remote_(call, rows);
  }

  std::vector<Drop> take_drops() { return std::exchange(drops_, {}); }

 private:
  const Trial& trial_;
  Purpose purpose_;
  std::vector<Drop> drops_;
};

Trial::Trial(const engine::Plan& plan, Remote remote, std::stop_token stop, Service service)
    : plan_(plan),
      remote_(std::move(remote)),
      service_(std::move(service)),
      stop_(std::move(stop)) {
  for (const engine::TableNode& node : plan.tables) keys_.emplace(node.name, *node.table);
}

Trace Trial::pass(const engine::SourceNode& source, const Batch& rows, Purpose purpose) {
  Trace trace{rows};
  Onlooker onlooker(*this, purpose);
  sql::EvalContext context(stop_);
  sql::watcher_of(context) = &onlooker;
  // So that `counted` does not depend on the order of a condition's terms.
  sql::skips_no_calls(context) = true;
  for (auto& [table, keys] : keys_) keys.lend_to(context, trace.counted[table]);
  source.source->introduce(rows, /*is_background=*/false, context);

  sql::Inputs outputs;
  const auto note = [&](const std::string& node, std::string label, Result<Batch> made) {
    Stage& stage =
        trace.stages.emplace_back(node, std::move(label), Batch(), onlooker.take_drops());
    if (!made) {
      stage.failure = std::move(made).error();
    } else if (made->size() > 0) {
      stage.rows = outputs[node] = *std::move(made);
    }
  };
  const auto find_keys = [&](const engine::TableNode& node, Batch found) -> Result<Batch> {
    if (purpose != Purpose::kFilling || found.size() == 0) return found;
    lookup::FoundKeys keys(found, node.table->options().ignore_case);
    TRY(keys.read_values(node.table->columns(), found, context));
    TRY(keys_.at(node.name).add(keys));
    return found;
  };

  note(source.name, "the filter of " + source.label(),
       source.filter ? source.filter->run({{source.name, rows}}, context) : Result<Batch>(rows));
  for (const engine::TransformNode& node : plan_.transforms) {
    const auto has_rows = [&](const std::string& input) { return outputs.contains(input); };
    if (std::ranges::none_of(node.inputs, has_rows) ||
        (purpose == Purpose::kFilling && !leads_to_table(plan_, node.name))) {
      continue;
    }
    auto made = service_ && node.transform->traits().is_remote
                    ? service_(node, outputs)
                    : node.transform->run(outputs, context);
    if (const engine::TableNode* table = table_named(plan_, node.name)) {
      note(node.name, table->table->label(), made ? find_keys(*table, *made) : made);
    } else {
      note(node.name, node.label(), std::move(made));
    }
  }
  return trace;
}

Result<> Trial::fill(const engine::SourceNode& source, const Batch& rows) {
  if (rows.size() == 0 || !leads_to_table(plan_, source.name)) return {};
  for (Stage& stage : pass(source, rows, Purpose::kFilling).stages) {
    if (stage.failure) return std::unexpected(std::move(*stage.failure).during(stage.label));
  }
  return {};
}

std::vector<Trace> Trial::trace(const engine::SourceNode& source, const Batch& rows) {
  std::vector<Trace> traces;
  for (std::int64_t first = 0, end = 0; first < rows.size(); first = end) {
    end = rows.count_through(rows.positions[first]);
    traces.push_back(pass(source, rows.slice(first, end - first), Purpose::kTracing));
  }
  return traces;
}

const Stage* Trace::stage_of(std::string_view node) const {
  const auto found = std::ranges::find(stages, node, &Stage::node);
  return found == stages.end() ? nullptr : &*found;
}

const Stage* Trace::failure_before(const engine::SinkNode& sink) const {
  const auto found = std::ranges::find_if(stages, [&](const Stage& stage) {
    return stage.failure &&
           (sink.upstream.contains(stage.node) || sink.checked.contains(stage.node));
  });
  return found == stages.end() ? nullptr : &*found;
}

Result<Batch> Trace::rows_for(const engine::SinkNode& sink) const {
  const Stage* last = stage_of(sink.from);
  std::optional<Batch> rows;
  if (last != nullptr && last->rows.size() > 0) rows = last->rows;
  if (!sink.lost_changes || !sink.upstream.contains(input.stream)) return rows.value_or(Batch());
  return engine::with_lost_changes(*sink.lost_changes, input, std::move(rows));
}

std::string describe(const Trace& trace, std::string_view margin) {
  std::string text;
  const auto say = [&](std::size_t depth, std::string_view line) {
    text += fmt::format("{}{:{}}{}\n", margin, "", 2 * depth, line);
  };
  for (const Stage& stage : trace.stages) {
    if (stage.failure) {
      std::size_t depth = 0;
      const std::string failure =
          fmt::format("{} fails: {}", stage.label, stage.failure->describe());
      for (const std::string_view line : split(failure, '\n'))
        say(std::exchange(depth, 1), on_one_line(trim(line)));
      continue;
    }
    const bool is_source = stage.node == trace.input.stream;
    if (is_source && stage.rows.size() == trace.input.size()) continue;
    say(0, stage.rows.size() == 0
               ? stage.label + " drops it"
               : fmt::format("{} gives {}", stage.label, count_of(stage.rows.size(), "row")));
    for (const Drop& drop : stage.drops) {
      for (const Unmet& unmet : drop) {
        const std::string_view first = stage.rows.size() == 0 ? "not met" : "not met elsewhere";
        say(1, fmt::format("{}: {}", &unmet == &drop.front() ? first : "nor", unmet.condition));
        for (const std::string& fact : unmet.facts) say(2, fact);
      }
    }
  }
  return text;
}

std::shared_ptr<arrow::Schema> schema_of(const engine::Plan& plan, std::string_view node) {
  const auto source = std::ranges::find(plan.sources, node, &engine::SourceNode::name);
  if (source != plan.sources.end()) return source->source->shape().schema;
  const auto transform = std::ranges::find(plan.transforms, node, &engine::TransformNode::name);
  if (transform == plan.transforms.end()) return nullptr;
  const engine::TableNode* table = table_named(plan, node);
  if (table == nullptr) return transform->schema;
  arrow::FieldVector fields = transform->schema->fields();
  fields.front() = fields.front()->WithName(table->table->options().key_column);
  return arrow::schema(std::move(fields));
}

bool is_fleeting(const engine::SinkNode& sink, const std::string& column) {
  const auto facts = sink.columns.find(column);
  if (facts == sink.columns.end()) return false;
  const std::string& call = facts->second.volatile_call;
  return call.ends_with("()") && call != "dynamic_table_check()" &&
         call != fmt::format("{}()", sql::kJoinedValue);
}

Result<std::shared_ptr<arrow::RecordBatch>> contents_of(const engine::Plan& plan,
                                                        const engine::SinkNode& sink,
                                                        std::span<const Trace> traces) {
  std::vector<Batch> given;
  given.reserve(traces.size());
  for (const Trace& trace : traces) given.push_back(TRY(trace.rows_for(sink)));
  return sink.sink->preview(TRY(joined(schema_of(plan, sink.from), given)));
}

}  // namespace penstock::trial
