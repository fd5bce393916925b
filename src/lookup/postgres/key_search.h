#pragma once

#include <atomic>
#include <cstdint>
#include <stop_token>
#include <string>
#include <vector>

#include "lookup/postgres/layout.h"
#include "lookup/store.h"

namespace penstock::lookup::pg {

// With many more, the planner gives up the index for a scan of the whole table.
inline constexpr std::size_t kKeysPerLookup = 1000;

// Finds keys in a table whose addresses may be spelled in any way, through whatever index it has.
// A user's table is never altered, so its ordinary index must do: each address is looked for in
// the few narrow ranges where its spellings sort. Safe to call from several threads.
class KeySearch {
 public:
  explicit KeySearch(const Layout& layout) : layout_(layout) {}

  // Chooses the index. Within a transaction. Until then, a search for addresses reads every row.
  Result<> inspect(postgres::Connection& connection, std::stop_token stop);
  bool uses_index() const { return way_ != Way::kUnindexed && way_ != Way::kScan; }
  // The statement that would spare each lookup many rows; empty if none is needed.
  Result<std::string> missing_index(postgres::Connection& connection, std::stop_token stop) const;

  // A SELECT of `key` and its `stored` spelling, with at least one row for each key that is there.
  // It adds the parameters that it needs.
  std::string rows(Keys keys, std::vector<postgres::Parameter>& parameters) const;
  // The same, but it may leave out the rows that `Layout::has` finds.
  std::string respelled_rows(Keys keys, std::vector<postgres::Parameter>& parameters) const;
  // A condition on `t` that holds for every row of the keys, and reads the whole table.
  std::string matches(Keys keys, std::vector<postgres::Parameter>& parameters) const;

  // The key of the row `t`, as `lookup::normal_form` has it.
  static std::string normal_form(const Layout& layout);

  // The statement that gives the table the best index for this. Without `ignore_case`, that is
  // empty while all addresses are in normal form.
  static std::string index_statement(const Layout& layout);
  bool has_best_index() const {
    return way_ == (layout_.ignore_case ? Way::kCaseless : Way::kOwnIndex);
  }

 private:
  enum class Way : std::uint8_t {
    kOwnIndex,
    kCaseless,  // The index sorts letters together with their capitals, as languages do.
    kBytewise,
    kScan,  // The index sorts spellings apart.
    kUnindexed,
  };

  std::string order(Way way) const;
  std::string probe(Way way, std::string_view prefix, std::string_view key) const;
  Result<bool> is_served(postgres::Connection& connection, Way way, std::stop_token stop) const;
  Result<Way> way_of_collation(postgres::Connection& connection, std::stop_token stop) const;

  const Layout& layout_;
  std::atomic<Way> way_ = Way::kUnindexed;
};

}  // namespace penstock::lookup::pg
