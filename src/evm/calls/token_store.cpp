#include "evm/calls/token_store.h"

#include <array>
#include <ranges>

#include <fmt/format.h>

#include "base/text/hex.h"
#include "base/text/text.h"
#include "base/wide/wide_int.h"
#include "evm/abi/decoder.h"
#include "evm/calls/contract_calls.h"
#include "evm/chain/fork.h"
#include "evm/chain/headers.h"

namespace penstock::evm {
namespace {

constexpr std::int64_t kTokenFormat = 1;
constexpr auto kSelectors =
    std::to_array<std::string_view>({"0x06fdde03", "0x95d89b41", "0x313ce567"});
// So many orphans in a row mean another chain, such as a development chain that was reset.
constexpr int kMostOrphanedAnchors = 20;

// These take a few requests, and no call is spent on finding out whether bundles work.
constexpr std::size_t kMostAskedSingly = 250;
constexpr std::size_t kMostAnswerBytes = 4096;

enum TokenOutcome : std::uint8_t { kValue, kNoValue, kNoCode };

std::optional<std::string> decimals_in(std::string_view digits) {
  constexpr std::size_t kDigits = 2 * abi::kWordBytes;
  const auto number =
      digits.size() < kDigits ? std::nullopt : Uint256::from_hex(digits.substr(0, kDigits));
  if (!number || *number > Uint256{.limbs = {255}}) return std::nullopt;
  return number->to_decimal();
}

// A string, or the bytes32 that early tokens such as MKR have.
std::optional<std::string> text_in(std::string_view digits) {
  const bool is_word = digits.size() == 2 * abi::kWordBytes;
  const abi::Parameter parameter{.type = *abi::Type::named(is_word ? "bytes32" : "string")};
  abi::Decoder decoder;
  if (!decoder.decode({&parameter, 1}, digits)) return std::nullopt;
  std::string text(std::from_range, decoder.parameter(0).front().bytes);
  std::erase(text, '\0');
  text = repair_utf8(text);
  std::size_t size = std::min(text.size(), TokenStore::kMostTextBytes);
  while (size < text.size() && is_utf8_continuation(text[size])) --size;
  return text.substr(0, size);
}

}  // namespace

Result<TokenStore> TokenStore::open(const std::filesystem::path& file, bool forgets) {
  return over(TRY(Sqlite::open(file, "delete it; the tokens are then asked again")), forgets);
}

Result<TokenStore> TokenStore::temporary() { return over(TRY(Sqlite::temporary()), false); }

Result<TokenStore> TokenStore::over(Sqlite database, bool forgets) {
  TRY(database.transaction([&]() -> Result<> {
    const std::int64_t version = TRY(database.integer("PRAGMA user_version"));
    if (version != 0) TRY(database.check_version(version, kTokenFormat));
    TRY(database.execute(
        "CREATE TABLE IF NOT EXISTS answers (token TEXT NOT NULL, field INTEGER NOT NULL, outcome "
        "INTEGER NOT NULL, value TEXT NOT NULL, block INTEGER NOT NULL, hash TEXT NOT NULL, UNIQUE "
        "(token, field))"));
    TRY(database.execute("CREATE INDEX IF NOT EXISTS by_block ON answers (block)"));
    if (version == 0) TRY(database.execute(fmt::format("PRAGMA user_version = {}", kTokenFormat)));
    if (forgets) TRY(database.execute("DELETE FROM answers"));
    return {};
  }));
  return TokenStore(std::move(database));
}

Result<TokenStore::Anchor> TokenStore::newest_anchor() {
  Anchor anchor;
  TRY(file_.execute(
      "SELECT block, hash FROM answers ORDER BY block DESC LIMIT 1", {},
      [&](const Sqlite::Row& row) { anchor = {row.integer(0), std::string(row.text(1))}; }));
  return anchor;
}

// Each anchor was added while the older ones stood. So if the newest stands, all do.
Result<> TokenStore::forget_orphans(Chain& chain, RpcClient& node, const Tips& tips) {
  const BlockHeader& head = tips.head;
  for (int orphans = 0; orphans < kMostOrphanedAnchors; ++orphans) {
    const auto [block, hash] = TRY(newest_anchor());
    if (hash == final_anchor_ || hash.empty() || hash + head.hash == checked_anchor_) return {};
    auto canonical = chain.ancestry().hash_at(block, head.number, head.hash);
    if (!canonical && block < head.number) {
      const auto header = TRY(fetch_header(node, block));
      if (!header) return node_is_behind(node, head.number, block);
      canonical = header->hash;
    }
    if (canonical == hash) {
      checked_anchor_ = hash + head.hash;
      if (block <= tips.final_block) final_anchor_ = hash;
      return {};
    }
    TRY(file_.execute("DELETE FROM answers WHERE block >= ?", {std::min(block, head.number + 1)}));
  }
  TRY(file_.execute("DELETE FROM answers"));
  return {};
}

Result<std::vector<std::size_t>> TokenStore::look_up(TokenField field,
                                                     std::span<const std::string> tokens,
                                                     std::int64_t block,
                                                     std::span<std::optional<std::string>> values) {
  std::vector<std::size_t> unknown;
  for (std::size_t i = 0; i < tokens.size(); ++i) {
    // An address may get its code later.
    const std::int64_t found = TRY(file_.execute(
        "SELECT outcome, value FROM answers WHERE token = ? AND field = ? AND (outcome <> ? OR "
        "block >= ?)",
        {tokens[i], std::to_underlying(field), kNoCode, block}, [&](const Sqlite::Row& row) {
          if (row.integer(0) == kValue) values[i] = row.text(1);
        }));
    if (found == 0) unknown.push_back(i);
  }
  return unknown;
}

Result<> TokenStore::ask(RpcClient& node, const BlockHeader& head, TokenField field,
                         std::span<const std::string> tokens, std::span<const std::size_t> places,
                         std::span<std::optional<std::string>> values) {
  std::vector<ContractCall> calls;
  for (const std::size_t place : places)
    calls.emplace_back(head.number, head.hash, tokens[place],
                       std::string(kSelectors[std::to_underlying(field)]), kMostAnswerBytes);
  const std::vector<Returned> results =
      TRY(call_contracts(node, calls, calls.size() > kMostAskedSingly ? kCallsPerMulticall : 1));
  return file_.transaction([&]() -> Result<> {
    for (const auto& [place, result] : std::views::zip(places, results)) {
      auto& value = values[place];
      value = result.and_then(field == TokenField::kDecimals ? decimals_in : text_in);
      const TokenOutcome outcome = value ? kValue : result == "" ? kNoCode : kNoValue;
      TRY(file_.execute("INSERT OR REPLACE INTO answers VALUES (?, ?, ?, ?, ?, ?)",
                        {tokens[place], std::to_underlying(field), outcome, value.value_or(""),
                         head.number, head.hash}));
    }
    TRY(file_.execute("DELETE FROM answers WHERE rowid <= (SELECT max(rowid) FROM answers) - ?",
                      {kMostAnswers}));
    return {};
  });
}

Result<std::vector<std::optional<std::string>>> TokenStore::read(
    Chain& chain, TokenField field, std::span<const std::string> tokens, std::int64_t block,
    std::stop_token stop) {
  std::vector<std::optional<std::string>> values(tokens.size());
  if (TRY(newest_anchor()).hash == final_anchor_ &&
      TRY(look_up(field, tokens, block, values)).empty())
    return values;
  TRY(chain.with_node(std::move(stop), [&](RpcClient& node) -> Result<> {
    Tips tips = TRY(chain.read_tips(node));
    if (tips.head.number < block) tips = TRY(chain.read_fresh_tips(node));
    if (tips.head.number < block) return node_is_behind(node, tips.head.number, block);
    TRY(forget_orphans(chain, node, tips));
    std::ranges::fill(values, std::nullopt);
    const std::vector<std::size_t> unknown = TRY(look_up(field, tokens, block, values));
    return unknown.empty() ? Result<>() : ask(node, tips.head, field, tokens, unknown, values);
  }));
  return values;
}

}  // namespace penstock::evm
