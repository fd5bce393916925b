#include "lookup/postgres/change_feed.h"

#include <ranges>
#include <utility>

#include <absl/container/flat_hash_set.h>
#include <fmt/format.h>

#include "lookup/key_text.h"
#include "lookup/postgres/scan.h"
#include "lookup/postgres/values.h"

namespace penstock::lookup::pg {

TableFeed::TableFeed(const TableSettings& settings, const Ledger& ledger, const KeySearch& search,
                     Log log)
    : layout_(settings.layout),
      may_use_log_(settings.sync != Sync::kPoll),
      ledger_(ledger),
      search_(search),
      log_(std::move(log)),
      connection_(settings.target, log_, layout_.name.quoted()),
      change_log_(layout_),
      poller_(layout_, settings.refresh_interval.value(), log_) {}

Result<ChangeFeed::Update> TableFeed::next(const Contents& cached, std::stop_token stop) {
  auto update = read(cached, stop);
  const bool has_news = update ? update->everything || !update->changes.empty()
                               : update.error().retry == Retry::kNever;
  if (!has_news || !ledger_.fills_table()) return update;
  // Keys that a failover lost must not leave the cache as if a user had deleted them.
  auto intact = ledger_.look_up(connection_, {}, {}, stop);
  if (intact) return update;
  start_over();
  return std::unexpected(std::move(intact).error());
}

Result<ChangeFeed::Update> TableFeed::read(const Contents& cached, std::stop_token stop) {
  std::optional<Update> update;
  if (may_use_log_) update = TRY(read_change_log(stop));
  if (std::exchange(used_log_, update.has_value()) && !update) {
    log_.warn("the triggers on {} are gone or disabled, so it is polled", layout_.name.quoted());
  }
  if (!update) return poll(cached, stop);
  is_polling_ = false;
  return *std::move(update);
}

void TableFeed::start_over() {
  last_snapshot_.reset();
  is_polling_ = false;
}

Result<RecentKeys> TableFeed::recent_keys(std::stop_token stop) {
  return ledger_.recent_keys(connection_, stop);
}

Result<std::optional<ChangeFeed::Update>> TableFeed::read_change_log(std::stop_token stop) {
  // After any failure the table is read whole: a server that crashed may reuse transaction ids.
  const auto before = std::exchange(last_snapshot_, std::nullopt);
  if (!before && !TRY(change_log_.inspect(connection_, stop)).is_working) return std::nullopt;

  ChangeLog::State now;
  auto update = connection_.snapshot(stop, [&]() -> Result<std::optional<Update>> {
    TRY(change_log_.lock(connection_, stop));
    now = TRY(change_log_.inspect(connection_, stop));
    if (!now.is_working) return std::nullopt;
    if (before) {
      const SomeKeys changed = TRY(change_log_.changed_keys(connection_, *before, now, stop));
      if (changed) return TRY(read_changed(*changed, stop));
    }
    return Update{.everything = TRY(read_everything(stop))};
  });
  // If it is the table itself that has gone or is forbidden, polling says so.
  if (!update && update.error().retry == Retry::kNever) return std::nullopt;
  if (update && *update) last_snapshot_ = std::move(now);
  return update;
}

Result<ChangeFeed::Update> TableFeed::read_changed(const std::vector<std::string>& keys,
                                                   std::stop_token stop) {
  Update update;
  if (!layout_.columns.empty()) {
    // Each goes, and comes back if it is there.
    for (const std::string& key : keys) update.changes.push_back({key});
    const std::vector<std::string_view> asked(keys.begin(), keys.end());
    update.changes.append_range(TRY(find_values(connection_, layout_, search_, asked, stop)));
    return update;
  }
  // Without an index, each query reads the whole table.
  const std::size_t most = search_.uses_index() ? kKeysPerLookup : keys.size() + 1;
  for (const auto chunk : keys | std::views::chunk(static_cast<std::ptrdiff_t>(most))) {
    const std::vector<std::string_view> asked(chunk.begin(), chunk.end());
    std::vector<postgres::Parameter> parameters;
    const std::string query = search_.rows(asked, parameters);
    const postgres::Reply rows = TRY(connection_.execute(query, parameters, stop));
    absl::flat_hash_set<std::string_view> present;
    for (int row = 0; row < rows.size(); ++row) present.insert(rows.text(row, 0));
    for (const std::string& key : chunk) {
      update.changes.push_back(
          {key, {present.contains(key) ? Presence::kAlways : Presence::kNever}});
    }
  }
  return update;
}

Result<ChangeFeed::Update> TableFeed::poll(const Contents& cached, std::stop_token stop) {
  const bool was_polling = std::exchange(is_polling_, false);
  std::optional<Update> update;
  if (was_polling) {
    auto polled = poller_.changes(connection_, cached, stop);
    // The time column may be gone. A reload finds that out, and any worse fault too.
    if (polled || polled.error().retry != Retry::kNever) update = TRY(std::move(polled));
  }
  if (!update) {
    update.emplace().everything = TRY(connection_.transaction(stop, [&]() -> Result<Contents> {
      TRY(poller_.begin_reload(connection_, stop));
      return read_everything(stop);
    }));
    if (was_polling) poller_.end_reload();
  }
  is_polling_ = true;
  return *std::move(update);
}

Result<Contents> TableFeed::read_everything(std::stop_token stop) {
  const std::int64_t rows =
      TRY(connection_.execute("SELECT count(*) FROM " + layout_.from(), {}, stop)).integer(0, 0);
  Contents contents{KeySet(static_cast<std::size_t>(rows))};
  const auto add = [&](std::string_view key, std::uint64_t hash, std::string_view values) {
    const auto normal = normal_form(key, layout_.ignore_case);
    contents.add(normal ? std::string_view(*normal) : key, hash, values);
  };
  TRY(scan_keys(connection_, layout_, add, stop));
  return contents;
}

}  // namespace penstock::lookup::pg
