#include "sinks/postgres/rows/changes.h"

#include <algorithm>
#include <optional>
#include <utility>

#include "connector/operation.h"
#include "connector/routing.h"

namespace penstock::sinks::pg {
namespace {

template <class Visit>
void for_each_key(Changes changes, const std::vector<std::string>& key, Visit visit) {
  std::optional<connector::KeyReader> reader;
  for (std::size_t i = 0; i < changes.size(); ++i) {
    if (i == 0 || changes[i].batch != changes[i - 1].batch) {
      reader.emplace(*changes[i].batch->rows, key);
    }
    visit(reader->key(changes[i].row));
  }
}

}  // namespace

std::vector<Change> changes_of(std::span<const Batch> batches) {
  std::vector<Change> changes;
  for (const Batch& batch : batches) {
    const connector::OperationReader operations(*batch.rows);
    for (std::int32_t row = 0; row < batch.size(); ++row) {
      changes.push_back({&batch, row, operations.deletes(row)});
    }
  }
  return changes;
}

std::vector<Change> pick(Changes changes, std::span<const std::size_t> indexes) {
  std::vector<Change> picked;
  picked.reserve(indexes.size());
  for (const std::size_t index : indexes) picked.push_back(changes[index]);
  return picked;
}

KeyGroups group_by_key(Changes changes, const std::vector<std::string>& key) {
  std::vector<std::pair<std::string, std::size_t>> keys;
  keys.reserve(changes.size());
  for_each_key(changes, key,
               [&](std::string_view bytes) { keys.emplace_back(bytes, keys.size()); });
  std::ranges::sort(keys);
  KeyGroups groups;
  for (std::size_t i = 0; i < keys.size(); ++i) {
    if (i == 0 || keys[i].first != keys[i - 1].first) groups.emplace_back();
    groups.back().push_back(keys[i].second);
  }
  return groups;
}

std::vector<std::int64_t> routes_of(Changes changes, const std::vector<std::string>& key) {
  std::vector<std::int64_t> routes;
  routes.reserve(changes.size());
  for_each_key(changes, key, [&](std::string_view bytes) {
    routes.push_back(key.empty() ? connector::route_of_unit(changes[routes.size()].position().unit)
                                 : connector::route_of_key(bytes));
  });
  return routes;
}

Round net_round(Changes changes, const KeyGroups& groups, const ConflictRule& rule,
                const Ranks& ranks) {
  constexpr std::size_t kNone = SIZE_MAX;
  Round round;
  for (std::size_t group = 0; group < groups.size(); ++group) {
    const std::size_t stored = changes.size() + group;
    std::size_t holder = ranks.contains(stored) ? stored : kNone;
    std::size_t deleter = kNone;
    for (const std::size_t index : groups[group]) {
      if (changes[index].deletes) {
        deleter = index;
        holder = kNone;
      } else if (holder == kNone || rule.replaces(ranks, index, holder)) {
        holder = index;
      }
    }
    if (deleter != kNone) round.deletes.push_back(deleter);
    if (holder < changes.size()) round.writes.push_back(holder);
  }
  return round;
}

std::vector<Round> all_rounds(Changes changes, const KeyGroups& groups) {
  std::vector<Round> rounds;
  for (const auto& group : groups) {
    rounds.resize(std::max(rounds.size(), group.size()));
    for (std::size_t turn = 0; turn < group.size(); ++turn) {
      Round& round = rounds[turn];
      (changes[group[turn]].deletes ? round.deletes : round.writes).push_back(group[turn]);
    }
  }
  return rounds;
}

}  // namespace penstock::sinks::pg
