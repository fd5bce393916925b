#include "lookup/replay.h"

#include <algorithm>
#include <tuple>
#include <utility>

#include "lookup/check_function.h"

namespace penstock::lookup {
namespace {

class ViewWithMore final : public TableSnapshot {
 public:
  ViewWithMore(std::unique_ptr<TableSnapshot> table,
               const absl::flat_hash_map<std::string, Position>& more)
      : table_(std::move(table)), more_(more) {}

  Result<std::vector<Presence>> find(std::span<const std::string_view> keys, Position earliest,
                                     std::stop_token stop) override {
    std::vector<Presence> answers = TRY(table_->find(keys, earliest, stop));
    for (std::size_t i = 0; i < keys.size() && !more_.empty(); ++i) {
      const auto found = more_.find(keys[i]);
      if (found != more_.end()) answers[i].since = std::min(answers[i].since, found->second);
    }
    return answers;
  }

  bool would_ask_for(std::span<const std::string_view> keys) const override {
    return table_->would_ask_for(keys);
  }

 private:
  std::unique_ptr<TableSnapshot> table_;
  const absl::flat_hash_map<std::string, Position>& more_;
};

}  // namespace

Result<> Replay::prepare(DynamicTable& table, const FoundKeys& found_keys,
                         sql::EvalContext& context) {
  auto& view = view_in(context, table);
  view = std::make_unique<ViewWithMore>(TRY(table.view(moment_of(context), context.stop())),
                                        found_at_);
  const auto& [keys, places] = std::tie(found_keys.keys(), found_keys.found_at());
  if (keys.empty()) return {};
  if (found_at_.size() > kMostKeys) found_at_.clear();
  const std::vector<Presence> known = TRY(view->find(keys, places.front(), context.stop()));
  for (std::size_t i = 0; i < keys.size(); ++i) {
    if (known[i].since > places[i]) found_at_.insert_or_assign(keys[i], places[i]);
  }
  return {};
}

void Replay::rewind(Position surviving) {
  absl::erase_if(found_at_, [&](const auto& entry) { return entry.second > surviving; });
}

}  // namespace penstock::lookup
