#pragma once

// What makes history exact for a sink, and what is refused since nothing does.

#include <string>
#include <vector>

#include "base/diagnostics.h"
#include "connector/node_types.h"
#include "engine/plan/graph.h"
#include "engine/plan/plan.h"
#include "engine/plan/table_rules.h"

namespace penstock::engine {

// The tables whose keys' history the sink gets from that source, or from any.
std::vector<const TableNode*> history_tables(const Plan& plan, const SinkNode& sink,
                                             const SourceNode* source = nullptr);

// How one sink is given history.
struct HistoryStyle {
  std::vector<std::string> key;
  Revision::Columns columns;
  bool first_stays = false;  // Of a key's rows in one block; otherwise the last does.
  // A row may share its key with another of its block, which the new keys alone would not fetch.
  bool needs_whole_blocks = false;
  bool is_always_unsure = false;  // See SinkNode.
  bool reads_rows = false;        // See Overwriting.
  // Why a row that is stored in an unknown form could not be found. Empty if it could.
  std::string_view lack_of_identity;
};

// By the sink's key as it is known now. Fails if an old row could overwrite a newer one.
Result<HistoryStyle> history_style(const Plan& plan, const SinkNode& sink);

// Sets `is_always_unsure`, and what `input` says of history.
void judge_history_of(const Plan& plan, const std::vector<CheckUse>& checks, SinkNode& sink,
                      SinkInput& input);

// A call of a function that gives another value each time.
struct VolatileUse {
  std::string node;
  std::string function;
  Span span;
};

struct HistoryUses {
  const std::vector<CheckUse>& checks;
  const std::vector<VolatileUse>& volatile_calls;
  const std::map<std::string, Span>& places;  // Of each sink, and each table's `backfill`.
};

// Notes in each table which sources it has a history in, and reports what cannot be exact.
void enforce_history_rules(Plan& plan, const Graph& graph, const HistoryUses& uses,
                           Diagnostics& diagnostics);

}  // namespace penstock::engine
