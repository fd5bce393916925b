#pragma once

#include <cstddef>
#include <cstdint>
#include <map>
#include <stop_token>
#include <string>
#include <string_view>
#include <vector>

#include "base/error.h"
#include "connector/sink.h"
#include "sinks/postgres/client.h"

namespace penstock::sinks::pg {

// Numbered rows, each with its place in the order of every column of `update_where`; 0 for NULL.
// Postgres supplies the order, so that types and collations compare here just as they do there.
using Ranks = std::map<std::size_t, std::vector<std::int64_t>>;

// Whether a row replaces the stored one with the same key.
struct ConflictRule {
  // Its comparison is one of = < <= > >= <>.
  using Condition = connector::Overwriting::Condition;

  bool updates = true;
  std::vector<Condition> conditions;

  // As stored with the position: "nothing", or "update" and any conditions.
  std::string text() const;
  // The rule for a row that revises its block: it also replaces one that is as good.
  ConflictRule for_revisions() const;

  // `ranks` is read only if there are conditions.
  bool replaces(const Ranks& ranks, std::size_t incoming, std::size_t stored) const;
  // `rows` is a query for each row's number, and then its value for each condition.
  Result<Ranks> rank(Connection& connection, std::string_view rows,
                     const std::vector<postgres::Parameter>& parameters,
                     std::stop_token stop) const;
};

}  // namespace penstock::sinks::pg
