#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <string_view>

#include <absl/strings/ascii.h>
#include <arrow/type_fwd.h>
#include <fmt/format.h>
#include <re2/re2.h>

#include "base/text/hex.h"
#include "base/text/text.h"
#include "sql/functions/text/parameters.h"
#include "sql/functions/text/rows.h"
#include "sql/functions/text/text.h"

namespace penstock::sql::text {
namespace {

using enum Parameter;

// A part that the URL lacks has a null pointer.
struct Url {
  std::string_view protocol, authority, userinfo, host, file, path, query, ref;
};

std::optional<Url> read_url(std::string_view text) {
  static const RE2 grammar(R"((?s)([A-Za-z][A-Za-z0-9+.-]*):)"
                           R"((?://((?:([^/?#]*)@)?(\[[^\]/?#]*\]|[^:/?#@\s]*)(?::[0-9]*)?))?)"
                           R"((([^?#]*)(?:\?([^#]*))?)(?:#(.*))?)");
  Url url;
  if (!RE2::FullMatch(text, grammar, &url.protocol, &url.authority, &url.userinfo, &url.host,
                      &url.file, &url.path, &url.query, &url.ref)) {
    return std::nullopt;
  }
  // Anything else after the two slashes is a malformed host or port.
  if (url.authority.data() != nullptr && !url.path.empty() && !url.path.starts_with('/')) {
    return std::nullopt;
  }
  return url;
}

Result<std::string_view> part_of(const Url& url, std::string_view name) {
  if (name == "HOST") return url.host;
  if (name == "PATH") return url.path;
  if (name == "QUERY") return url.query;
  if (name == "REF") return url.ref;
  if (name == "PROTOCOL") return url.protocol;
  if (name == "FILE") return url.file;
  if (name == "AUTHORITY") return url.authority;
  if (name == "USERINFO") return url.userinfo;
  return fail(fmt::format("a URL has no part named '{}'", name),
              "use HOST, PATH, QUERY, REF, PROTOCOL, FILE, AUTHORITY or USERINFO");
}

std::string_view query_value(std::string_view query, std::string_view key) {
  for (const std::string_view pair : split(query, '&')) {
    if (pair.starts_with(key) && pair.substr(key.size()).starts_with('=')) {
      return pair.substr(key.size() + 1);
    }
  }
  return {};
}

Result<> parse_url(const Row& row, Output& out) {
  const Url url = read_url(row.text(0)).value_or(Url{});
  std::string_view part = TRY(part_of(url, row.text(1)));
  if (row.has(2))
    part = row.text(1) == "QUERY" ? query_value(part, row.text(2)) : std::string_view();
  if (part.data() == nullptr) {
    out.set_null();
  } else {
    out.append(part);
  }
  return {};
}

Result<> url_encode(const Row& row, Output& out) {
  for (const char byte : row.text(0)) {
    if (absl::ascii_isalnum(byte) || std::string_view("*-._").contains(byte)) {
      out.append({&byte, 1});
    } else {
      out.append(byte == ' ' ? "+" : fmt::format("%{:02X}", static_cast<unsigned char>(byte)));
    }
  }
  return {};
}

std::optional<std::string> form_decoded(std::string_view text) {
  std::string decoded;
  for (std::size_t i = 0; i < text.size(); ++i) {
    if (text[i] != '%') {
      decoded += text[i] == '+' ? ' ' : text[i];
      continue;
    }
    std::uint8_t byte = 0;
    if (!decode_hex(text.substr(i + 1, 2), std::span(&byte, 1))) return std::nullopt;
    decoded += static_cast<char>(byte);
    i += 2;
  }
  if (find_invalid_utf8(decoded) != std::string_view::npos) return std::nullopt;
  return decoded;
}

Result<> url_decode(const Row& row, Output& out) {
  out.append_or_null(form_decoded(row.text(0)));
  return {};
}

}  // namespace

void add_urls(FunctionRegistry& registry) {
  registry.add(
      {.name = "parse_url",
       .signature = "parse_url(url, part[, key])",
       .description =
           "The HOST, PATH, QUERY, REF, PROTOCOL, FILE, AUTHORITY or USERINFO as it is written, or "
           "with a key one value of the QUERY. NULL if it is missing or the URL is malformed.",
       .example = {"parse_url('https://example.com/nft?id=7', 'QUERY', 'id')", R"("7")"},
       .bind = binder({{kText, kText, kText}, 1}, arrow::utf8(), each_row(parse_url))});
  registry.add({.name = "url_encode",
                .signature = "url_encode(text)",
                .description = "The text as a web form encodes it.",
                .example = {"url_encode('a b&c')", R"("a+b%26c")"},
                .bind = binder({{kText}}, arrow::utf8(), each_row(url_encode))});
  registry.add({.name = "url_decode",
                .signature = "url_decode(text)",
                .description = "Undoes url_encode; NULL if the encoding is malformed.",
                .example = {"url_decode('a+b%26c')", R"("a b&c")"},
                .bind = binder({{kText}}, arrow::utf8(), each_row(url_decode))});
}

}  // namespace penstock::sql::text
