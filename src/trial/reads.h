#pragma once

// What contracts answer, as a test file records it.

#include <cstdint>
#include <optional>
#include <set>
#include <span>
#include <string>
#include <vector>

#include "sql/expr.h"
#include "trial/values.h"

namespace penstock::trial {

struct RecordedRead {
  std::string function;  // Its name in the contract, or erc20_symbol and the like.
  std::string address;   // In lower case.
  std::vector<Yaml> arguments;
  std::optional<std::int64_t> block;  // Empty for any.
  Yaml returns;
};

// Answers a contract read in SQL without a node. It fails for one that is not recorded.
Result<sql::Vector> replay_read(std::span<const RecordedRead> reads, const sql::Expr& call,
                                const sql::Invocation& rows);

// Asks the node, and adds each answer to `entries` as a YAML map. None holds the node's address.
Result<sql::Vector> record_read(std::set<std::string>& entries, const sql::Expr& call,
                                const sql::Invocation& rows);

}  // namespace penstock::trial
