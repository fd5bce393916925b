#pragma once

#include <functional>
#include <map>
#include <optional>
#include <span>
#include <stop_token>
#include <string>
#include <string_view>
#include <vector>

#include "engine/plan/plan.h"
#include "sql/function.h"
#include "trial/drops.h"
#include "trial/keys.h"

namespace penstock::trial {

// What a source's filter, a transform or a dynamic table's query did.
struct Stage {
  std::string node;
  std::string label;
  Batch rows;
  std::vector<Drop> drops;  // Only SQL tells of any.
  std::optional<Error> failure;
};

// The way through the pipeline of a source's rows of one position, such as a log.
struct Trace {
  Batch input;
  std::vector<Stage> stages;  // Of the nodes that got rows, in the plan's order.
  std::map<std::string, KeyEntries, std::less<>> counted;  // By table: the keys that it met.

  const Stage* stage_of(std::string_view node) const;
  // The first that fails and that the sink needs.
  const Stage* failure_before(const engine::SinkNode& sink) const;
  // May have no rows, and then no columns.
  Result<Batch> rows_for(const engine::SinkNode& sink) const;
};

// Lines that say what each stage did. `margin` begins each.
std::string describe(const Trace& trace, std::string_view margin);

// The columns of a source, a transform or a dynamic table's query.
std::shared_ptr<arrow::Schema> schema_of(const engine::Plan& plan, std::string_view node);

// Whether a sink's column has another value each time, as one that calls now() has.
bool is_fleeting(const engine::SinkNode& sink, const std::string& column);

// What a sink that was new would hold after these traces.
Result<std::shared_ptr<arrow::RecordBatch>> contents_of(const engine::Plan& plan,
                                                        const engine::SinkNode& sink,
                                                        std::span<const Trace> traces);

// Runs rows through a plan's transforms as a pipeline would, and writes nothing. It opens no sink
// and no table, so its caller says where keys and contracts' answers come from.
class Trial {
 public:
  using Remote = std::function<Result<sql::Vector>(const sql::Expr&, const sql::Invocation&)>;
  using Service = std::function<Result<Batch>(const engine::TransformNode&, const sql::Inputs&)>;

  // The plan must be read-only. `service` answers in place of each remote transform, if it is set.
  Trial(const engine::Plan& plan, Remote remote, std::stop_token stop, Service service = {});

  TrialKeys& keys_of(const std::string& table) { return keys_.at(table); }

  // Gives the tables that the source fills the keys that these rows have. This comes first, since a
  // key may count for earlier rows of its block.
  Result<> fill(const engine::SourceNode& source, const Batch& rows);
  // One for each position.
  std::vector<Trace> trace(const engine::SourceNode& source, const Batch& rows);

 private:
  class Onlooker;
  enum class Purpose : std::uint8_t { kFilling, kTracing };

  Trace pass(const engine::SourceNode& source, const Batch& rows, Purpose purpose);

  const engine::Plan& plan_;
  Remote remote_;
  Service service_;
  std::stop_token stop_;
  KeysByTable keys_;
};

}  // namespace penstock::trial
