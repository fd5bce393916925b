#include "sinks/clickhouse/client.h"

#include <algorithm>
#include <array>
#include <chrono>
#include <optional>

#include <arrow/util/base64.h>
#include <arrow/util/compression.h>
#include <arrow/util/uri.h>
#include <fmt/format.h>
#include <simdjson.h>

#include "base/text/hex.h"
#include "base/text/text.h"
#include "http/client.h"

namespace penstock::sinks::clickhouse {
namespace {

constexpr std::chrono::minutes kReadTimeout{1};
constexpr std::chrono::minutes kWriteTimeout{10};
constexpr std::size_t kMaxMessageBytes = 600;

// Overload, a lost replica or Keeper, and statements whose outcome is unknown.
constexpr std::array kPassingCodes{3,   32,  33,  107, 159, 173, 201, 202, 203, 209, 210,
                                   216, 218, 225, 236, 241, 242, 243, 244, 252, 254, 265,
                                   285, 286, 289, 319, 341, 364, 394, 425, 439, 473, 499,
                                   571, 667, 692, 735, 745, 777, 778, 999, 1000};
// The table went, or changed, after it was described. The next attempt finds out how.
constexpr int kUnknownTable = 60;

std::string hint_for(std::int64_t code) {
  switch (code) {
    case 81:
      return "create the database, or name another in the secret";
    case 164:
    case 497:
      return "the user needs SELECT, INSERT, CREATE TABLE and, for deletes, ALTER DELETE";
    case 192:
    case 193:
    case 194:
    case 516:
      return "check the user and password in the secret";
    case 241:
      return "if this lasts, lower batch_size";
    case 252:
      return "if this lasts, raise batch_size and batch_flush_interval";
    default:
      return {};
  }
}

// The number in "Code: 60. DB::Exception: ...".
std::optional<std::int64_t> code_in(std::string_view body) {
  constexpr std::string_view kMark = "Code: ";
  const auto mark = body.find(kMark);
  if (mark == std::string_view::npos || !body.contains("Exception")) return std::nullopt;
  body.remove_prefix(mark + kMark.size());
  return parse_int64(body.substr(0, body.find_first_not_of("0123456789")));
}

bool is_json_array(const std::string& text) {
  simdjson::dom::parser parser;
  return parser.parse(text).is_array();
}

Result<std::string> compress(std::string_view data, const Compression& how) {
  using arrow::util::Codec;
  const auto codec =
      TRY(how.name == "gzip" ? Codec::Create(arrow::Compression::GZIP, how.gzip_level)
                             : Codec::Create(TRY(Codec::GetCompressionType(how.name))));
  const std::uint8_t* bytes = bytes_of(data).data();
  std::string out(codec->MaxCompressedLen(std::ssize(data), bytes), '\0');
  out.resize(TRY(codec->Compress(std::ssize(data), bytes, std::ssize(out),
                                 reinterpret_cast<std::uint8_t*>(out.data()))));
  return out;
}

}  // namespace

Client::Client(Account account, Compression compression)
    : account_(std::move(account)),
      login_(arrow::util::base64_encode(account_.user + ":" + account_.password)),
      compression_(std::move(compression)),
      transport_(http::make_client()) {}

Result<std::string> Client::select_row(std::string query, std::stop_token stop) const {
  return post({{{"default_format", "JSONCompactEachRow"}}, std::move(query), false, true}, stop);
}

Result<> Client::execute(std::string statement, Parameters parameters, std::stop_token stop) const {
  TRY(post({std::move(parameters), std::move(statement)}, stop));
  return {};
}

Result<> Client::insert(std::string statement, std::string data, Parameters parameters,
                        std::stop_token stop) const {
  parameters.emplace_back("query", std::move(statement));
  const bool is_compressed = compression_.name != "none";
  if (is_compressed) data = TRY(compress(data, compression_));
  TRY(post({std::move(parameters), std::move(data), is_compressed}, stop));
  return {};
}

Result<std::string> Client::post(Post what, std::stop_token stop) const {
  std::string address = fmt::format("{}/?wait_end_of_query=1&database={}", account_.address,
                                    arrow::util::UriEscape(account_.database));
  for (const auto& [name, value] : what.parameters) {
    address += fmt::format("&{}={}", name, arrow::util::UriEscape(value));
  }
  http::Request request{
      TRY(http::Url::parse(address)),
      {{"Authorization", "Basic " + login_}, {"Content-Type", "application/octet-stream"}},
      std::move(what.body),
      what.gives_row ? kReadTimeout : kWriteTimeout};
  if (what.is_compressed) request.headers.push_back({"Content-Encoding", compression_.name});
  const std::string origin = request.url.origin();
  auto response = transport_->send(std::move(request))->wait(stop);
  if (!response) {
    using Kind = http::Failure::Kind;
    const auto& [kind, cause] = response.error();
    if (kind == Kind::kStopped) return stopped();
    std::string message = fmt::format("ClickHouse at {}: {}", origin, cause);
    if (kind == Kind::kUntrusted) {
      return fail(std::move(message),
                  "SSL_CERT_FILE, if set, must hold the server's authority too");
    }
    return kind == Kind::kBadRequest ? fail(std::move(message)) : fail_for_now(std::move(message));
  }
  // An error can follow a status of 200, so only the expected body is a success.
  const bool is_expected =
      what.gives_row ? is_json_array(response->body) : trim(response->body).empty();
  if (response->status != 200 || !is_expected) return std::unexpected(refusal(*response));
  return std::move(response->body);
}

Error Client::refusal(const http::Response& response) const {
  std::string said(trim(response.body));
  for (const std::string& secret :
       {login_, account_.password, arrow::util::UriEscape(account_.password)}) {
    said = without_secret(std::move(said), secret);
  }
  said = on_one_line(std::string_view(said).substr(0, kMaxMessageBytes));
  if (const auto code = code_in(response.body)) {
    const bool passes = std::ranges::contains(kPassingCodes, *code) || *code == kUnknownTable;
    return {.message = "ClickHouse says: " + said,
            .hint = hint_for(*code),
            .retry = passes ? Retry::kBackoff : Retry::kNever,
            .code = fmt::to_string(*code)};
  }
  const int status = response.status;
  const bool passes = status >= 500 || status == 408 || status == 429;
  return {.message = fmt::format("the server answered with status {}: {}", status, said),
          .hint = passes ? ""
                         : "check that the secret names ClickHouse's HTTP port, which is usually "
                           "8123, or 8443 for HTTPS",
          .retry = passes ? Retry::kBackoff : Retry::kNever};
}

}  // namespace penstock::sinks::clickhouse
