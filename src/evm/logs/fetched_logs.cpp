#include "evm/logs/fetched_logs.h"

#include <tuple>
#include <unordered_map>

namespace penstock::evm {
namespace {

// By transaction, how many more logs `other` has than `logs`.
std::unordered_map<std::string_view, int> surplus_of(std::span<const EventLog> other,
                                                     std::span<const EventLog> logs) {
  std::unordered_map<std::string_view, int> surplus;
  for (const EventLog& log : other) ++surplus[log.transaction_hash];
  for (const EventLog& log : logs) --surplus[log.transaction_hash];
  return surplus;
}

}  // namespace

void cut_after(FetchedLogs& fetched, const BlockHeader& block) {
  std::erase_if(fetched.logs, [&](const auto& log) { return log.block_number > block.number; });
  std::erase_if(fetched.headers, [&](const auto& one) { return one.number >= block.number; });
  fetched.headers.push_back(block);
  fetched.end_with(block);
}

void put_in_order(std::vector<EventLog>& logs) {
  const auto place = [](const EventLog& log) {
    return std::tuple(log.block_number, log.log_index, log.transaction_index);
  };
  if (!std::ranges::is_sorted(logs, {}, place)) std::ranges::stable_sort(logs, {}, place);
  // Where indexes repeat, two logs that are the same need not be neighbours.
  auto end = logs.begin();
  auto same_place = end;
  for (const EventLog& log : logs) {
    if (place(*same_place) != place(log)) same_place = end;
    if (std::find(same_place, end, log) != end) continue;
    if (&*end != &log) *end = log;
    ++end;
  }
  logs.erase(end, logs.end());
}

bool are_of_block(std::span<const EventLog> logs, const BlockHeader& block) {
  return std::ranges::all_of(logs, [&](const EventLog& log) {
    return log.block_hash == block.hash && log.block_number == block.number;
  });
}

bool stamp_logs(std::span<EventLog> logs, const BlockHeader& header) {
  for (auto& log : logs_in(logs, header.number)) {
    if (log.block_hash != header.hash) return false;
    log.block_timestamp = header.timestamp;
  }
  return true;
}

bool has_misplaced_log(std::span<const EventLog> own, const BlockHeader& header) {
  const auto& listed = header.transactions;
  return std::ranges::any_of(own, [&](const EventLog& log) {
    const auto index = static_cast<std::size_t>(log.transaction_index);
    return index < listed.size() && listed[index] != log.transaction_hash &&
           std::ranges::contains(listed, log.transaction_hash);
  });
}

void add_missing_logs(std::vector<EventLog>& logs, std::span<const EventLog> other) {
  const auto surplus = surplus_of(other, logs);
  const auto is_fuller_in_other = [&](const EventLog& log) {
    return surplus.at(log.transaction_hash) > 0;
  };
  std::erase_if(logs, is_fuller_in_other);
  std::ranges::copy_if(other, std::back_inserter(logs), is_fuller_in_other);
}

bool lacks_any_of(std::span<const EventLog> logs, std::span<const EventLog> other) {
  return std::ranges::any_of(surplus_of(other, logs),
                             [](const auto& one) { return one.second > 0; });
}

}  // namespace penstock::evm
