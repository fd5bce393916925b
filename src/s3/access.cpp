#include "s3/access.h"

#include <algorithm>
#include <utility>

#include <fmt/format.h>
#include <simdjson.h>

#include "base/text/text.h"
#include "config/secrets.h"
#include "http/url.h"

namespace penstock::s3 {
namespace {

Result<Credentials> from_json(std::string_view text) {
  simdjson::dom::parser parser;
  simdjson::dom::object object;
  if (parser.parse(text.data(), text.size()).get(object) != simdjson::SUCCESS)
    return fail("it is not a well-formed JSON object");
  const auto text_of = [&](std::string_view name) {
    std::string_view value;
    return std::string(object[name].get(value) == simdjson::SUCCESS ? trim(value) : "");
  };
  return Credentials{text_of("accessKeyId"), text_of("secretAccessKey"), text_of("sessionToken"),
                     text_of("region")};
}

// They go into headers.
Result<> check_is_whole(const Credentials& given) {
  if (given.key_id.empty() || given.secret.empty())
    return fail("it lacks the access key's id or its secret");
  const std::string all = given.key_id + given.secret + given.token + given.region;
  if (std::ranges::all_of(all, [](char c) { return c > ' ' && c < '\x7f'; })) return {};
  return fail("a key holds a blank or a character that is not ASCII");
}

Result<> read_endpoint(std::string text, std::optional<bool> allows_http, Access& access) {
  if (text.empty()) return {};
  if (!text.contains("://")) text.insert(0, "https://");
  while (text.ends_with('/')) text.pop_back();
  const std::string origin = TRY(http::Url::parse(text)).origin_with_secrets();
  if (text.find_first_of("@?#") != std::string::npos) return fail("it has a login or a query");
  access.scheme = origin.substr(0, origin.find(':'));
  access.endpoint = text.substr(text.find("://") + 3);
  if (access.scheme == "http" && allows_http == false)
    return fail("it is not https, and `allow_http` is false");
  return {};
}

}  // namespace

Result<Credentials> Credentials::parse(std::string_view text) {
  text = trim(text);
  Credentials given;
  if (text.starts_with('{')) {
    given = TRY(from_json(text));
  } else if (const auto parts = split(text, ':');
             (parts.size() == 2 || parts.size() == 3) && !text.contains("://")) {
    given = {std::string(trim(parts[0])), std::string(trim(parts[1])),
             std::string(parts.size() == 3 ? parts[2] : "")};
  }
  if (const auto whole = check_is_whole(given); !whole) {
    return fail(
        whole.error().message,
        fmt::format(
            R"(write {}, or {{"type":"s3","accessKeyId":"...","secretAccessKey":"...","region":"..."}})",
            kExample));
  }
  return given;
}

std::optional<Access> read_access(const config::NodeContext& node,
                                  std::string_view usual_endpoint) {
  const config::Settings& settings = node.settings;
  const std::size_t mistakes = node.diagnostics.error_count();
  const auto variable = [&](std::string_view name) {
    return node.environment.get(name).value_or("");
  };
  // At the node's name, so that no line with a key is quoted.
  const auto check = [&](std::string_view what, const Result<>& result) {
    if (result) return;
    node.diagnostics.error(settings.where(), fmt::format("{} of {} cannot be used: {}", what,
                                                         settings.owner(), result.error().message));
  };

  Access access{.trust = http::find_trust(node.environment)};
  Credentials& keys = access.credentials;
  keys = {settings.text_or("access_key_id", ""), settings.text_or("secret_access_key", ""),
          settings.text_or("session_token", "")};
  const bool has_own = !(keys.key_id + keys.secret + keys.token).empty();
  if (settings.text(config::kSecretNameKey) != nullptr) {
    if (has_own) check("the access key", fail("it also has `secret_name`; keep one of the two"));
    keys = config::read_secret<Credentials>(node).value_or(Credentials());
  } else {
    if (!has_own)
      keys = {variable("AWS_ACCESS_KEY_ID"), variable("AWS_SECRET_ACCESS_KEY"),
              variable("AWS_SESSION_TOKEN")};
    if (has_own || !keys.key_id.empty()) check("the access key", check_is_whole(keys));
  }
  for (const std::string& region :
       {settings.text_or("region", ""), keys.region, variable("AWS_REGION"),
        variable("AWS_DEFAULT_REGION"), std::string("us-east-1")}) {
    keys.region = region;
    if (!region.empty()) break;
  }
  if (ascii_lower(keys.region).find_first_not_of("abcdefghijklmnopqrstuvwxyz0123456789-_") !=
      std::string::npos)
    check("the region", fail("write one such as us-east-1"));
  const std::string endpoint =
      usual_endpoint.empty() ? variable("AWS_ENDPOINT_URL") : std::string(usual_endpoint);
  check("the endpoint", read_endpoint(std::string(trim(settings.text_or("endpoint", endpoint))),
                                      settings.boolean("allow_http"), access));
  if (node.diagnostics.error_count() > mistakes) return std::nullopt;
  return access;
}

}  // namespace penstock::s3
