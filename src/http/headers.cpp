#include "http/headers.h"

#include <algorithm>

#include <fmt/format.h>
#include <simdjson.h>

#include "base/text/text.h"

namespace penstock::http {
namespace {

constexpr std::string_view kNameCharacters = "abcdefghijklmnopqrstuvwxyz0123456789!#$%&'*+-.^_`|~";
constexpr std::string_view kSecretForms =
    R"(write `Name: value`, or {"type":"httpauth","secretKey":"Name","secretValue":"value"})";

Result<Header> parse_line(std::string_view line) {
  const std::size_t colon = line.find(':');
  if (colon == std::string_view::npos) return fail("no colon follows the header's name");
  return make_header(line.substr(0, colon), line.substr(colon + 1));
}

Result<Header> parse_json(std::string_view text) {
  simdjson::dom::parser parser;
  const auto root = parser.parse(text.data(), text.size());
  std::string_view name;
  std::string_view value;
  if (root["secretKey"].get(name) != simdjson::SUCCESS ||
      root["secretValue"].get(value) != simdjson::SUCCESS) {
    return fail("it is not a JSON object with the texts secretKey and secretValue");
  }
  return make_header(name, value);
}

}  // namespace

Result<Header> make_header(std::string_view name, std::string_view value) {
  Header header{std::string(trim(name)), std::string(trim(value))};
  if (header.name.empty() ||
      ascii_lower(header.name).find_first_not_of(kNameCharacters) != std::string::npos) {
    return fail("the header's name is empty, or holds a character that HTTP does not allow");
  }
  if (header.value.empty()) return fail("the header's value is empty");
  if (std::ranges::any_of(header.value, [](unsigned char byte) { return byte < ' '; })) {
    return fail("the header's value holds a control character");
  }
  return header;
}

Result<std::vector<Header>> parse_headers(std::string_view text) {
  std::vector<Header> headers;
  int number = 0;
  for (const std::string_view line : split(text, '\n')) {
    ++number;
    if (trim(line).empty()) continue;
    auto header = parse_line(line);
    if (!header) return fail(fmt::format("line {}: {}", number, header.error().message));
    headers.push_back(*std::move(header));
  }
  return headers;
}

Result<AuthSecret> AuthSecret::parse(std::string_view text) {
  // "postgres://..." would pass for a header, and send a database's password to the endpoint.
  if (const std::size_t colon = text.find(':');
      colon != std::string_view::npos && text.substr(colon).starts_with("://")) {
    return fail("it is an address, not a header", std::string(kSecretForms));
  }
  auto header = trim(text).starts_with('{') ? parse_json(text) : parse_line(text);
  if (!header) return fail(header.error().message, std::string(kSecretForms));
  return AuthSecret{*std::move(header)};
}

}  // namespace penstock::http
