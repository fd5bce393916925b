#pragma once

#include <map>
#include <set>
#include <stop_token>
#include <string>
#include <string_view>

#include "engine/execute/pushed_filter.h"
#include "engine/history/receipt.h"
#include "lookup/backfill/coverage.h"

namespace penstock::engine {

// The tables with `backfill: true`, as one batch of the live stream sees them. It is judged by one
// serial of each, so that history knows exactly what is left to it.
class LiveKeys {
 public:
  LiveKeys(const Plan& plan, const SourceNode& source) : plan_(plan), source_(source) {}

  // Begins an attempt. `failed` gets the name of a table that fails.
  Result<> lock(const std::set<std::string_view>& checked, const PushedFilter& pushed,
                std::string& failed, std::stop_token stop);
  Result<> prepare(sql::EvalContext& context, const PushedFilter& pushed, std::string& failed);

  // Each ends the attempt. The first is for one that failed: if a check has met a key that was
  // edited unnoticed, this takes the edit in and is true: the batch must then be judged again.
  Result<bool> admit_strays(std::stop_token stop);
  // The rows of these blocks will be sent. Later attempts go by the same serials.
  Serials give(lookup::Interval blocks);

 private:
  struct Locked {
    const TableNode* node;
    lookup::Coverage coverage;
    std::int64_t serial;
  };

  const Plan& plan_;
  const SourceNode& source_;
  std::vector<Locked> locked_;
  Serials given_;
  // A cache may lag, and go on disagreeing about a key that has been looked up.
  std::map<const TableNode*, lookup::Listing> admitted_;
};

}  // namespace penstock::engine
