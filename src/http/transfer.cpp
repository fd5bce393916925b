#include "http/transfer.h"

#include <algorithm>
#include <system_error>

#include <fmt/format.h>

#include "http/trust.h"

namespace penstock::http {
namespace {

// Applied here, so that no request can go without it.
const Trust& trust() {
  static const Trust found = find_trust(Environment::of_process());
  return found;
}

constexpr long kConnectTimeoutMs = 10'000;
constexpr long kUntilUpgraded = 2;
constexpr long kReceiveBufferBytes = 512L << 10U;
// Where the status suffices, the body is awaited only for its words and to keep the connection.
constexpr std::chrono::milliseconds kBodyPatience{500};

template <class T>
T info_of(CURL* handle, CURLINFO what) {
  T value{};
  curl_easy_getinfo(handle, what, &value);
  return value;
}

std::unexpected<Failure> bad_request(std::string message) {
  return std::unexpected(Failure{Failure::Kind::kBadRequest, std::move(message)});
}

}  // namespace

std::expected<void, Failure> Transfer::add_headers() {
  // An empty Expect saves the round trip that libcurl would spend before a large body.
  std::vector<std::string> lines{"Expect:"};
  for (const auto& [name, value] : request_.headers) {
    lines.push_back(fmt::format("{}: {}", name, value));
    if (lines.back().find_first_of(std::string_view("\r\n\0", 3)) != std::string::npos) {
      return bad_request(fmt::format("header {:?} holds a line break or NUL", name));
    }
  }
  for (const auto& line : lines) {
    curl_slist* head = curl_slist_append(headers_.get(), line.c_str());
    if (head == nullptr) return bad_request("out of memory");
    if (!headers_) headers_.reset(head);
  }
  return {};
}

std::expected<void, Failure> Transfer::prepare() {
  if (auto added = add_headers(); !added) return added;
  handle_.reset(curl_easy_init());
  if (!handle_) return bad_request("libcurl could not start");

  CURLcode code = CURLE_OK;
  const auto set = [&](CURLoption option, auto value) {
    if (code == CURLE_OK) code = curl_easy_setopt(handle(), option, value);
  };
  set(CURLOPT_URL, request_.url.with_secrets().c_str());
  set(CURLOPT_PROTOCOLS_STR, request_.url.is_web_socket() ? "ws,wss" : "http,https");
  if (request_.url.is_web_socket()) {
    set(CURLOPT_CONNECT_ONLY, kUntilUpgraded);
    // libcurl's own pong would wait for the next message, which a subscription never sends.
    set(CURLOPT_WS_OPTIONS, CURLWS_NOAUTOPONG);
  }
  if (request_.method == Method::kPost) {
    set(CURLOPT_POSTFIELDSIZE_LARGE, static_cast<curl_off_t>(request_.body.size()));
    set(CURLOPT_POSTFIELDS, request_.body.data());
  }
  set(CURLOPT_HTTPHEADER, headers_.get());
  set(CURLOPT_USERAGENT, "penstock");
  set(CURLOPT_NOSIGNAL, 1L);
  set(CURLOPT_TCP_KEEPALIVE, 1L);
  set(CURLOPT_BUFFERSIZE, kReceiveBufferBytes);
  set(CURLOPT_CONNECTTIMEOUT_MS, kConnectTimeoutMs);
  set(CURLOPT_TIMEOUT_MS, static_cast<long>(request_.timeout.count()));
  set(CURLOPT_WRITEFUNCTION, &Transfer::on_data);
  set(CURLOPT_WRITEDATA, this);
  if (request_.status_suffices) {
    set(CURLOPT_NOPROGRESS, 0L);
    set(CURLOPT_XFERINFOFUNCTION, &Transfer::on_progress);
    set(CURLOPT_XFERINFODATA, this);
    // A speed limit, here one that never bites, makes libcurl report on a silent transfer too.
    set(CURLOPT_LOW_SPEED_LIMIT, 1L);
    set(CURLOPT_LOW_SPEED_TIME, static_cast<long>(request_.timeout.count() / 1000) + 1);
  }
  if (!trust().file.empty()) set(CURLOPT_CAINFO, trust().file.c_str());
  if (!trust().folder.empty()) set(CURLOPT_CAPATH, trust().folder.c_str());
  if (request_.url.is_loopback()) {
    // A proxy cannot reach this machine, and compressing for it only costs time.
    set(CURLOPT_PROXY, "");
    set(CURLOPT_ACCEPT_ENCODING, "identity");
  } else {
    set(CURLOPT_ACCEPT_ENCODING, "");  // Every encoding that libcurl can undo.
  }
  if (code != CURLE_OK) return bad_request(curl_easy_strerror(code));
  return {};
}

std::size_t Transfer::on_data(char* data, std::size_t size, std::size_t count,
                              void* self) noexcept {
  auto& transfer = *static_cast<Transfer*>(self);
  std::string& body = transfer.body_;
  const std::size_t bytes = size * count;
  const auto announced = info_of<curl_off_t>(transfer.handle(), CURLINFO_CONTENT_LENGTH_DOWNLOAD_T);
  const std::size_t expected =
      std::max(body.size() + bytes, static_cast<std::size_t>(std::max<curl_off_t>(announced, 0)));
  if (expected > transfer.request_.max_reply_bytes) {
    transfer.too_large_ = true;
    return CURL_WRITEFUNC_ERROR;
  }
  try {
    if (expected + kBodyPadding > body.capacity()) {
      body.reserve(std::max(expected + kBodyPadding, 2 * body.capacity()));
    }
    body.append(data, bytes);
  } catch (const std::exception&) {  // Must not unwind through libcurl.
    transfer.too_large_ = true;
    return CURL_WRITEFUNC_ERROR;
  }
  return bytes;
}

int Transfer::on_progress(void* self, curl_off_t /*to_receive*/, curl_off_t /*received*/,
                          curl_off_t /*to_send*/, curl_off_t /*sent*/) noexcept {
  auto& transfer = *static_cast<Transfer*>(self);
  if (!transfer.has_status()) return 0;
  const auto now = std::chrono::steady_clock::now();
  if (!transfer.body_deadline_) transfer.body_deadline_ = now + kBodyPatience;
  return now > *transfer.body_deadline_ ? 1 : 0;
}

// An interim status (1xx) does not count, nor a success before the whole request has left.
bool Transfer::has_status() const {
  const auto status = info_of<long>(handle(), CURLINFO_RESPONSE_CODE);
  const auto sent = info_of<curl_off_t>(handle(), CURLINFO_SIZE_UPLOAD_T);
  return status >= 300 || (status >= 200 && sent >= std::ssize(request_.body));
}

// Uses libcurl's fixed texts only: its detailed ones can quote the address.
Failure Transfer::failure_for(CURLcode code) const {
  if (too_large_) {
    return {Failure::Kind::kTooLarge,
            fmt::format("the reply exceeds the limit of {} bytes", request_.max_reply_bytes)};
  }
  if (code == CURLE_OPERATION_TIMEDOUT && info_of<long>(handle(), CURLINFO_REQUEST_SIZE) > 0) {
    return {Failure::Kind::kTimeout,
            fmt::format("no complete reply within {} ms", request_.timeout.count())};
  }
  if (code == CURLE_PEER_FAILED_VERIFICATION) {
    return {Failure::Kind::kUntrusted,
            "its TLS certificate is not trusted: it is from an unknown authority, has expired, or "
            "is for another host"};
  }
  if (code == CURLE_SSL_CACERT_BADFILE) {
    return {Failure::Kind::kUntrusted,
            fmt::format("no trusted certificates can be read from '{}'", trust().file)};
  }
  std::string message = curl_easy_strerror(code);
  if (const auto cause = static_cast<int>(info_of<long>(handle(), CURLINFO_OS_ERRNO)); cause != 0) {
    message += fmt::format(" ({})", std::generic_category().message(cause));
  }
  return {Failure::Kind::kConnection, std::move(message)};
}

Outcome Transfer::conclude(CURLcode code) {
  const bool is_answered = code == CURLE_OK || (request_.status_suffices && has_status()) ||
                           (request_.url.is_web_socket() && has_status());
  if (!is_answered) return std::unexpected(failure_for(code));
  body_.reserve(body_.size() + kBodyPadding);  // Has an effect only on an empty body.
  return Response{
      .status = static_cast<int>(info_of<long>(handle(), CURLINFO_RESPONSE_CODE)),
      .body = std::move(body_),
      .retry_after = std::chrono::seconds(info_of<curl_off_t>(handle(), CURLINFO_RETRY_AFTER))};
}

}  // namespace penstock::http
