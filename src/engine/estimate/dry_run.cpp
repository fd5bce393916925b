#include "engine/estimate/dry_run.h"

#include <algorithm>
#include <ranges>

#include <fmt/format.h>

#include "engine/execute/pushed_filter.h"
#include "engine/execute/unanswered.h"
#include "engine/plan/pushdown.h"
#include "lookup/check_function.h"
#include "lookup/found_keys.h"
#include "lookup/join.h"

namespace penstock::engine {

class DryRun::View final : public lookup::ValuedSnapshot {
 public:
  explicit View(const Keys& keys) : keys_(keys), stored_(keys.table->store()) {}

  Result<std::vector<lookup::Presence>> find(std::span<const std::string_view> keys,
                                             Position earliest, std::stop_token stop) override {
    std::vector<lookup::Presence> answers(keys.size());
    if (keys_.exists) answers = TRY(stored_.find(keys, earliest, stop));
    for (auto&& [key, answer] : std::views::zip(keys, answers)) {
      if (const auto found = keys_.found.find(key); found != keys_.found.end())
        answer.since = std::min(answer.since, found->second.presence.since);
    }
    return answers;
  }

  bool would_ask_for(std::span<const std::string_view> keys) const override {
    return keys_.exists && stored_.would_ask_for(keys);
  }

  Result<> values(std::span<const std::string_view> keys, const lookup::TakeValues& take,
                  std::stop_token stop) override {
    std::vector<std::string_view> others;
    std::vector<std::size_t> places;
    for (std::size_t place = 0; place < keys.size(); ++place) {
      if (const auto found = keys_.found.find(keys[place]); found != keys_.found.end()) {
        take(place, found->second.values);
      } else {
        others.push_back(keys[place]);
        places.push_back(place);
      }
    }
    if (!keys_.exists) return {};
    return stored_.values(
        others, [&](std::size_t i, std::string_view values) { take(places[i], values); }, stop);
  }

 private:
  const Keys& keys_;
  lookup::StoreView stored_;
};

Result<DryRun> DryRun::open(const Plan& plan, std::stop_token stop) {
  DryRun run(plan, stop);
  for (const TableNode& node : plan.tables) {
    const bool exists =
        TRY(during(node.table->store().attach(stop), [&] { return node.table->label(); }));
    run.tables_.emplace(node.name, Keys{node.table.get(), exists});
  }
  return run;
}

Result<sql::Condition> DryRun::wanted_by(const SourceNode& source,
                                         const std::set<std::string>& nodes) {
  const sql::Condition required = required_rows(*plan_, source, nodes);
  std::map<std::string, lookup::Listing> listings;
  for (const std::string& name : required.tables()) {
    const Keys& keys = tables_.at(name);
    lookup::SomeKeys stored(std::in_place);
    if (keys.exists) stored = TRY(keys.table->store().keys_if_at_most(kMostPushedKeys, stop_));
    if (!stored) continue;
    lookup::Listing listing(stored->begin(), stored->end());
    for (const auto& [key, found] : keys.found) listing.insert(key);
    if (listing.size() <= kMostPushedKeys) listings.emplace(name, std::move(listing));
  }
  return with_keys(required, [&](const std::string& name) {
    return listings.contains(name) ? &listings.at(name) : nullptr;
  });
}

Result<> DryRun::pass(const SourceNode& source, const std::set<std::string>& nodes,
                      const Batch& rows, Amounts& counts) {
  using enum Amounts::Kind;
  sql::EvalContext context(stop_);
  for (const auto& [name, keys] : tables_) {
    lookup::view_in(context, *keys.table) = std::make_unique<View>(keys);
    lookup::joined_view_in(context, *keys.table) = std::make_unique<View>(keys);
  }
  source.source->introduce(rows, /*is_background=*/false, context);
  counts.add(kRows, source.name, static_cast<double>(rows.size()));
  sql::Inputs outputs{{source.name, rows}};
  if (source.filter) {
    outputs[source.name] = TRY(during(source.filter->run(outputs, context),
                                      [&] { return "the filter of " + source.label(); }));
  }
  for (const TransformNode& node : plan_->transforms) {
    if (!nodes.contains(node.name)) continue;
    const bool is_remote = node.transform->traits().is_remote;
    Batch output =
        TRY(during(is_remote ? unanswered(node, outputs) : node.transform->run(outputs, context),
                   [&] { return node.label(); }));
    if (output.size() == 0) continue;
    if (node.pacer) counts.add(kRows, node.name, static_cast<double>(output.size()));
    if (!tables_.contains(node.name)) {
      outputs.emplace(node.name, std::move(output));
      continue;
    }
    Keys& keys = tables_.at(node.name);
    lookup::FoundKeys found(output, keys.table->options().ignore_case);
    TRY(found.read_values(keys.table->columns(), output, context));
    for (std::size_t i = 0; i < found.keys().size(); ++i) {
      const auto [known, is_new] = keys.found.try_emplace(found.keys()[i]);
      if (found.found_at()[i] >= known->second.presence.since) continue;
      known->second = {{found.found_at()[i]}, found.values().empty() ? "" : found.values()[i]};
      if (is_new) counts.add(kRows, node.name, 1);
    }
  }
  for (const SinkNode& sink : plan_->sinks) {
    if (!nodes.contains(sink.name) || !outputs.contains(sink.from)) continue;
    const Batch& output = outputs.at(sink.from);
    counts.add(kRows, sink.name, static_cast<double>(output.size()));
    if (output.size() > 0) counts.add(kRowBytes, sink.name, static_cast<double>(output.bytes()));
  }
  return {};
}

}  // namespace penstock::engine
