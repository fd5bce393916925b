#pragma once

#include <atomic>
#include <stop_token>
#include <string_view>

#include "base/log.h"
#include "lookup/postgres/layout.h"

namespace penstock::lookup::pg {

// Says, once, that a table holds a checksummed address. Safe to call from several threads.
class CaseWarning {
 public:
  CaseWarning(Layout layout, Log log);

  void consider(std::string_view key);
  // Scans the table for such an address.
  Result<> search(postgres::Connection& connection, std::stop_token stop);
  // Searches now and then, for a hundredth of the time at most, until it finds one.
  void keep_searching(const postgres::Target& target, std::stop_token stop);

 private:
  Layout layout_;
  Log log_;
  std::atomic<bool> done_;
};

}  // namespace penstock::lookup::pg
