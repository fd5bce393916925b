#include "sinks/clickhouse/account.h"

#include <algorithm>
#include <array>
#include <utility>

#include <arrow/util/uri.h>
#include <fmt/format.h>
#include <simdjson.h>

#include "base/text/text.h"
#include "http/url.h"

namespace penstock::sinks::clickhouse {
namespace {

// Takes the origin, user and password, and returns the path.
Result<std::string_view> read_url(std::string_view text, Account& account) {
  account.address = TRY(http::Url::parse(text)).origin_with_secrets();
  if (text.find_first_of("?#") != std::string_view::npos) {
    return fail("the address holds a ? or #, but takes no options",
                "percent-encode special characters in the password");
  }
  text.remove_prefix(text.find("//") + 2);
  const std::string_view authority = text.substr(0, text.find('/'));
  const std::string_view path = text.substr(authority.size());
  if (path.contains('@')) {
    return fail("the address has an @ after a /",
                "percent-encode special characters in the password");
  }
  if (const auto at = authority.rfind('@'); at != std::string_view::npos) {
    const auto colon = std::min(authority.find(':'), at);
    if (colon > 0) account.user = arrow::util::UriUnescape(authority.substr(0, colon));
    if (colon < at) {
      account.password = arrow::util::UriUnescape(authority.substr(colon + 1, at - colon - 1));
    }
  }
  return path.substr(0, path.find_last_not_of('/') + 1);
}

Result<Account> from_json(std::string_view text) {
  simdjson::dom::parser parser;
  simdjson::dom::object object;
  if (parser.parse(text.data(), text.size()).get(object) != simdjson::SUCCESS) {
    return fail("it is not a well-formed JSON object");
  }
  std::string_view value;
  if (object["type"].get(value) == simdjson::SUCCESS &&
      !equals_ignoring_case(value, "clickHouse")) {
    return fail("its \"type\" is not clickHouse");
  }
  if (object["url"].get(value) != simdjson::SUCCESS) return fail("it has no \"url\"");
  Account account;
  const std::string_view path = TRY(read_url(trim(value), account));
  account.address += path;
  for (const auto& [name, member] :
       std::array{std::pair{"username", &account.user}, std::pair{"password", &account.password},
                  std::pair{"databaseName", &account.database}}) {
    const auto error = object[name].get(value);
    if (error == simdjson::NO_SUCH_FIELD) continue;
    if (error != simdjson::SUCCESS) return fail(fmt::format("its \"{}\" is not a string", name));
    if (!value.empty()) *member = value;
  }
  return account;
}

}  // namespace

Result<Account> Account::parse(std::string_view text) {
  text = trim(text);
  if (text.starts_with('{')) return from_json(text);
  Account account;
  const std::string_view path = TRY(read_url(text, account));
  if (!path.empty()) account.database = arrow::util::UriUnescape(path.substr(1));
  return account;
}

}  // namespace penstock::sinks::clickhouse
