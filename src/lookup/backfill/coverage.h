#pragma once

#include <cstdint>
#include <memory>
#include <set>
#include <shared_mutex>
#include <stop_token>
#include <string>
#include <vector>

#include "lookup/backfill/backfill.h"
#include "lookup/dynamic_table.h"
#include "lookup/listing.h"
#include "lookup/snapshot.h"

namespace penstock::lookup {

// A table with `backfill: true` as one batch of one source sees it. No range changes while this
// lives, so what the batch is judged by must be given to the Backfill before it ends. It must
// outlive its views, and is for one thread.
class Coverage {
 public:
  static Result<Coverage> of(DynamicTable& table, const std::string& source, std::stop_token stop);

  // For the live stream: keys count by the serials through `serial`. If a key was added or removed
  // unnoticed, `find` fails, and the key is among the `strays`, unless it is `excused`.
  Result<std::unique_ptr<TableSnapshot>> live_view(std::int64_t serial, const Listing* listing,
                                                   const Listing& excused, Moment as_of,
                                                   std::stop_token stop);
  const std::vector<std::string>& strays() const { return strays_; }

  // For history: keys count within `region`. The rows for which one did go to `hits`.
  std::unique_ptr<TableSnapshot> view_of(Region region, std::set<Position>& hits);

 private:
  class View;

  Coverage(DynamicTable& table, std::string chain, std::shared_lock<std::shared_mutex> lock)
      : table_(&table), chain_(std::move(chain)), lock_(std::move(lock)) {}

  // Has `ranges_` hold those of the keys that may have any.
  Result<> load(std::span<const std::string_view> keys, const Listing* listing,
                std::stop_token stop);

  DynamicTable* table_;
  std::string chain_;
  std::shared_lock<std::shared_mutex> lock_;
  pg::RangesByKey ranges_;
  std::vector<std::string> strays_;
};

}  // namespace penstock::lookup
