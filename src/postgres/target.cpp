#include "postgres/target.h"

#include <array>
#include <memory>
#include <utility>

#include <fmt/format.h>
#include <libpq-fe.h>
#include <simdjson.h>

#include "base/text.h"

namespace penstock::postgres {
namespace {

std::unexpected<Error> malformed_url() {
  return fail("it is not a well-formed Postgres URL",
              fmt::format("write {}; percent-encode special characters in the password (@ is %40, "
                          "/ is %2F, % is %25), and use only libpq's options after '?'",
                          Target::kExample));
}

Result<Target> parse_url(const std::string& url) {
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
    return parse_url(std::string(secret));
  }
  return fail("it is neither a Postgres URL nor a JSON object", fmt::format("write {}", kExample));
}

}  // namespace penstock::postgres
