#include <chrono>
#include <map>
#include <utility>

#include <fmt/format.h>

#include "base/text/file.h"
#include "base/text/text.h"
#include "evm/abi/parse.h"
#include "evm/functions/members.h"
#include "http/client.h"

namespace penstock::evm {
namespace {

constexpr std::chrono::seconds kFetchTimeout{20};

Result<std::string> download(const http::Url& url) {
  const auto client = http::make_client();
  auto outcome = client
                     ->send({.url = url,
                             .timeout = kFetchTimeout,
                             .max_reply_bytes = abi::kMaxAbiBytes,
                             .method = http::Method::kGet})
                     ->wait({});
  constexpr auto kRemedy =
      "check the address (redirects are not followed), or save the ABI to a file";
  if (!outcome && outcome.error().kind == http::Failure::Kind::kTooLarge) {
    return fail(fmt::format("the reply is over the limit of {} MiB", abi::kMaxAbiBytes >> 20U),
                "save only the events that you need to a file");
  }
  if (!outcome) return fail(fmt::format("{}: {}", url.origin(), outcome.error().message), kRemedy);
  if (outcome->status != 200) {
    const auto reason = abi::refusal_in(repair_utf8(outcome->body));
    return fail(fmt::format("{} answered with status {}{}", url.origin(), outcome->status,
                            reason ? fmt::format(": '{:.200}'", url.redact(*reason)) : ""),
                kRemedy);
  }
  return std::move(outcome->body);
}

Result<std::string> load(std::string_view place, bool etherscan, const FunctionOptions& options) {
  constexpr std::string_view kFileScheme = "file://";
  if (place.starts_with(kFileScheme)) place.remove_prefix(kFileScheme.size());
  std::optional<http::Url> url;
  if (place.contains("://")) url = TRY(http::Url::parse(place));
  if (url && options.offline) return std::string(kUnfetchedAbi);

  // "./" keeps a file named "-" from meaning standard input.
  std::string text = url ? TRY(decode_text(TRY(download(*url))))
                         : TRY(read_text_file("." / options.folder / place, abi::kMaxAbiBytes));
  if (find_invalid_utf8(text) != std::string::npos || text.contains('\0')) {
    return fail("it is not UTF-8 text", "give the ABI as JSON");
  }
  // Only here is it known which of the reply's words may be a key.
  if (const auto reason = abi::refusal_in(text)) {
    return abi::explorer_refusal(url ? url->redact(*reason) : *reason);
  }
  if (url && text.contains('(') && url->redact(text) != text && !abi::unwrap_abi(text)) {
    return abi::explorer_refusal(url->redact(text));
  }
  return etherscan ? abi::unwrap_abi(text) : text;
}

using Fetched = std::map<std::pair<std::string, bool>, Result<std::string>>;

std::optional<sql::Binding> bind_fetch(const FunctionOptions& options, Fetched& fetched,
                                       sql::Call& call) {
  if (!call.expect({arrow::utf8(), arrow::utf8()}, 1)) return std::nullopt;
  const auto place = call.constant_text(0);
  const auto format = call.size() > 1 ? call.constant_text(1).transform(ascii_lower) : "raw";
  if (!place || !format) return std::nullopt;
  if (*format != "raw" && *format != "etherscan") {
    return call.error(call.span(1), fmt::format("unknown ABI format '{}'", *format),
                      "choose from: raw, etherscan");
  }
  const std::pair key(*place, *format == "etherscan");
  if (!fetched.contains(key)) fetched.emplace(key, load(key.first, key.second, options));
  const Result<std::string>& text = fetched.at(key);
  if (!text) return blame(call, 0, "fetching the ABI", text.error());
  return sql::Binding{arrow::utf8(), [abi = *text](const sql::Invocation& rows) {
                        return sql::make_constant<std::string_view>(rows.type, abi);
                      }};
}

}  // namespace

sql::Function fetch_abi_function(const FunctionOptions& options) {
  return {
      .name = "fetch_abi",
      .aliases = {"_gs_fetch_abi"},
      .signature = "fetch_abi(url_or_path[, format])",
      .description =
          "The text at a constant address or in a file, read once at start; `evm_log_decode` finds "
          "the ABI in it. The format `'etherscan'` gives the ABI alone; the default is `'raw'`.",
      .example = {"json_value(fetch_abi('examples/erc20.abi.json'), '$[0].name')", R"("Transfer")"},
      .bind = [options, fetched = std::make_shared<Fetched>()](sql::Call& call) {
        return bind_fetch(options, *fetched, call);
      }};
}

}  // namespace penstock::evm
