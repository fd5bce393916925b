#include <algorithm>
#include <charconv>
#include <cmath>
#include <optional>
#include <stdexcept>
#include <unordered_map>
#include <unordered_set>

#include <fmt/format.h>
#include <simdjson.h>

#include "base/text/hex.h"
#include "base/text/text.h"
#include "evm/datasets/block_columns.h"
#include "evm/datasets/block_table.h"
#include "evm/logs/bloom.h"

namespace penstock::evm {
namespace {

namespace dom = simdjson::dom;
using enum BlockColumn::Form;
using enum BlockColumn::From;

// simdjson reports by exception, so the checks here do too. None leaves BlockParser.
[[noreturn]] void malformed(std::string_view key) {
  throw std::invalid_argument(fmt::format("'{}' is missing or invalid", key));
}

template <class Read>
std::expected<std::invoke_result_t<Read>, std::string> catching(Read read) {
  try {
    if constexpr (std::is_void_v<std::invoke_result_t<Read>>) {
      read();
      return {};
    } else {
      return read();
    }
  } catch (const std::invalid_argument& error) {
    return std::unexpected(error.what());
  } catch (const simdjson::simdjson_error& error) {
    return std::unexpected(error.what());
  }
}

// One member of an object that is there, and not null.
class Member {
 public:
  static std::optional<Member> find(dom::object object, std::string_view key) {
    dom::element value;
    if (object[key].get(value) != simdjson::SUCCESS || value.is_null()) return std::nullopt;
    return Member(key, value);
  }

  static Member require(dom::object object, std::string_view key) {
    const auto member = find(object, key);
    if (!member) malformed(key);
    return *member;
  }

  // Some nodes write an absent number or address so.
  bool is_blank() const { return value_.is_string() && (text().empty() || text() == "0x"); }

  std::string hex() const { return "0x" + ascii_lower(hex_digits()); }

  std::string hex(std::size_t chars) const {
    if (hex_digits().size() + 2 != chars) malformed(key_);
    return hex();
  }

  Bloom bloom() const { return parse_bloom(text()); }

  dom::array array() const {
    if (!value_.is_array()) malformed(key_);
    return value_.get_array().value();
  }

  std::string hash_list() const {
    std::string joined;
    for (const dom::element each : array()) {
      if (!joined.empty()) joined += ',';
      joined += Member(key_, each).hex(kWordChars);
    }
    return joined;
  }

  Uint256 wide() const {
    if (value_.is_uint64()) return {.limbs = {value_.get_uint64().value()}};
    const std::string_view digits = hex_digits();
    if (digits.empty()) malformed(key_);
    Uint256 number;
    for (const char digit : digits) {
      if (!number.multiply_add(16, static_cast<std::uint64_t>(hex_digit_value(digit)))) {
        malformed(key_);
      }
    }
    return number;
  }

  // Empty above 63 bits. Some chains have such nonces and gas limits, and must stay readable.
  std::optional<std::int64_t> integer() const {
    const Uint256 number = wide();
    if (number > Uint256{.limbs = {std::numeric_limits<std::int64_t>::max()}}) return std::nullopt;
    return static_cast<std::int64_t>(number.limbs[0]);
  }

  double floating() const {
    if (value_.is_number()) return value_.get_double().value();
    const bool is_hex = text().starts_with("0x");
    const std::string_view digits = is_hex ? hex_digits() : text();
    double number = 0;
    const auto [end, error] =
        std::from_chars(digits.begin(), digits.end(), number,
                        is_hex ? std::chars_format::hex : std::chars_format::general);
    if (error != std::errc{} || end != digits.end() || !std::isfinite(number)) malformed(key_);
    return number;
  }

 private:
  Member(std::string_view key, dom::element value) : key_(key), value_(value) {}

  std::string_view text() const {
    if (!value_.is_string()) malformed(key_);
    return value_.get_string().value();
  }

  std::string_view hex_digits() const {
    const bool is_xdc_address = text().starts_with("xdc") && text().size() == kAddressChars + 1;
    if (!is_xdc_address && !text().starts_with("0x")) malformed(key_);
    const std::string_view digits = text().substr(is_xdc_address ? 3 : 2);
    if (std::ranges::any_of(digits, [](char digit) { return hex_digit_value(digit) < 0; })) {
      malformed(key_);
    }
    return digits;
  }

