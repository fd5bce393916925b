#include "avro/registry.h"

#include <bit>
#include <cstring>
#include <utility>

#include <arrow/util/base64.h>
#include <arrow/util/uri.h>
#include <fmt/format.h>
#include <simdjson.h>

#include "base/text/json_object.h"
#include "base/text/text.h"
#include "http/client.h"

namespace penstock::avro {
namespace {

constexpr std::size_t kMostReplyBytes = std::size_t{4} << 20U;
constexpr std::size_t kMostKnownSchemas = 1000;
constexpr std::size_t kReplyBytesShown = 500;

std::string subject_of(std::string_view topic) {
  return fmt::format("/subjects/{}-value/versions", arrow::util::UriEscape(topic));
}

}  // namespace

void append_frame(std::string& out, std::int32_t id) {
  const std::int32_t big_endian = std::byteswap(id);
  (out += '\0').append(reinterpret_cast<const char*>(&big_endian), sizeof big_endian);
}

std::optional<std::int32_t> take_frame(std::string_view& message) {
  std::int32_t big_endian = 0;
  if (message.size() <= sizeof big_endian || message.front() != '\0') return std::nullopt;
  std::memcpy(&big_endian, &message[1], sizeof big_endian);
  message.remove_prefix(1 + sizeof big_endian);
  return std::byteswap(big_endian);
}

Result<std::shared_ptr<Registry>> Registry::at(std::string_view url, std::string_view user,
                                               std::string_view password) {
  for (url = trim(url); url.ends_with('/');) url.remove_suffix(1);
  http::Url parsed = TRY(http::Url::parse(url));
  std::vector<http::Header> headers{{"Content-Type", "application/vnd.schemaregistry.v1+json"}};
  if (!user.empty()) {
    const std::string login = arrow::util::base64_encode(fmt::format("{}:{}", user, password));
    headers.push_back({"Authorization", "Basic " + login});
    for (const std::string_view secret : {std::string_view(login), password})
      parsed.also_redact(secret);
  }
  return std::make_shared<Registry>(std::move(parsed), std::move(headers));
}

Registry::Registry(http::Url url, std::vector<http::Header> headers)
    : url_(std::move(url)), headers_(std::move(headers)), transport_(http::make_client()) {}

Result<std::optional<Registry::Version>> Registry::latest(std::string_view topic,
                                                          std::stop_token stop) {
  const http::Response response = TRY(ask(subject_of(topic) + "/latest", "", std::move(stop)));
  if (response.status == 404) return std::nullopt;
  return during(version_in(response),
                [&] { return fmt::format("the schema of '{}-value'", topic); });
}

Result<> Registry::reach(std::string_view topic, std::stop_token stop) {
  TRY(ask(subject_of(topic) + "/latest", "", std::move(stop)));
  return {};
}

Result<std::int32_t> Registry::add(std::string_view topic, const std::string& schema,
                                   std::stop_token stop) {
  const http::Response response =
      TRY(ask(subject_of(topic), JsonObject().add("schema", schema).text(), std::move(stop)));
  simdjson::dom::parser parser;
  std::int64_t id = 0;
  if (parser.parse(response.body)["id"].get(id) == simdjson::SUCCESS &&
      std::in_range<std::int32_t>(id))
    return static_cast<std::int32_t>(id);
  return fail(fmt::format("{} answered HTTP {} with no schema id", origin(), response.status),
              "check the schema registry's address");
}

Result<Result<SchemaPointer>> Registry::find(std::int32_t id, std::stop_token stop) {
  std::unique_lock lock(mutex_);
  if (const auto known = known_.find(id); known != known_.end())
    return Result<Result<SchemaPointer>>(std::in_place, known->second);
  lock.unlock();
  const http::Response response = TRY(ask(fmt::format("/schemas/ids/{}", id), "", std::move(stop)));
  // Any other 404 is that of a wrong address, and would make every message a bad one.
  if (response.status == 404 && !response.body.contains("error_code"))
    return fail(origin() + " is no schema registry", "check its address");
  const auto version = response.status == 404 ? fail(fmt::format("{} does not have it", origin()))
                                              : version_in(response);
  if (!version) return Result<Result<SchemaPointer>>(std::in_place, std::unexpect, version.error());
  lock.lock();
  if (known_.size() == kMostKnownSchemas) known_.clear();
  return Result<Result<SchemaPointer>>(std::in_place, known_[id] = version->schema);
}

Result<http::Response> Registry::ask(const std::string& path, std::string body,
                                     std::stop_token stop) {
  const http::Method method = body.empty() ? http::Method::kGet : http::Method::kPost;
  http::Outcome outcome = transport_
                              ->send({.url = TRY(http::Url::parse(url_.with_secrets() + path)),
                                      .headers = headers_,
                                      .body = std::move(body),
                                      .max_reply_bytes = kMostReplyBytes,
                                      .method = method})
                              ->wait(std::move(stop));
  if (!outcome) {
    using enum http::Failure::Kind;
    const auto& [kind, words] = outcome.error();
    if (kind == kStopped) return stopped();
    const std::string message =
        fmt::format("cannot ask the schema registry at {}: {}", origin(), words);
    return kind == kConnection || kind == kTimeout ? fail_for_now(message) : fail(message);
  }
  const int status = outcome->status;
  if (status / 100 == 2 || status == 404) return *std::move(outcome);
  const std::string message =
      fmt::format("the schema registry at {} answered HTTP {}: {}", origin(), status,
                  on_one_line(url_.redact(outcome->body).substr(0, kReplyBytesShown)));
  if (status == 408 || status == 429 || status / 100 == 5) return fail_for_now(message);
  if (status == 409) {
    return fail(message,
                "the columns do not fit the subject's earlier schemas: relax its "
                "compatibility level, or write to another topic");
  }
  return fail(message, "check the registry's address, user and password in the secret");
}

Result<Registry::Version> Registry::version_in(const http::Response& response) const {
  simdjson::dom::parser parser;
  const auto reply = parser.parse(response.body);
  std::string_view text;
  if (reply["schemaType"].get(text) == simdjson::SUCCESS && text != "AVRO")
    return fail(
        fmt::format("it is {:?}, and only Avro is supported", text.substr(0, kReplyBytesShown)));
  if (reply["schema"].get(text) != simdjson::SUCCESS)
    return fail(origin() + " answered with no schema", "check the schema registry's address");
  std::int64_t id = 0;
  std::ignore = reply["id"].get(id);
  return Version{static_cast<std::int32_t>(id), TRY(parse_schema(text))};
}

}  // namespace penstock::avro
