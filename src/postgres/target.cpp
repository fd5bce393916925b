#include "postgres/target.h"

#include <algorithm>
#include <array>
#include <memory>
#include <utility>
#include <vector>

#include <fmt/format.h>
#include <fmt/ranges.h>
#include <libpq-fe.h>
#include <simdjson.h>

#include "base/text/text.h"

namespace penstock::postgres {
namespace {

// Hosting services put these in their URLs for other drivers. None changes what Penstock does.
constexpr std::array<std::string_view, 7> kForeignOptions{
    "pgbouncer",        "supa",         "workaround",          "schema",
    "connection_limit", "pool_timeout", "statement_cache_size"};
constexpr std::int64_t kLongestSocketTimeout = 86'400;

std::unexpected<Error> malformed_url() {
  return fail("it is not a well-formed Postgres URL",
              fmt::format("write {}; percent-encode special characters in the password (@ is %40, "
                          "/ is %2F, % is %25), and use only libpq's options after '?'",
                          Target::kExample));
}

Result<Target> parse_libpq_url(const std::string& url) {
  // libpq's own message quotes the URL.
  const std::unique_ptr<PQconninfoOption, decltype(&PQconninfoFree)> options(
      PQconninfoParse(url.c_str(), nullptr), PQconninfoFree);
  if (!options) return malformed_url();
  Target target;
  for (const PQconninfoOption* option = options.get(); option->keyword != nullptr; ++option) {
    if (option->val != nullptr) target.parameters[option->keyword] = option->val;
  }
  // An unescaped '@' or '/' spills the password into fields that connection errors would quote.
  for (const auto& [name, value] : target.parameters) {
    const bool spilt = name == "port" ? value.find_first_not_of("0123456789,") != std::string::npos
                                      : (name == "host" || name == "dbname") && value.contains('@');
    if (spilt) return malformed_url();
  }
  return target;
}

Result<Target> parse_url(std::string_view url) {
  // As libpq reads it, a '?' ahead of the credentials' '@' belongs to the password.
  const std::size_t mark = url.find_first_of("@/", url.find("//") + 2);
  const std::size_t query = url.find('?', mark == std::string_view::npos ? 0 : mark);
  if (query == std::string_view::npos) return parse_libpq_url(std::string(url));
  const std::string_view address = url.substr(0, query);
  auto socket_timeout = Target{}.socket_timeout;
  std::vector<std::string_view> kept;
  for (const std::string_view option : split(url.substr(query + 1), '&')) {
    const std::string_view name = option.substr(0, option.find('='));
    if (name == "socket_timeout") {
      const auto seconds = parse_int64(split(option, '=').back());
      if (!seconds || *seconds < 0 || *seconds > kLongestSocketTimeout) {
        return fail("its 'socket_timeout' is not valid",
                    fmt::format("give seconds, up to {}, or 0 for none", kLongestSocketTimeout));
      }
      socket_timeout = std::chrono::seconds(*seconds);
    } else if (!option.empty() && !std::ranges::contains(kForeignOptions, name)) {
      kept.push_back(option);
    }
  }
  Target target = TRY(parse_libpq_url(fmt::format("{}?{}", address, fmt::join(kept, "&"))));
  target.socket_timeout = socket_timeout;
  return target;
}

std::vector<std::string_view> list_in(const Target& target, const std::string& name) {
  const auto found = target.parameters.find(name);
  if (found == target.parameters.end()) return {};
  return split(found->second, ',');
}

Result<Target> parse_json(std::string_view json) {
  constexpr std::array<std::pair<const char*, const char*>, 6> kFields{{{"host", "host"},
                                                                        {"port", "port"},
                                                                        {"databaseName", "dbname"},
                                                                        {"user", "user"},
                                                                        {"password", "password"},
                                                                        {"sslmode", "sslmode"}}};
  constexpr auto kShape = R"(write {"type":"jdbc","protocol":"postgres","host":"...","port":5432,)"
                          R"("databaseName":"...","user":"...","password":"..."})";
  simdjson::dom::parser parser;
  simdjson::dom::object object;
  if (parser.parse(simdjson::padded_string(json)).get(object) != simdjson::SUCCESS) {
    return fail("it is not a well-formed JSON object", kShape);
  }
  std::string_view text;
  if ((object["type"].get(text) == simdjson::SUCCESS && text != "jdbc") ||
      (object["protocol"].get(text) == simdjson::SUCCESS && !text.starts_with("postgres"))) {
    return fail("its type or protocol is not that of Postgres", kShape);
  }
  Target target;
  for (const auto& [field, parameter] : kFields) {
    if (std::int64_t number = 0; object[field].get(number) == simdjson::SUCCESS) {
      target.parameters[parameter] = std::to_string(number);
    } else if (object[field].get(text) == simdjson::SUCCESS) {
      target.parameters[parameter] = text;
    }
  }
  if (!target.parameters.contains("host") || !target.parameters.contains("dbname")) {
    return fail("it lacks 'host' or 'databaseName'", kShape);
  }
  return target;
}

}  // namespace

Result<Target> Target::parse(std::string_view secret) {
  secret = trim(secret);
  if (secret.starts_with('{')) return parse_json(secret);
  if (secret.starts_with("postgres://") || secret.starts_with("postgresql://")) {
    return parse_url(secret);
  }
  return fail("it is neither a Postgres URL nor a JSON object", fmt::format("write {}", kExample));
}

std::size_t Target::host_count() const {
  return std::max(list_in(*this, "host").size(), list_in(*this, "hostaddr").size());
}

bool Target::drop_host(std::string_view host, std::string_view port) {
  const std::size_t count = host_count();
  const auto entry = [&](const std::string& name, std::size_t index) {
    const auto list = list_in(*this, name);
    return list.size() == count ? list[index] : std::string_view();
  };
  for (std::size_t index = 0; count > 1 && index < count; ++index) {
    if (entry("host", index) != host && entry("hostaddr", index) != host) continue;
    if (!entry("port", index).empty() && entry("port", index) != port) continue;
    for (const std::string name : {"host", "hostaddr", "port"}) {
      auto list = list_in(*this, name);
      if (list.size() != count) continue;
      list.erase(list.begin() + static_cast<std::ptrdiff_t>(index));
      parameters[name] = fmt::to_string(fmt::join(list, ","));
    }
    return true;
  }
  return false;
}

}  // namespace penstock::postgres
