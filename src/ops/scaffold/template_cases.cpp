#include "ops/scaffold/template_cases.h"

#include <array>
#include <ranges>

#include <fmt/format.h>

namespace penstock::ops {
namespace {

enum Party : std::uint8_t { kWatched = 1, kOther, kStranger, kToken, kOtherToken };

std::string party(Party who) { return fmt::format("'{}'", sample_address(who)); }

std::string first_or_sample(GivenAddresses addresses) {
  return addresses.empty() ? party(kToken) : fmt::format("'{}'", addresses.front());
}

std::string transfer_row(const std::string& token, Party sender, Party recipient, int amount) {
  return fmt::format("address: {1}{0}sender: {2}{0}recipient: {3}{0}amount: {4}", "\n          ",
                     token, party(sender), party(recipient), amount);
}

SampleCase::Lists watching(Party who) { return {{"watchlist", {party(who)}}}; }

std::vector<std::string> logs_to_begin_with(const Emitter& emitter) {
  return emitter.creation.empty() ? std::vector<std::string>() : std::vector{emitter.creation};
}

}  // namespace

SampleCases wallet_cases(const std::string& sink) {
  const std::string token = party(kToken);
  return {
      {.name = "a watched wallet receives and sends",
       .keys = watching(kWatched),
       .rows = {{"transfers",
                 {transfer_row(token, kOther, kWatched, 100),
                  transfer_row(token, kWatched, kOther, 30)}}},
       .expect = {{sink, {"{amount: 100, direction: in}", "{amount: 30, direction: out}"}}}},
      {.name = "a transfer between other wallets is dropped",
       .keys = watching(kWatched),
       .rows = {{"transfers", {transfer_row(token, kOther, kStranger, 100)}}},
       .expect = {{sink, {}}}},
  };
}

SampleCases token_cases(const std::string& sink) {
  return {{.name = "only a watched token's transfers are kept",
           .keys = watching(kToken),
           .rows = {{"transfers",
                     {transfer_row(party(kToken), kOther, kStranger, 100),
                      transfer_row(party(kOtherToken), kOther, kStranger, 30)}}},
           .expect = {{sink, {fmt::format("{{address: {}, amount: 100}}", party(kToken))}}}}};
}

SampleCases balance_cases(const std::string& sink, GivenAddresses tokens) {
  const std::string token = first_or_sample(tokens);
  const auto balance = [](Party wallet, int amount) {
    return fmt::format("{{wallet: {}, balance: {}}}", party(wallet), amount);
  };
  std::vector balances{balance(kWatched, 70)};
  if (!tokens.empty())
    balances.append_range(std::array{balance(kOther, 30), balance(kStranger, -100)});
  return {{.name = "a balance is what came in, less what went out",
           .keys = tokens.empty() ? watching(kWatched) : SampleCase::Lists(),
           .rows = {{"transfers",
                     {transfer_row(token, kStranger, kWatched, 100),
                      transfer_row(token, kWatched, kOther, 30)}}},
           .expect = {{sink, balances}}}};
}

SampleCases deposit_cases(const std::string& sink, GivenAddresses tokens, std::string_view coin) {
  const std::string token = first_or_sample(tokens);
  const SampleCase::Lists customers{
      {"watchlist", {fmt::format("{{value: {}, customer_id: 7}}", party(kWatched))}}};
  const auto read = [&](std::string_view function, std::string_view value) {
    return fmt::format("{{function: {}, address: {}, returns: {}}}", function, token, value);
  };
  const std::string payment =
      fmt::format("sender: {1}{0}recipient: {2}{0}kind: transaction{0}amount: 2000000000000000000",
                  "\n          ", party(kOther), party(kWatched));
  return {
      {.name = "a customer is paid in the native coin",
       .keys = customers,
       .rows = {{"coins", {payment}}},
       .expect = {{sink,
                   {fmt::format("{{customer_id: 7, token: null, symbol: {}, amount: 2}}", coin)}}}},
      {.name = "a customer is paid in a token",
       .keys = customers,
       .rows = {{"tokens", {transfer_row(token, kOther, kWatched, 1'500'000)}}},
       .reads = {read("erc20_symbol", "TKN"), read("erc20_decimals", "6")},
       .expect = {{sink, {"{customer_id: 7, symbol: TKN, amount: 1.5, raw_amount: 1500000}"}}}},
      {.name = "a transfer of nothing, or to another address, is no deposit",
       .keys = customers,
       .rows = {{"tokens",
                 {transfer_row(token, kOther, kWatched, 0),
                  transfer_row(token, kOther, kStranger, 100)}}},
       .expect = {{sink, {}}}},
  };
}

Emitter emitter_among(GivenAddresses addresses) {
  return {.address = addresses.empty() ? sample_address(kToken) : addresses.front(),
          .is_any_contract = addresses.empty()};
}

SampleCases event_cases(std::span<const std::string> sinks, std::span<const EventTable> tables,
                        const Emitter& emitter) {
  SampleCase kept{"each event goes to its table"};
  SampleCase dropped{"another contract's events are dropped"};
  std::vector<std::string> own = logs_to_begin_with(emitter);
  std::vector<std::string> foreign = own;
  for (const auto& [place, sink] : std::views::enumerate(sinks)) {
    const auto sample = tables.empty() ? SampleLog{"data: '0x'"} : sample_log(tables[place].event);
    dropped.expect.emplace_back(sink, std::vector<std::string>());
    kept.expect.push_back(dropped.expect.back());
    if (!sample) continue;
    own.push_back(sample->row(emitter.address));
    if (foreign.size() < 3) foreign.push_back(sample->row(sample_address(kStranger)));
    std::string row = fmt::format("address: '{}'{}", emitter.address, emitter.joined);
    for (std::size_t i = 0; i < sample->values.size(); ++i) {
      if (!sample->values[i].empty())
        row += fmt::format(", {}: {}", tables[place].columns[i], sample->values[i]);
    }
    kept.expect.back().second.push_back(fmt::format("{{{}}}", row));
  }
  if (!emitter.key_of.empty())
    kept.keys = {{emitter.key_of, {fmt::format("'{}'", emitter.address)}}};
  kept.rows = {{"logs", own}};
  dropped.rows = {{"logs", foreign}};
  if (emitter.is_any_contract) return {kept};
  return {kept, dropped};
}

SampleCases candle_cases(const std::string& sink, const evm::abi::Event& swap,
                         const Emitter& pool) {
  // The price is the square of this over 2^96.
  constexpr auto kPriceOf1 = "79228162514264337593543950336";
  constexpr auto kPriceOf4 = "158456325028528675187087900672";
  std::vector<std::string> logs = logs_to_begin_with(pool);
  const auto add = [&](const std::string& address, int second, const char* amount,
                       const char* price) {
    const std::vector<std::string> values{sample_address(kOther), sample_address(kOther), amount,
                                          "-10", price};
    if (const auto log = sample_log(swap, values))
      logs.push_back(log->row(address, fmt::format("block_timestamp: {}", second)));
  };
  add(pool.address, 60, "5", kPriceOf4);
  add(pool.address, 119, "-7", kPriceOf1);
  add(sample_address(kStranger), 119, "9", kPriceOf1);
  return {{.name = "a pool's swaps of one minute make a candle, and another contract's do not",
           .rows = {{"logs", logs}},
           .expect = {
               {sink,
                {fmt::format("{{pool: '{}'{}, minute: '1970-01-01 00:01:00',\n           open: "
                             "4, high: 4, low: 1, close: 1, volume0: 12, volume1: 20, swaps: 2}}",
                             pool.address, pool.joined)}}}}};
}

}  // namespace penstock::ops
