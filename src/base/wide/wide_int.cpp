#include "base/wide/wide_int.h"

#include <algorithm>
#include <bit>
#include <cstring>

#include <arrow/array/array_base.h>
#include <arrow/extension_type.h>
#include <fmt/format.h>

#include "base/text/hex.h"
#include "base/wide/wide_text.h"

namespace penstock {
namespace {

static_assert(std::endian::native == std::endian::little);

using DoubleLimb = unsigned __int128;

class WideType final : public arrow::ExtensionType {
 public:
  WideType(bool is_signed, WideDivision division)
      : ExtensionType(arrow::fixed_size_binary(Uint256::kBytes)),
        signed_(is_signed),
        division_(division) {}

  bool is_signed() const { return signed_; }
  WideDivision division() const { return division_; }

  std::string extension_name() const override {
    constexpr std::array kSuffixes{"", ".truncating", ".unsettled"};
    return fmt::format("penstock.{}256{}", signed_ ? 'i' : 'u',
                       kSuffixes[static_cast<std::size_t>(division_)]);
  }
  std::string Serialize() const override { return {}; }

  bool ExtensionEquals(const ExtensionType& other) const override {
    return other.extension_name() == extension_name();
  }

  std::shared_ptr<arrow::Array> MakeArray(std::shared_ptr<arrow::ArrayData> data) const override {
    return std::make_shared<arrow::ExtensionArray>(data);
  }

  arrow::Result<std::shared_ptr<DataType>> Deserialize(
      std::shared_ptr<DataType> /*storage*/, const std::string& /*serialized*/) const override {
    return wide_type(signed_, division_);
  }

 private:
  bool signed_;
  WideDivision division_;
};

const WideType* as_wide(const arrow::DataType& type) {
  return type.id() == arrow::Type::EXTENSION ? dynamic_cast<const WideType*>(&type) : nullptr;
}

}  // namespace

std::optional<Uint256> Uint256::from_decimal(std::string_view digits) {
  if (digits.empty()) return std::nullopt;
  Uint256 value;
  for (const char digit : digits) {
    if (digit < '0' || digit > '9') return std::nullopt;
    if (!value.multiply_add(10, static_cast<std::uint64_t>(digit - '0'))) return std::nullopt;
  }
  return value;
}

std::array<std::uint8_t, Uint256::kBytes> Uint256::to_big_endian() const {
  return std::bit_cast<std::array<std::uint8_t, kBytes>>(
      std::array{std::byteswap(limbs[3]), std::byteswap(limbs[2]), std::byteswap(limbs[1]),
                 std::byteswap(limbs[0])});
}

std::string Uint256::to_decimal() const {
  std::string text;
  append_decimal(text, *this);
  return text;
}

std::string Uint256::to_signed_decimal() const {
  return sign_bit() ? "-" + negated().to_decimal() : to_decimal();
}

std::optional<Uint256> Uint256::from_hex(std::string_view digits) {
  if (digits.empty()) return std::nullopt;
  digits.remove_prefix(std::min(digits.find_first_not_of('0'), digits.size()));
  if (digits.size() > 2 * kBytes) return std::nullopt;
  Uint256 number;
  for (std::size_t place = 0; place < digits.size(); ++place) {
    const std::uint64_t digit =
        kHexDigitValues[static_cast<unsigned char>(digits[digits.size() - 1 - place])];
    if (digit == kNotHex) return std::nullopt;
    number.limbs[place / 16] |= digit << (4 * (place % 16));
  }
  return number;
}

Uint256 Uint256::operator+(const Uint256& other) const {
  Uint256 sum;
  std::uint64_t carry = 0;
  for (std::size_t i = 0; i < limbs.size(); ++i) {
    const std::uint64_t part = limbs[i] + other.limbs[i];
    sum.limbs[i] = part + carry;
    carry = part < limbs[i] || sum.limbs[i] < part ? 1 : 0;
  }
  return sum;
}

std::uint64_t Uint256::divide_by(std::uint64_t divisor) {
  std::uint64_t remainder = 0;
  for (std::size_t i = limbs.size(); i-- > 0;) {
    if (remainder == 0 && limbs[i] == 0) continue;
    const DoubleLimb dividend = (DoubleLimb{remainder} << 64U) | limbs[i];
    limbs[i] = static_cast<std::uint64_t>(dividend / divisor);
    remainder = static_cast<std::uint64_t>(dividend) - (limbs[i] * divisor);
  }
  return remainder;
}

bool Uint256::multiply_add(std::uint64_t factor, std::uint64_t addend) {
  std::uint64_t carry = addend;
  for (auto& limb : limbs) {
    const DoubleLimb product = (DoubleLimb{limb} * factor) + carry;
    limb = static_cast<std::uint64_t>(product);
    carry = static_cast<std::uint64_t>(product >> 64U);
  }
  return carry == 0;
}

std::strong_ordering Uint256::operator<=>(const Uint256& other) const {
  return std::lexicographical_compare_three_way(limbs.rbegin(), limbs.rend(), other.limbs.rbegin(),
                                                other.limbs.rend());
}

const std::shared_ptr<arrow::DataType>& uint256_type() {
  static const std::shared_ptr<arrow::DataType> type = wide_type(false, WideDivision::kFractional);
  return type;
}

const std::shared_ptr<arrow::DataType>& int256_type() {
  static const std::shared_ptr<arrow::DataType> type = wide_type(true, WideDivision::kFractional);
  return type;
}

bool is_uint256(const arrow::DataType& type) {
  const WideType* wide = as_wide(type);
  return wide != nullptr && !wide->is_signed();
}

bool is_int256(const arrow::DataType& type) {
  const WideType* wide = as_wide(type);
  return wide != nullptr && wide->is_signed();
}

std::shared_ptr<arrow::DataType> wide_type(bool is_signed, WideDivision division) {
  return std::make_shared<WideType>(is_signed, division);
}

std::optional<WideDivision> wide_division(const arrow::DataType& type) {
  const WideType* wide = as_wide(type);
  if (wide == nullptr) return std::nullopt;
  return wide->division();
}

Uint256 wide_value(const arrow::Array& array, std::int64_t row) {
  const auto* bytes = array.data()->GetValues<std::uint8_t>(
      1, (array.offset() + row) * static_cast<std::int64_t>(Uint256::kBytes));
  return Uint256::from_big_endian(
      std::span<const std::uint8_t, Uint256::kBytes>(bytes, Uint256::kBytes));
}

}  // namespace penstock
