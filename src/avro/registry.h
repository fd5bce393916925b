#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <mutex>
#include <optional>
#include <stop_token>
#include <string>
#include <string_view>

#include "avro/schema.h"
#include "http/transport.h"

namespace penstock::avro {

// Confluent's framing: a zero byte and the id of the schema, before the datum.
void append_frame(std::string& out, std::int32_t id);
// Takes it from the front of a message. Empty if that has none.
std::optional<std::int32_t> take_frame(std::string_view& message);

// The client of a Confluent schema registry. Safe to call from several threads.
class Registry {
 public:
  struct Version {
    std::int32_t id = 0;
    SchemaPointer schema;
  };

  // The errors quote none of these.
  static Result<std::shared_ptr<Registry>> at(std::string_view url, std::string_view user,
                                              std::string_view password);
  Registry(http::Url url, std::vector<http::Header> headers);

  const std::string& origin() const { return url_.origin(); }

  // Of the subject of a topic's values. Empty if it has none.
  Result<std::optional<Version>> latest(std::string_view topic, std::stop_token stop);
  // Only checks that it answers, and takes the login.
  Result<> reach(std::string_view topic, std::stop_token stop);
  // Returns its id, also if it was there already.
  Result<std::int32_t> add(std::string_view topic, const std::string& schema, std::stop_token stop);
  // The inner error says why no message can be read with this id.
  Result<Result<SchemaPointer>> find(std::int32_t id, std::stop_token stop);

 private:
  // A success or a 404. Without a body it is a GET.
  Result<http::Response> ask(const std::string& path, std::string body, std::stop_token stop);
  Result<Version> version_in(const http::Response& response) const;

  http::Url url_;
  std::vector<http::Header> headers_;
  std::shared_ptr<http::Transport> transport_;
  std::mutex mutex_;
  std::map<std::int32_t, SchemaPointer> known_;
};

}  // namespace penstock::avro
