#include "evm/traces/full_block.h"

#include <unordered_set>

#include "evm/rpc/json_members.h"

namespace penstock::evm {
namespace {

constexpr std::string_view kEmptyTrieRoot =
    "56e81f171bcc55a6ff8345e692c0f86e5b48e01b996cadc001622fb5e363b421";
constexpr std::uint64_t kWeiPerGwei = 1'000'000'000;

std::optional<Member> filled(dom::object object, std::string_view key) {
  const auto member = Member::find(object, key);
  return member && !member->is_blank() ? member : std::nullopt;
}

std::optional<Uint256> wide_in(dom::object object, std::string_view key) {
  return filled(object, key).transform(&Member::wide);
}

std::optional<std::int64_t> integer_in(dom::object object, std::string_view key) {
  return filled(object, key).and_then(&Member::integer);
}

std::string address_under(dom::object object, std::string_view key) {
  const auto member = filled(object, key);
  return member ? member->hex(kAddressChars) : "";
}

Uint256 times(Uint256 amount, std::uint64_t factor, std::string_view key) {
  if (!amount.multiply_add(factor, 0)) malformed(key);
  return amount;
}

Transaction read_transaction(dom::object object, std::int64_t place) {
  Transaction transaction{.hash = read_hash(object, "hash"),
                          .index = integer_in(object, "transactionIndex").value_or(place),
                          .type = integer_in(object, "type").value_or(0),
                          .from = Member::require(object, "from").hex(kAddressChars),
                          .to = address_under(object, "to"),
                          .value = wide_in(object, "value").value_or(Uint256{}),
                          .gas_price = wide_in(object, "gasPrice").value_or(Uint256{}),
                          .gas = integer_in(object, "gas")};
  if (transaction.type == Transaction::kDepositType)
    transaction.mint = wide_in(object, "mint").value_or(Uint256{});
  return transaction;
}

// The OP Stack's, since Isthmus. Jovian changed its scale, and added the member that tells.
Uint256 operator_fee_in(dom::object receipt, std::int64_t gas_used) {
  Uint256 fee = times(wide_in(receipt, "operatorFeeScalar").value_or(Uint256{}), gas_used,
                      "operatorFeeScalar");
  if (filled(receipt, "daFootprintGasScalar")) {
    fee = times(fee, 100, "operatorFeeScalar");
  } else {
    fee.divide_by(1'000'000);
  }
  return fee + wide_in(receipt, "operatorFeeConstant").value_or(Uint256{});
}

}  // namespace

struct FullBlockParser::Buffers {
  dom::parser parser;

  dom::element parse(std::string_view json) {
    return parser.parse(json.data(), json.size()).value();
  }
};

FullBlockParser::FullBlockParser() : buffers_(std::make_unique<Buffers>()) {}
FullBlockParser::~FullBlockParser() = default;

std::expected<FullBlock, std::string> FullBlockParser::read_block(std::string_view json,
                                                                  bool with_transactions) {
  return catching([&] {
    const dom::object object = buffers_->parse(json).get_object().value();
    FullBlock block{.header = read_bare_header(object),
                    .miner = address_under(object, "miner"),
                    .base_fee = wide_in(object, "baseFeePerGas").value_or(Uint256{}),
                    .is_after_cancun = filled(object, "excessBlobGas").has_value()};
    // Plain transfers leave the bloom empty.
    const auto root = wide_in(object, "transactionsRoot").value_or(Uint256{});
    block.header.is_hollow |= transactions_of(object).empty() &&
                              integer_in(object, "gasUsed") > 0 && !root.is_zero() &&
                              root != Uint256::from_hex(kEmptyTrieRoot);
    if (const auto uncles = Member::find(object, "uncles")) block.uncles = uncles->array().size();
    if (const auto withdrawals = Member::find(object, "withdrawals")) {
      for (const dom::object each : withdrawals->array()) {
        block.withdrawals.push_back(
            {.recipient = Member::require(each, "address").hex(kAddressChars),
             .amount = times(Member::require(each, "amount").wide(), kWeiPerGwei, "amount")});
      }
    }
    if (!with_transactions) return block;
    std::unordered_set<std::string> hashes;
    for (const dom::element each : transactions_of(object)) {
      if (!each.is_object()) malformed("transactions");
      Transaction transaction = read_transaction(each, std::ssize(block.transactions));
      if (!hashes.insert(transaction.hash).second) continue;
      if (!transaction.is_system()) block.header.transactions.push_back(transaction.hash);
      block.transactions.push_back(std::move(transaction));
    }
    return block;
  });
}

std::expected<Outcome, std::string> FullBlockParser::read_receipt(std::string_view json,
                                                                  const Transaction& of) {
  return catching([&] {
    const dom::object object = buffers_->parse(json).get_object().value();
    Outcome outcome{.gas_used = read_integer(object, "gasUsed"),
                    .gas_price = wide_in(object, "effectiveGasPrice").value_or(of.gas_price),
                    .l1_fee = wide_in(object, "l1Fee")};
    if (const auto status = integer_in(object, "status")) outcome.has_succeeded = *status == 1;
    std::ignore = times(outcome.gas_price, outcome.gas_used, "effectiveGasPrice");
    if (of.type == Transaction::kBlobType) {
      outcome.blob_fee = times(Member::require(object, "blobGasPrice").wide(),
                               read_integer(object, "blobGasUsed"), "blobGasPrice");
    }
    outcome.operator_fee = operator_fee_in(object, outcome.gas_used);
    return outcome;
  });
}

std::expected<FullBlockParser::Uncle, std::string> FullBlockParser::read_uncle(
    std::string_view json) {
  return catching([&] {
    const dom::object object = buffers_->parse(json).get_object().value();
    return Uncle{read_integer(object, "number"),
                 Member::require(object, "miner").hex(kAddressChars)};
  });
}

std::expected<std::vector<std::int64_t>, std::string> FullBlockParser::read_block_numbers(
    std::string_view json) {
  return catching([&] {
    std::vector<std::int64_t> numbers;
    for (const dom::object entry : dom::array(buffers_->parse(json)))
      numbers.push_back(read_integer(entry, "blockNumber"));
    return numbers;
  });
}

}  // namespace penstock::evm
