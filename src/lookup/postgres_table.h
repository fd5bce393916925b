#pragma once

#include <cstddef>
#include <mutex>
#include <string>

#include "base/log.h"
#include "lookup/dynamic_table.h"
#include "postgres/catalog.h"
#include "postgres/connection.h"

namespace penstock::lookup {

// A dynamic table that asks Postgres at every lookup.
class PostgresTable final : public DynamicTable {
 public:
  // With many more, the planner gives up the index for a scan of the whole table.
  static constexpr std::size_t kKeysPerQuery = 1000;

  struct Layout {
    postgres::TableName name;
    std::string column;
    std::string time_column;
  };

  PostgresTable(postgres::Target target, Layout layout, Log log);

  Result<> check(std::stop_token stop) override;
  Result<> open(std::stop_token stop) override;
  Result<std::vector<std::uint8_t>> contains(std::span<const std::string_view> keys,
                                             std::stop_token stop) override;

 private:
  Result<postgres::Reply> select(std::span<const std::string_view> keys, std::stop_token stop);

  Layout layout_;
  Log log_;
  std::mutex mutex_;
  postgres::Connection connection_;
};

}  // namespace penstock::lookup
