#pragma once

#include <string>
#include <string_view>

#include "base/error.h"

namespace penstock::sinks::clickhouse {

// A secret of Turbo's type `clickHouse`: its JSON, or a URL.
struct Account {
  static constexpr std::string_view kExample = "https://user:password@host:8443/database";

  // The error does not quote `text`.
  static Result<Account> parse(std::string_view text);

  std::string address;  // With no user, password or query.
  std::string user = "default";
  std::string password;
  std::string database = "default";
};

}  // namespace penstock::sinks::clickhouse
