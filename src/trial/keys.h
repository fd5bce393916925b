#pragma once

#include <functional>
#include <map>
#include <memory>
#include <set>
#include <span>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "lookup/dynamic_table.h"
#include "lookup/found_keys.h"
#include "sql/exec/context.h"

namespace penstock::trial {

struct KeyEntry {
  lookup::Presence presence;
  std::string values;   // Packed.
  std::string absence;  // For people, if "is not in the table" would mislead.
};

using KeyEntries = std::map<std::string, KeyEntry, std::less<>>;  // By the key's normal form.

// A dynamic table as a trial sees it: some keys that are given, others that are fetched when they
// are asked for, and those that the trial finds. None is ever stored.
class TrialKeys {
 public:
  // It may leave out those that are absent.
  using Fetch = std::function<Result<KeyEntries>(lookup::Keys)>;

  explicit TrialKeys(const lookup::DynamicTable& table) : table_(&table) {}

  void give(KeyEntries entries) { entries_ = std::move(entries); }
  void fetch_with(Fetch fetch) { fetch_ = std::move(fetch); }
  Result<> add(const lookup::FoundKeys& found);

  // Makes the context's checks and joins read these keys, and note in `counted` each that counts
  // for its row. Both must outlive the context.
  void lend_to(sql::EvalContext& context, KeyEntries& counted);

  // For a key that has been checked, the rest of a sentence: "is not in dynamic table 'x'".
  std::string describe(std::string_view key, Position row) const;

 private:
  class View;

  Result<> load(std::span<const std::string_view> keys);

  const lookup::DynamicTable* table_;
  KeyEntries entries_;
  Fetch fetch_;
};

}  // namespace penstock::trial
