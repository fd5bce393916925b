#include "evm/functions/functions.h"

#include <utility>
#include <vector>

#include <fmt/format.h>

#include "base/text/hex.h"
#include "evm/abi/parse.h"
#include "evm/functions/members.h"
#include "evm/keccak.h"
#include "sql/exec/scalar.h"
#include "sql/parse/lexer.h"

namespace penstock::evm {
namespace {

Result<Hash> hash_of_text(const Keccak& keccak, std::string_view text) {
  if (!text.starts_with("0x")) return keccak(bytes_of(text));
  std::vector<std::uint8_t> bytes((text.size() - 2) / 2);
  if (!decode_hex(text.substr(2), bytes)) {
    return fail(fmt::format("'{:.100}' starts with 0x but is not hex", text),
                "text that starts with 0x is hashed as the bytes that it spells, two digits each");
  }
  return keccak(bytes);
}

Result<Hash> topic_of(const Keccak& keccak, std::string_view declaration) {
  const auto events = TRY(abi::parse_events(declaration));
  if (events.size() != 1) {
    return fail(fmt::format("evm_topic needs one event, not {}", events.size()),
                "write one such as 'Transfer(address,address,uint256)'");
  }
  return keccak(bytes_of(events.front().signature()));
}

sql::BindFunction hasher(Result<Hash> (*hash)(const Keccak&, std::string_view)) {
  return [hash](sql::Call& call) -> std::optional<sql::Binding> {
    auto keccak = Keccak::create();
    if (!keccak) return call.error(call.span(), keccak.error().message, keccak.error().hint);
    return sql::bind_scalar(call,
                            [hash, keccak = *keccak](std::string_view text) -> Result<std::string> {
                              return "0x" + to_hex(TRY(hash(keccak, text)));
                            });
  };
}

}  // namespace

std::nullopt_t blame(sql::Call& call, std::size_t argument, std::string_view what, Error error) {
  std::string hint = std::exchange(error.hint, {});
  return call.error(call.span(argument), std::move(error).during(std::string(what)).describe(),
                    std::move(hint));
}

bool reads_named_params(std::string_view sql) {
  Diagnostics ignored;
  const auto tokens = sql::tokenize(sql, ignored).value_or(std::vector<sql::Token>{});
  for (std::size_t i = 1; i < tokens.size(); ++i) {
    const sql::Token& before = tokens[i - 1];
    if (tokens[i].text == "params" && before.kind == sql::Token::Kind::kSymbol &&
        before.text == (tokens[i].kind == sql::Token::Kind::kString ? "[" : ".")) {
      return true;
    }
  }
  return false;
}

void add_functions(sql::FunctionRegistry& registry, const FunctionOptions& options) {
  registry.add(log_decode_function(options));
  add_call_decoders(registry);
  add_contract_reads(registry, options);
  registry.add(fetch_abi_function(options));
  registry.add(
      {.name = "evm_topic",
       .signature = "evm_topic(event)",
       .description = "The first topic of an event's logs, from its signature or its declaration.",
       .example =
           {"evm_topic('event Transfer(address indexed from, address indexed to, uint value)')",
            R"("0xddf252ad1be2c89b69c2b068fc378daa952ba7f163c4a11628f55a4df523b3ef")"},
       .bind = hasher(topic_of)});
  registry.add(
      {.name = "_gs_keccak256",
       .signature = "_gs_keccak256(text)",
       .description = "The Keccak-256 hash in hex. Text that starts with 0x is first read as hex.",
       .example = {"_gs_keccak256('')",
                   R"("0xc5d2460186f7233c927e7db2dcc703c0e500b653ca82273b7bfad8045d85a470")"},
       .bind = hasher(hash_of_text)});
}

}  // namespace penstock::evm
