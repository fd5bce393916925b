#include "devnet/contracts.h"

#include <algorithm>

#include <fmt/format.h>

#include "evm/abi/decoder.h"
#include "evm/abi/encoder.h"
#include "evm/calls/multicall.h"

namespace penstock::devnet {
namespace {

namespace abi = evm::abi;

constexpr std::size_t kSelectorBytes = 4;

Returned encoded(std::string_view type, std::string text) {
  const abi::Parameter parameter{.type = *abi::Type::named(type)};
  return *abi::encode({&parameter, 1}, std::array{abi::Argument{std::move(text)}});
}

// Every tenth is as old as MKR.
Returned text_of_token(std::ptrdiff_t token, std::string text) {
  if (token % 10 != 9) return encoded("string", std::move(text));
  text.resize(abi::kWordBytes);
  return to_hex(bytes_of(text));
}

Returned call_many(const Contracts& contracts, std::span<const std::uint8_t> arguments) {
  abi::Decoder decoder;
  if (!decoder.decode(evm::aggregate3().inputs, to_hex(arguments))) return std::nullopt;
  auto values = decoder.parameter(0);
  abi::Argument results{.members{std::in_place}};
  for (std::size_t left = abi::next(values).length; left > 0; --left) {
    Address target{};
    std::ranges::copy(abi::next(values).bytes, target.begin());
    const bool may_fail = abi::next(values).bytes.back() != 0;
    // Nested ones could take any time.
    const Returned result = Contracts{contracts.economy, contracts.block_hash, false}.call(
        target, abi::next(values).bytes);
    if (!result && !may_fail) return std::nullopt;
    results.members->push_back({.members{{{result ? "true" : "false"}, {result.value_or("")}}}});
  }
  return *abi::encode(evm::aggregate3().outputs, {&results, 1});
}

}  // namespace

Returned Contracts::call(const Address& to, std::span<const std::uint8_t> data) const {
  const std::string selector = to_hex(data.first(std::min(data.size(), kSelectorBytes)));
  if (has_multicall && to == parse_bytes<20>(evm::kMulticall3))
    return selector == "82ad56cb" ? call_many(*this, data.subspan(kSelectorBytes)) : std::nullopt;

  const std::ptrdiff_t token = std::ranges::find(economy.tokens(), to) - economy.tokens().begin();
  const bool is_token = token < std::ssize(economy.tokens());
  if (!is_token && !std::ranges::contains(economy.collections(), to)) return "";
  if (is_token && selector == "06fdde03")
    return text_of_token(token, fmt::format("Token {}", token));
  if (is_token && selector == "95d89b41") return text_of_token(token, fmt::format("TK{}", token));
  if (is_token && selector == "313ce567") return abi::word_of(token % 3 == 1 ? 6 : 18);

  std::uint64_t key = limb(word_of(to), 3);
  for (const std::uint8_t byte : data) key = (key * 0x100000001b3) ^ byte;
  Random random(limb(block_hash, 0), Stream::kState, key);
  // balanceOf(address), allowance and totalSupply; or else ownerOf and balanceOf(address,uint256).
  if (is_token ? selector == "70a08231" || selector == "dd62ed3e" || selector == "18160ddd"
               : selector == "00fdd58e") {
    return abi::word_of(random.next());
  }
  if (!is_token && selector == "6352211e") return to_hex(word_of(economy.pick_wallet(random)));
  return std::nullopt;
}

}  // namespace penstock::devnet
