#pragma once

#include <chrono>
#include <cstddef>
#include <memory>
#include <optional>

#include <curl/curl.h>

#include "http/transport.h"

namespace penstock::http {

// One request as a libcurl handle, and the reply that it gathers. libcurl keeps its address.
class Transfer {
 public:
  explicit Transfer(Request request) : request_(std::move(request)) {}
  Transfer(const Transfer&) = delete;
  Transfer& operator=(const Transfer&) = delete;

  std::expected<void, Failure> prepare();
  const Request& request() const { return request_; }
  CURL* handle() const { return handle_.get(); }
  void close() {
    handle_.reset();
    request_.permit.reset();
  }
  // What the transfer came to, given libcurl's verdict.
  Outcome conclude(CURLcode code);

 private:
  static std::size_t on_data(char* data, std::size_t size, std::size_t count, void* self) noexcept;
  static int on_progress(void* self, curl_off_t /*to_receive*/, curl_off_t /*received*/,
                         curl_off_t /*to_send*/, curl_off_t /*sent*/) noexcept;
  bool has_status() const;
  std::expected<void, Failure> add_headers();
  Failure failure_for(CURLcode code) const;

  Request request_;
  std::string body_;
  bool too_large_ = false;
  std::optional<std::chrono::steady_clock::time_point> body_deadline_;
  std::unique_ptr<curl_slist, decltype(&curl_slist_free_all)> headers_{nullptr,
                                                                       curl_slist_free_all};
  std::unique_ptr<CURL, decltype(&curl_easy_cleanup)> handle_{nullptr, curl_easy_cleanup};
};

}  // namespace penstock::http
