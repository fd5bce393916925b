#include "lookup/postgres/feed.h"

#include <utility>

#include <fmt/format.h>

#include "lookup/postgres/scan.h"

namespace penstock::lookup::pg {

TableFeed::TableFeed(const TableSettings& settings, const Ledger& ledger, CaseWarning& case_warning,
                     Log log)
    : layout_(settings.layout),
      may_use_log_(settings.sync != Sync::kPoll),
      ledger_(ledger),
      case_warning_(case_warning),
      log_(std::move(log)),
      connection_(settings.target, log_),
      change_log_(layout_),
      poller_(layout_, settings.refresh_interval.value(), log_) {}

Result<Feed::Update> TableFeed::next(const Contents& cached, std::stop_token stop) {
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

Result<Feed::Update> TableFeed::read(const Contents& cached, std::stop_token stop) {
  std::optional<Update> update;
  if (may_use_log_) update = TRY(read_change_log(stop));
  if (std::exchange(used_log_, update.has_value()) && !update) {
    log_.warn("the triggers on {} are gone or disabled, so it is polled", layout_.name.quoted());
  }
  if (update) {
    is_polling_ = false;
  } else {
    update = TRY(poll(cached, stop));
  }
  for (const KeyChange& change : update->changes) {
    if (change.presence.is_present()) case_warning_.consider(change.key);
  }
  return *std::move(update);
}

void TableFeed::start_over() {
  last_snapshot_.reset();
  is_polling_ = false;
}

Result<RecentKeys> TableFeed::recent_keys(std::stop_token stop) {
  return ledger_.recent_keys(connection_, stop);
}

Result<std::optional<Feed::Update>> TableFeed::read_change_log(std::stop_token stop) {
  // After any failure the table is read whole: a server that crashed may reuse transaction ids.
  const auto before = std::exchange(last_snapshot_, std::nullopt);
  if (!before && !TRY(change_log_.inspect(connection_, stop)).is_working) return std::nullopt;

  ChangeLog::State now;
  auto update = connection_.snapshot(stop, [&]() -> Result<std::optional<Update>> {
    TRY(change_log_.lock(connection_, stop));
    now = TRY(change_log_.inspect(connection_, stop));
    if (!now.is_working) return std::nullopt;
    if (before) {
      auto changes = TRY(change_log_.changes(connection_, *before, now, stop));
      if (changes) return Update{.changes = *std::move(changes)};
    }
    return Update{.everything = TRY(read_everything(stop))};
  });
  // If it is the table itself that has gone or is forbidden, polling says so.
  if (!update && update.error().retry == Retry::kNever) return std::nullopt;
  if (update && *update) last_snapshot_ = std::move(now);
  return update;
}

Result<Feed::Update> TableFeed::poll(const Contents& cached, std::stop_token stop) {
  const bool was_polling = std::exchange(is_polling_, false);
  Update update;
  std::optional<std::vector<KeyChange>> changes;
  if (was_polling) {
    auto polled = poller_.changes(connection_, cached, stop);
    // The time column may be gone. A reload finds that out, and any worse fault too.
    if (polled || polled.error().retry != Retry::kNever) changes = TRY(std::move(polled));
  }
  if (changes) {
    update.changes = *std::move(changes);
  } else {
    update.everything = TRY(connection_.transaction(stop, [&]() -> Result<Contents> {
      TRY(poller_.begin_reload(connection_, stop));
      return read_everything(stop);
    }));
    if (was_polling) poller_.end_reload();
  }
  is_polling_ = true;
  return update;
}

Result<Contents> TableFeed::read_everything(std::stop_token stop) {
  const std::int64_t rows =
      TRY(connection_.execute("SELECT count(*) FROM " + layout_.from(), {}, stop)).integer(0, 0);
  Contents contents{KeySet(static_cast<std::size_t>(rows))};
  const auto add = [&](std::string_view key, std::uint64_t hash) {
    contents.keys.insert(key);
    contents.checksum += hash;
    case_warning_.consider(key);
  };
  TRY(scan_keys(connection_, layout_, layout_.key(), add, stop));
  return contents;
}

}  // namespace penstock::lookup::pg
