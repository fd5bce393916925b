#pragma once

#include <cstddef>
#include <cstdint>
#include <map>
#include <set>
#include <span>
#include <stop_token>
#include <string>
#include <string_view>

#include "engine/plan/plan.h"
#include "lookup/listing.h"
#include "sql/analyze/condition.h"

namespace penstock::engine {

// A dynamic table with more keys is not sent to the source.
inline constexpr std::size_t kMostPushedKeys = 5000;

// False also if the table is away, which whoever needs it reports.
bool is_small_enough_to_push(lookup::DynamicTable& table, std::stop_token stop);

// The rows that one reader is asked for, with the keys that each dynamic table had then. What it
// delivers is complete for those keys only, so checks of its rows must count no other.
class PushedFilter {
 public:
  enum class Fit : std::uint8_t {
    kExact,
    kLoose,  // Keys have gone.
    kOutgrown,
  };

  static Result<PushedFilter> of(const sql::Condition& required, const Plan& plan,
                                 const std::string& source, const Cursor& after,
                                 std::stop_token stop);

  // It names no table.
  const sql::Condition& wanted() const { return wanted_; }
  // The tables that would have narrowed it, but have too many keys.
  const std::set<lookup::DynamicTable*>& too_large() const { return too_large_; }

  // Compares it with the tables, for the rows up to `through`, which existed at `as_of`.
  Result<Fit> fit(Position through, lookup::Moment as_of, std::stop_token stop) const;
  bool is_outgrown_by(const std::string& table, std::span<const std::string_view> keys) const;
  void limit_checks(sql::EvalContext& context) const;
  // Null, or empty, unless the table is pushed.
  const lookup::Listing* listing_of(const std::string& table) const;
  std::optional<std::int64_t> serial_of(const std::string& table) const;

 private:
  struct Listed {
    lookup::DynamicTable* table;
    lookup::Listing keys;
    // With `backfill`: these, and the keys that were removed but count for blocks still to come.
    std::optional<lookup::Listing> counted;
    std::optional<std::int64_t> serial;

    const lookup::Listing& asked_for() const { return counted ? *counted : keys; }
  };

  static Result<std::optional<Listed>> list(lookup::DynamicTable& table, const std::string& source,
                                            const Cursor& after, std::stop_token stop);

  sql::Condition wanted_ = sql::Condition::never();
  std::set<lookup::DynamicTable*> too_large_;
  std::map<std::string, Listed, std::less<>> listings_;
};

}  // namespace penstock::engine
