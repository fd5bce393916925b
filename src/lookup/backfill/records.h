#pragma once

#include <atomic>
#include <cstdint>
#include <map>
#include <stop_token>
#include <string>
#include <string_view>
#include <vector>

#include "base/error.h"
#include "lookup/backfill/region.h"
#include "lookup/postgres/settings.h"
#include "postgres/connection.h"

namespace penstock::lookup::pg {

using Parameters = std::vector<postgres::Parameter>;
using RegionsByChain = std::map<std::string, Region>;

// The tables that hold a pipeline's backfills of one dynamic table, and its row in the first.
// See docs/stored-formats.md. Methods that write run within the caller's transaction.
class Records {
 public:
  explicit Records(const TableSettings& settings) : settings_(settings) {}

  const TableSettings& settings() const { return settings_; }
  // These two follow `take_over`. The id is never given out again.
  std::int64_t id() const { return id_; }
  std::int64_t newest() const { return newest_; }  // The last serial known to be committed.
  void committed(std::int64_t newest) { newest_ = newest; }

  Result<bool> exist(postgres::Connection& connection, std::stop_token stop) const;
  Result<> check(postgres::Connection& connection, std::stop_token stop) const;
  Result<> adopt(postgres::Connection& connection, const std::string& pipeline,
                 std::stop_token stop) const;
  // In place of `take_over`, for reading alone. False if the pipeline has no records.
  Result<bool> attach(postgres::Connection& connection, std::stop_token stop);
  // Creates what is missing. True if the last run had other `defaults`.
  Result<bool> take_over(postgres::Connection& connection, const std::string& defaults, bool clear,
                         std::stop_token stop);
  // For a rebuild. It follows the records of the live pipeline if that has any, and is then true.
  // Otherwise it takes over, and they stay its own until a run does.
  Result<bool> follow_or_take_over(postgres::Connection& connection, const std::string& defaults,
                                   std::stop_token stop);
  // In the same transaction: no edit may take these blocks from the serials so far any more.
  Result<> reserve(postgres::Connection& connection, const std::string& chain,
                   std::int64_t last_block, std::stop_token stop) const;
  Result<RegionsByChain> reserved(postgres::Connection& connection, std::stop_token stop) const;
  // Holds off other writers, and returns the last serial. Fails if another copy has taken over, or
  // the database has lost serials.
  Result<std::int64_t> lock(postgres::Connection& connection, std::stop_token stop) const;

  // Runs `sql` with the names {lists}, {ranges}, {status} and {values}, the numbers {list}
  // and {newest}, the condition {mine} for `pipeline` and `target`, and `part` as {part}.
  Result<postgres::Reply> execute(postgres::Connection& connection, std::string_view sql,
                                  const Parameters& parameters, std::stop_token stop,
                                  std::string_view part = {}) const;

 private:
  std::string mine(const std::string& pipeline) const;

  const TableSettings& settings_;
  std::atomic<std::int64_t> id_ = 0;
  std::atomic<std::int64_t> epoch_ = 0;
  std::atomic<std::int64_t> newest_ = 0;
};

// A SELECT of the strips' `chain`, `first`, `last` and `blocks`. It adds its parameters.
std::string strips_of(const RegionsByChain& regions, Parameters& parameters);

}  // namespace penstock::lookup::pg
