#pragma once

#include <chrono>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "base/batch.h"
#include "base/diagnostics.h"
#include "base/error.h"
#include "config/yaml.h"
#include "sql/bind/constant_budget.h"
#include "sql/query.h"

namespace penstock::inline connector {

struct BindContext {
  const sql::Catalog& catalog;      // Has the columns of every input.
  std::vector<std::string> inputs;  // As they are declared, which `run` gets them by.
  const sql::FunctionRegistry& functions;
  sql::ConstantBudget& constants;
  Diagnostics& diagnostics;
  sql::BindOptions options;
};

// A transform's SQL, which the engine can look into.
struct SqlText {
  config::Text text;
  sql::ParsedQuery parsed;
  std::optional<sql::Query> query;  // Once it is bound.
};

// For a transform of one input whose rows have to wait. The sinks behind it then have a reader of
// their own, and get what it has given so far while the rest of a batch waits.
struct Pace {
  std::int64_t rows = 1;                  // It gets at most so many at a time, or else one block,
  std::chrono::milliseconds interval{0};  // and at most so many in this time.
};

struct TransformTraits {
  // How many threads may share a batch, which then get no context. Empty leaves it to the engine.
  std::optional<std::size_t> threads;
  std::optional<Pace> pace;
  // It asks a service, which gives one row for each. So a test or an estimate does not run it.
  bool is_remote = false;
};

// Makes rows from the rows of other nodes. Once bound it does not change, and several threads run
// it at once. Rows are computed again after a restart, so it must keep no state between batches.
class Transform {
 public:
  virtual ~Transform() = default;

  // The nodes that it reads, as the file names them.
  virtual std::vector<Located<std::string>> inputs() const = 0;
  // All that decides its rows, as words with spaces between. Its digest is stored.
  virtual std::string definition() const = 0;
  // Called once, and returns its columns. Empty after reporting a mistake.
  virtual std::optional<sql::TableInfo> bind(const BindContext& context) = 0;

  // Each row keeps the position of the one that it was made from, and they stay in that order.
  virtual Result<Batch> run(const sql::Inputs& inputs, sql::EvalContext& context) const = 0;

  virtual TransformTraits traits() const { return {}; }
  // Without this, the engine assumes the worst: every row of its inputs matters, any column may
  // differ when a row is computed again, and none identifies a block. Only `_gs_op` is known: each
  // row must keep that of the one that it was made from.
  virtual const SqlText* sql() const { return nullptr; }
};

}  // namespace penstock::inline connector
