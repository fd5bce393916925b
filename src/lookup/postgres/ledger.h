#pragma once

#include <atomic>
#include <cstdint>
#include <map>
#include <span>
#include <stop_token>
#include <string>
#include <vector>

#include "base/log.h"
#include "lookup/postgres/key_search.h"
#include "lookup/postgres/settings.h"
#include "lookup/store.h"

namespace penstock::lookup::pg {

// Fills a table, and records in `_penstock_ledger` which keys are the pipeline's and where it found
// them. `_penstock_populations` has a row for each table, pipeline and source, with its progress.
// Methods that write run within the caller's transaction.
class Ledger {
 public:
  Ledger(const TableSettings& settings, const KeySearch& search, Log log);

  Result<> check(postgres::Connection& connection, std::stop_token stop) const;
  Result<> create(postgres::Connection& connection, std::stop_token stop);
  // In place of `take_over`, for `look_up` alone.
  Result<> attach(postgres::Connection& connection, std::stop_token stop);
  Result<Takeover> take_over(postgres::Connection& connection, const std::string& source,
                             std::stop_token stop);
  Result<std::string> follow(postgres::Connection& connection, const std::string& source,
                             std::stop_token stop);
  Result<> adopt(postgres::Connection& connection, const std::string& pipeline,
                 std::stop_token stop) const;
  Result<std::int64_t> clear(postgres::Connection& connection, std::stop_token stop);

  // A key that was there before, or that is still there after an undo, comes back as absent: only
  // a lookup can tell. Call `committed` once the transaction is.
  Result<std::vector<KeyChange>> fill(postgres::Connection& connection, const TableCommit& filling,
                                      std::stop_token stop);
  void committed(const std::string& source);

  // Takes the lock that Turbo documents for writers.
  Result<> lock(postgres::Connection& connection, std::stop_token stop) const;
  // Adds the missing keys to the table, and returns `key` and `added_at`. The keys become the next
  // parameter, and others may follow.
  std::string insertion(const Entries& entries, std::vector<postgres::Parameter>& parameters) const;
  // Gives the keys that are there their values, where `condition` holds for `t` and `n`.
  std::string update(const Entries& entries, std::vector<postgres::Parameter>& parameters,
                     std::string_view condition = "true") const;
  // These two need it.
  Result<> describe_table(postgres::Connection& connection, std::stop_token stop);
  // Whether any pipeline fills the table, as far as this role may see.
  Result<bool> is_in_use(postgres::Connection& connection, std::stop_token stop) const;
  // If so: makes keys nobody's, whichever pipelines added them.
  Result<> release(postgres::Connection& connection, Keys keys, std::stop_token stop) const;

  // One query, for any thread. It fails if the database has lost some of the pipeline's keys.
  Result<> look_up(postgres::Connection& connection, Keys keys, std::span<Presence> answers,
                   std::stop_token stop) const;
  bool fills_table() const { return !populations_.empty(); }
  Result<RecentKeys> recent_keys(postgres::Connection& connection, std::stop_token stop) const;

 private:
  struct Population {
    std::atomic<std::int64_t> id = 0;
    std::int64_t epoch = 0;
    std::atomic<std::int64_t> commits = 0;
    std::int64_t commits_if_committed = 0;
  };

  // Runs `sql` with the names of the tables filled in; {siblings} selects the ids of the table's
  // populations, and {part} stands for `part`.
  Result<postgres::Reply> execute(postgres::Connection& connection, std::string_view sql,
                                  const std::vector<postgres::Parameter>& parameters,
                                  std::stop_token stop, std::string_view part = {}) const;
  Result<> adopt_renamed_source(postgres::Connection& connection, const std::string& source,
                                std::stop_token stop) const;
  Result<> warn_of_others(postgres::Connection& connection, std::int64_t id,
                          std::stop_token stop) const;
  std::string added_at() const;
  // True if a sweep is due.
  Result<bool> advance(postgres::Connection& connection, const TableCommit& filling,
                       std::stop_token stop);
  Result<> add(postgres::Connection& connection, std::int64_t id, const TableCommit& filling,
               std::vector<KeyChange>& outcome, std::stop_token stop) const;
  Result<> undo(postgres::Connection& connection, std::int64_t id, Position after,
                std::vector<KeyChange>& outcome, std::stop_token stop) const;
  Result<> sweep(postgres::Connection& connection, std::int64_t id, std::stop_token stop) const;

  const TableSettings& settings_;
  const Layout& layout_;
  const KeySearch& search_;
  Log log_;
  postgres::TableName entries_;
  postgres::TableName progress_;
  postgres::TableName refills_;
  postgres::TableDescription table_;
  bool has_time_column_ = false;
  std::map<std::string, Population> populations_;  // By source.
};

}  // namespace penstock::lookup::pg
