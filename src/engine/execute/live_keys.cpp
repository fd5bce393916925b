#include "engine/execute/live_keys.h"

#include <utility>

#include "lookup/check_function.h"

namespace penstock::engine {

Result<> LiveKeys::lock(const std::set<std::string_view>& checked, const PushedFilter& pushed,
                        std::string& failed, std::stop_token stop) {
  for (const TableNode& node : plan_.tables) {
    if (!checked.contains(node.name) || !node.history_sources.contains(source_.name)) continue;
    failed = node.name;
    auto coverage = TRY(during(lookup::Coverage::of(*node.table, source_.name, stop),
                               [&] { return node.table->label(); }));
    const lookup::Backfill& backfill = *node.table->backfill();
    const auto given = given_.find(backfill.id());
    locked_.push_back({&node, std::move(coverage),
                       given != given_.end()
                           ? given->second
                           : pushed.serial_of(node.name).value_or(backfill.newest())});
  }
  return {};
}

Result<> LiveKeys::prepare(sql::EvalContext& context, const PushedFilter& pushed,
                           std::string& failed) {
  for (auto& [node, coverage, serial] : locked_) {
    failed = node->name;
    auto view = coverage.live_view(serial, pushed.listing_of(node->name), admitted_[node],
                                   lookup::moment_of(context), context.stop());
    lookup::view_in(context, *node->table) =
        TRY(during(std::move(view), [&] { return node->table->label(); }));
  }
  return {};
}

Result<bool> LiveKeys::admit_strays(std::stop_token stop) {
  std::map<const TableNode*, lookup::Listing> strays;
  for (const auto& [node, coverage, serial] : locked_) {
    if (!coverage.strays().empty())
      strays[node].insert(coverage.strays().begin(), coverage.strays().end());
  }
  locked_.clear();
  if (strays.empty()) return false;
  for (auto& [node, keys] : strays) {
    const std::vector<std::string_view> views(keys.begin(), keys.end());
    lookup::DynamicTable& table = *node->table;
    TRY(during(table.backfill()->admit(views, stop), [&] { return table.label(); }));
    admitted_[node].merge(keys);
  }
  return true;
}

Serials LiveKeys::give(lookup::Interval blocks) {
  for (const auto& [node, coverage, serial] : locked_) {
    lookup::Backfill& backfill = *node->table->backfill();
    backfill.give(source_.name, lookup::Region(lookup::Interval{1, serial}, blocks));
    given_[backfill.id()] = serial;
  }
  locked_.clear();
  return given_;
}

}  // namespace penstock::engine
