#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <stop_token>
#include <string>

#include "lookup/backfill/backlog.h"
#include "lookup/backfill/edits.h"
#include "lookup/backfill/records.h"

namespace penstock::lookup::pg {

// `_penstock_backfills`, which tells applications how far each key has come. No row of a sink
// depends on it. Methods that write run within a transaction that has locked the records.
struct StatusTable {
  struct Entry {
    const Edit* edit;
    std::int64_t serial;
    Interval blocks;
  };

  postgres::Connection& connection;
  const Records& records;
  std::stop_token stop;

  // A key that is present waits anew, and the row of one that is not goes.
  Result<> enter(std::span<const Entry> entries) const;
  // Has keys entered again: all, or those that have failed, or those of them that are given.
  Result<> retry_all() const;
  Result<> retry_failed(std::optional<Keys> keys = {}) const;
  Result<bool> has_retries() const;
  Result<> fail_keys(Keys keys, const std::string& error) const;

  // Keys that were done, and of which a sink lacks blocks by now, wait again. Returns the serials
  // between which all keys lie that are not done.
  Result<Interval> reopen(const RegionsByChain& owed) const;
  // Updates the keys that these serials concern, and announces those that are done.
  Result<> report(Interval serials, const Report& report, const RegionsByChain& owed) const;

  // Of all keys, or of those given.
  Result<Backlog> backlog(std::optional<Keys> keys = {}) const;
  // How many of these are entered with another first block than they now ask for.
  Result<std::int64_t> count_outdated(std::span<const Edit> edits,
                                      std::optional<std::int64_t> by_default) const;
};

}  // namespace penstock::lookup::pg
