#include "devnet/frames.h"

#include <algorithm>

#include <fmt/format.h>
#include <fmt/ranges.h>

#include "base/text/text.h"

namespace penstock::devnet {
namespace {

constexpr auto kEcrecover = bytes_from<20>("0000000000000000000000000000000000000001");
constexpr std::int64_t kIntrinsicGas = 21'000;
constexpr std::int64_t kGasOfInnerCall = 9'000;

bool is_listed(const Frame& frame) { return frame.to != kEcrecover; }

}  // namespace

// One transaction in eight has some, up to about four ether.
std::int64_t value_of(const Transaction& transaction) {
  Random random(limb(transaction.hash, 0), Stream::kCoins, 0);
  return random.below(8) == 0 ? static_cast<std::int64_t>(random.next() >> 2U) : 0;
}

// The contract checks a signature, and its implementation passes a half on to a wallet. It also
// tries to pass on the rest, in a call that then reverts.
Frame frames_of(const Transaction& transaction, const Economy& economy) {
  const Address& contract = transaction.to;
  const std::int64_t value = value_of(transaction);
  Frame top{.from = transaction.from, .to = contract, .value = value};
  if (value == 0) return top;
  Random random(limb(transaction.hash, 0), Stream::kCoins, 1);
  const Address implementation = random.address();
  const Address helper = random.address();
  const Frame paid{"call", contract, economy.pick_wallet(random), value / 2};
  const Frame undone{"call", helper, economy.pick_wallet(random), value / 2};
  top.calls = {{"staticcall", contract, kEcrecover},
               {"delegatecall", contract, implementation, value, false, {paid}},
               {"call", contract, helper, value / 2, true, {undone}}};
  return top;
}

void write_nested(JsonWriter& json, const Frame& frame, std::int64_t gas) {
  json.raw(R"({"from":)").hex(frame.from).raw(R"(,"gas":)").quantity(gas);
  json.raw(R"(,"gasUsed":)").quantity(gas).raw(R"(,"to":)").hex(frame.to).raw(R"(,"input":"0x")");
  if (frame.reverts) json.raw(R"(,"error":"execution reverted")");
  if (!frame.calls.empty()) {
    json.raw(R"(,"calls":[)");
    for (const Frame& call : frame.calls) write_nested(json.separator(), call, kGasOfInnerCall);
    json.raw("]");
  }
  if (frame.type != "staticcall") json.raw(R"(,"value":)").quantity(frame.value);
  json.raw(R"(,"type":")").raw(ascii_upper(frame.type)).raw(R"("})");
}

void FlatWriter::write(const Frame& frame, std::int64_t gas, std::string_view members) {
  const auto allows = [](const std::vector<Address>& choices, const Address& address) {
    return choices.empty() || std::ranges::binary_search(choices, address);
  };
  if (count_ < room_ && allows(filter_.senders, frame.from) &&
      allows(filter_.recipients, frame.to)) {
    ++count_;
    if (path_.empty()) gas -= kIntrinsicGas;
    json_.separator().raw(R"({"action":{"from":)").hex(frame.from);
    json_.raw(R"(,"callType":")").raw(frame.type).raw(R"(","gas":)").quantity(gas);
    json_.raw(R"(,"input":"0x","to":)").hex(frame.to).raw(R"(,"value":)").quantity(frame.value);
    json_.raw(R"(},"result":{"gasUsed":)").quantity(gas).raw(R"(,"output":"0x"})");
    if (frame.reverts) json_.raw(R"(,"error":"Reverted")");
    json_.raw(fmt::format(R"(,"subtraces":{},"traceAddress":[{}],{},"type":"call"}})",
                          std::ranges::count_if(frame.calls, is_listed), fmt::join(path_, ","),
                          members));
  }
  path_.push_back(0);
  for (const Frame& call : frame.calls) {
    if (!is_listed(call)) continue;
    write(call, kGasOfInnerCall, members);
    ++path_.back();
  }
  path_.pop_back();
}

}  // namespace penstock::devnet
