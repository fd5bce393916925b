#include "http/url.h"

#include <algorithm>
#include <memory>

#include <arrow/util/base64.h>
#include <curl/curl.h>
#include <fmt/format.h>

#include "base/text/text.h"

namespace penstock::http {
namespace {

// Shorter pieces of a path or query ("v2", "eth") are no keys, and hiding them garbles messages.
constexpr std::size_t kShortestKey = 4;

// That one, or its secure form.
bool has_scheme(std::string_view text, const std::string& scheme) {
  const std::string lowered = ascii_lower(trim(text));
  return lowered.starts_with(scheme + "://") || lowered.starts_with(scheme + "s://");
}

std::string part_of(const CURLU* url, CURLUPart part, unsigned flags = 0) {
  char* text = nullptr;
  if (curl_url_get(url, part, &text, flags) != CURLUE_OK) return {};
  const std::unique_ptr<char, decltype(&curl_free)> owned(text, curl_free);
  return text;
}

std::vector<std::string> secrets_of(const CURLU* url) {
  std::vector<std::string> secrets;
  const auto add = [&](std::string_view piece, std::size_t shortest) {
    if (piece.size() >= shortest) secrets.push_back(ascii_lower(piece));
  };
  // A server may echo either spelling.
  for (const unsigned flags : {0U, unsigned{CURLU_URLDECODE}}) {
    add(part_of(url, CURLUPART_USER, flags), 1);
    add(part_of(url, CURLUPART_PASSWORD, flags), 1);
    const std::string path = part_of(url, CURLUPART_PATH, flags);
    add(path, kShortestKey);
    for (const auto segment : split(path, '/')) add(segment, kShortestKey);
    const std::string query = part_of(url, CURLUPART_QUERY, flags);
    add(query, kShortestKey);
    for (const auto pair : split(query, '&')) add(pair.substr(pair.find('=') + 1), kShortestKey);
  }
  return secrets;
}

}  // namespace

Result<Url> Url::parse(std::string_view text) {
  if (!has_scheme(text, "http")) return fail("the address does not begin with http:// or https://");
  return parse_with_sockets(text);
}

Result<Url> Url::parse_with_sockets(std::string_view text) {
  if (!has_scheme(text, "http") && !has_scheme(text, "ws"))
    return fail("the address does not begin with http://, https://, ws:// or wss://");
  Url url;
  url.whole_ = trim(text);
  const std::unique_ptr<CURLU, decltype(&curl_url_cleanup)> parts(curl_url(), curl_url_cleanup);
  const CURLUcode code = url.whole_.contains('\0')
                             ? CURLUE_MALFORMED_INPUT
                             : curl_url_set(parts.get(), CURLUPART_URL, url.whole_.c_str(), 0);
  if (code != CURLUE_OK) {
    return fail(fmt::format("the address is malformed ({})", curl_url_strerror(code)));
  }
  const std::string host = part_of(parts.get(), CURLUPART_HOST);
  const std::string port = part_of(parts.get(), CURLUPART_PORT);
  url.true_origin_ = fmt::format("{}://{}{}{}", part_of(parts.get(), CURLUPART_SCHEME), host,
                                 port.empty() ? "" : ":", port);
  for (const std::string_view label : split(host, '.')) {
    if (looks_like_key(label)) url.secrets_.push_back(ascii_lower(label));
  }
  url.origin_ = url.redact(url.true_origin_);
  url.loopback_ = host == "localhost" || host == "127.0.0.1" || host == "[::1]";
  url.secrets_.append_range(secrets_of(parts.get()));
  const std::string login = part_of(parts.get(), CURLUPART_USER, CURLU_URLDECODE) + ":" +
                            part_of(parts.get(), CURLUPART_PASSWORD, CURLU_URLDECODE);
  if (login != ":") url.also_redact(arrow::util::base64_encode(login));  // As it is sent.
  return url;
}

void Url::also_redact(std::string_view header_value) {
  const std::string_view token = header_value.substr(header_value.rfind(' ') + 1);
  // JSON may escape a slash, so the pieces between slashes count on their own.
  auto pieces = split(token, '/');
  pieces.insert(pieces.end(), {token, header_value});
  for (const std::string_view piece : pieces) {
    if (piece.size() >= kShortestKey) secrets_.push_back(ascii_lower(piece));
  }
}

std::string Url::redact(std::string_view text) const {
  const std::string lowered = ascii_lower(text);
  std::vector<bool> hidden(text.size());
  for (const auto& secret : secrets_) {
    for (auto at = lowered.find(secret); at != std::string::npos;
         at = lowered.find(secret, at + 1)) {
      std::fill_n(hidden.begin() + static_cast<std::ptrdiff_t>(at), secret.size(), true);
    }
  }
  std::string shown;
  for (std::size_t i = 0; i < text.size(); ++i) {
    if (!hidden[i]) {
      shown += text[i];
    } else if (i == 0 || !hidden[i - 1]) {
      shown += "***";
    }
  }
  return shown;
}

}  // namespace penstock::http
