#pragma once

#include <optional>

#include "base/log.h"
#include "lookup/postgres/change_log.h"
#include "lookup/postgres/key_search.h"
#include "lookup/postgres/ledger.h"
#include "lookup/postgres/poller.h"
#include "lookup/postgres/settings.h"
#include "lookup/store.h"

namespace penstock::lookup::pg {

// Follows a table through its change log while that works, and otherwise by polling.
class TableFeed final : public ChangeFeed {
 public:
  TableFeed(const TableSettings& settings, const Ledger& ledger, const KeySearch& search, Log log);

  Result<Update> next(const Contents& cached, std::stop_token stop) override;
  void start_over() override;
  Result<RecentKeys> recent_keys(std::stop_token stop) override;

 private:
  Result<Update> read(const Contents& cached, std::stop_token stop);
  // Empty if the change log does not work.
  Result<std::optional<Update>> read_change_log(std::stop_token stop);
  Result<Update> read_changed(const std::vector<std::string>& keys, std::stop_token stop);
  Result<Update> poll(const Contents& cached, std::stop_token stop);
  Result<Contents> read_everything(std::stop_token stop);

  Layout layout_;
  bool may_use_log_;
  const Ledger& ledger_;
  const KeySearch& search_;
  Log log_;
  postgres::Connection connection_;
  ChangeLog change_log_;
  Poller poller_;
  std::optional<ChangeLog::State> last_snapshot_;  // Set while the cache matches one.
  bool is_polling_ = false;                        // Set while the poller knows where it stands.
  bool used_log_ = false;
};

}  // namespace penstock::lookup::pg
