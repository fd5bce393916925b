#include "evm/calls/multicall.h"

#include "base/text/hex.h"
#include "evm/abi/decoder.h"
#include "evm/abi/encoder.h"
#include "evm/abi/parse.h"

namespace penstock::evm {

const abi::Function& aggregate3() {
  static const abi::Function function =
      abi::parse_functions("aggregate3((address,bool,bytes)[]) returns ((bool,bytes)[])")->front();
  return function;
}

std::string encode_multicall(std::span<const ContractCall* const> calls) {
  abi::Argument list{.members{std::in_place}};
  for (const ContractCall* call : calls)
    list.members->push_back({.members{{{call->to}, {"true"}, {call->data}}}});
  return "0x82ad56cb" + *abi::encode(aggregate3().inputs, {&list, 1});
}

std::optional<std::vector<Returned>> decode_multicall(std::string_view digits, std::size_t count) {
  abi::Decoder decoder;
  if (!decoder.decode(aggregate3().outputs, digits)) return std::nullopt;
  auto values = decoder.parameter(0);
  if (abi::next(values).length != count) return std::nullopt;
  std::vector<Returned> results(count);
  for (Returned& result : results) {
    const bool has_succeeded = abi::next(values).bytes.back() != 0;
    const auto bytes = abi::next(values).bytes;
    if (has_succeeded && bytes.size() <= kMaxReturnedBytes) result = to_hex(bytes);
  }
  return results;
}

}  // namespace penstock::evm
