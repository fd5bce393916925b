#pragma once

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

  // Without this, the engine assumes the worst: every row of its inputs matters, any column may
  // differ when a row is computed again, and none identifies a block.
  virtual const SqlText* sql() const { return nullptr; }
};

}  // namespace penstock::inline connector