  std::string_view key_;
  dom::element value_;
};

std::string read_hash(dom::object object, std::string_view key) {
  return Member::require(object, key).hex(kWordChars);
}

std::int64_t read_integer(dom::object object, std::string_view key) {
  const auto number = Member::require(object, key).integer();
  if (!number) malformed(key);
  return *number;
}

Cell read_cell(const BlockColumn& column, dom::object object) {
  if (column.form == kInsertMark) return std::string("i");
  // Nodes written in Go may send an empty list as null.
  if (column.form == kLength && object[column.key].is_null()) return std::int64_t{0};
  const auto member = Member::find(object, column.key);
  if (!member || (column.form != kHex && member->is_blank())) return {};
  switch (column.form) {
    case kId:
      return (column.from == kBlock ? "block_" : "transaction_") + member->hex(kWordChars);
    case kHash:
      return member->hex(kWordChars);
    case kAddress:
      return member->hex(kAddressChars);
    case kHashList:
      return member->hash_list();
    case kInteger:
      if (const auto number = member->integer()) return *number;
      return {};
    case kLength:
      return static_cast<std::int64_t>(member->array().size());
    case kWide:
      return member->wide();
    case kDouble:
      return member->floating();
    default:
      return member->hex();
  }
}

void read_cells(BlockTable table, BlockColumn::From from, dom::object object,
                std::vector<Cell>& cells) {
  const auto columns = columns_of(table);
  cells.resize(columns.size());
  for (std::size_t i = 0; i < columns.size(); ++i) {
    if (columns[i].from == from) cells[i] = read_cell(columns[i], object);
  }
}

bool shows_activity(dom::object block) {
  const auto gas = Member::find(block, "gasUsed");
  const auto bloom = Member::find(block, "logsBloom");
  return gas && !gas->is_blank() && gas->wide() != Uint256{} && bloom && bloom->bloom() != Bloom{};
}

BlockRows rows_of(BlockTable table, dom::object object) {
  BlockRows block{.header = {.number = read_integer(object, "number"),
                             .hash = read_hash(object, "hash"),
                             .parent_hash = read_hash(object, "parentHash"),
                             .timestamp = read_integer(object, "timestamp")}};
  std::vector<dom::element> transactions;
  if (!object["transactions"].is_null()) {
    for (const dom::element each : Member::require(object, "transactions").array()) {
      transactions.push_back(each);
    }
  }
  block.header.is_hollow = transactions.empty() && shows_activity(object);
  BlockRow common;
  read_cells(table, kBlock, object, common.cells);
  if (table == BlockTable::kBlocks) {
    block.rows.push_back(std::move(common));
    return block;
  }
  std::unordered_set<std::string> hashes;
  for (const dom::element each : transactions) {
    if (!each.is_object()) malformed("transactions");
    const dom::object transaction = each.get_object().value();
    std::string hash = read_hash(transaction, "hash");
    if (!hashes.insert(hash).second) continue;
    block.header.transactions.push_back(std::move(hash));
    BlockRow& row = block.rows.emplace_back(common.cells, /*awaits_receipt=*/true);
    read_cells(table, kTransaction, transaction, row.cells);
  }
  return block;
}

class ReceiptJoiner {
 public:
  ReceiptJoiner(BlockTable table, BlockRows& block) : table_(table), block_(&block) {
    for (const auto& hash : block.header.transactions) places_.emplace(hash, places_.size());
  }

  void add(dom::element receipts) {
    if (!receipts.is_array()) return join(receipts.get_object().value());
    for (const dom::element each : dom::array(receipts)) join(each.get_object().value());
  }

 private:
  void join(dom::object receipt) {
    const auto found = places_.find(read_hash(receipt, "transactionHash"));
    if (found == places_.end() || read_hash(receipt, "blockHash") != block_->header.hash) return;
    BlockRow& row = block_->rows[found->second];
    if (joined_.insert(found->second).second) {
      read_cells(table_, kReceipt, receipt, row.cells);
      row.awaits_receipt = false;
      return;
    }
    std::vector<Cell> again = row.cells;
    read_cells(table_, kReceipt, receipt, again);
    if (again != row.cells) {
      throw std::invalid_argument(fmt::format("{} has two different receipts", found->first));
    }
  }

  BlockTable table_;
  BlockRows* block_;
  std::unordered_map<std::string_view, std::size_t> places_;
  std::unordered_set<std::size_t> joined_;
};

}  // namespace

struct BlockParser::Buffers {
  dom::parser parser;

  dom::element parse(std::string_view json) {
    return parser.parse(json.data(), json.size()).value();
  }
};

BlockParser::BlockParser(BlockTable table) : table_(table), buffers_(std::make_unique<Buffers>()) {}
BlockParser::BlockParser(BlockParser&&) noexcept = default;
BlockParser& BlockParser::operator=(BlockParser&&) noexcept = default;
BlockParser::~BlockParser() = default;

std::expected<BlockRows, std::string> BlockParser::read_block(std::string_view json) {
  return catching([&] { return rows_of(table_, buffers_->parse(json).get_object().value()); });
}

std::expected<void, std::string> BlockParser::add_receipts(std::span<const std::string_view> texts,
                                                           BlockRows& block) {
  auto added = catching([&] {
    ReceiptJoiner joiner(table_, block);
    for (const std::string_view text : texts) joiner.add(buffers_->parse(text));
  });
  if (!added) {
    for (BlockRow& row : block.rows) row.awaits_receipt = true;
  }
  return added;
}

}  // namespace penstock::evm
