#include "sql/numbers/columns.h"

#include <algorithm>
#include <array>
#include <bit>
#include <utility>

#include <arrow/type.h>
#include <arrow/type_traits.h>
#include <fmt/format.h>

#include "sql/exec/text_forms.h"
#include "sql/numbers/rules.h"

namespace penstock::sql::numbers {
namespace {

static_assert(std::endian::native == std::endian::little);

using Limbs = std::array<std::uint64_t, 4>;

WideInteger widen(Int128 value) {
  const std::uint64_t extension = value < 0 ? UINT64_MAX : 0;
  return {value < 0,
          {{static_cast<std::uint64_t>(value), static_cast<std::uint64_t>(value >> 64), extension,
            extension}}};
}

void import_wide(const WideInteger& wide, mpz_class& value) {
  const Limbs limbs = (wide.negative ? wide.bits.negated() : wide.bits).limbs;
  mpz_import(value.get_mpz_t(), limbs.size(), -1, sizeof limbs[0], 0, 0, limbs.data());
  if (wide.negative) value = -value;
}

// The magnitude must fit in 256 bits.
Uint256 twos_complement(const mpz_class& value) {
  Uint256 bits;
  mpz_export(bits.limbs.data(), nullptr, -1, sizeof bits.limbs[0], 0, 0, value.get_mpz_t());
  return value < 0 ? bits.negated() : bits;
}

int scale_of(const Type& type) {
  return is_decimal(type) || is_big(type) ? size_of(type).scale : 0;
}

// The bytes of a value, or of an offset for a wide decimal.
std::size_t width_of(const Type& type) {
  if (is_wide(type)) return Uint256::kBytes;
  return is_big(type) ? sizeof(std::int32_t) : type->byte_width();
}

}  // namespace

NumberReader::NumberReader(const Vector& vector)
    : RawReader(vector), id_(vector.type()->storage_id()), scale_(scale_of(vector.type())) {}

Int128 NumberReader::other_integer(std::int64_t row) const {
  switch (id_) {
    case arrow::Type::BOOL:
      return bit(values_, at(row)) ? 1 : 0;
    case arrow::Type::INT8:
      return load<std::int8_t>(row);
    case arrow::Type::INT16:
      return load<std::int16_t>(row);
    case arrow::Type::INT32:
      return load<std::int32_t>(row);
    case arrow::Type::UINT8:
      return load<std::uint8_t>(row);
    case arrow::Type::UINT16:
      return load<std::uint16_t>(row);
    case arrow::Type::UINT32:
      return load<std::uint32_t>(row);
    default:
      return load<std::uint64_t>(row);
  }
}

WideInteger NumberReader::wide(std::int64_t row) const {
  if (id_ != arrow::Type::FIXED_SIZE_BINARY) return widen(integer(row));
  const auto bits = Uint256::from_big_endian(load<std::array<std::uint8_t, Uint256::kBytes>>(row));
  return {signed_wide_ && bits.sign_bit(), bits};
}

double NumberReader::other_real(std::int64_t row) const {
  if (id_ == arrow::Type::FLOAT) return load<float>(row);
  if (id_ == arrow::Type::STRING) return *double_from_text(text(row));
  if (id_ == arrow::Type::BOOL || arrow::is_integer(id_)) return static_cast<double>(integer(row));
  mpz_class value;
  exact(row, value);
  return nearest_double(value) / real_power_of_ten<double>(scale_);
}

void NumberReader::exact(std::int64_t row, mpz_class& value) const {
  if (id_ == arrow::Type::STRING) {
    std::string digits(text(row));
    if (scale_ > 0) digits.erase(digits.size() - scale_ - 1, 1);
    value.set_str(digits, 10);
  } else if (id_ == arrow::Type::DECIMAL128) {
    import_wide(widen(load<Int128>(row)), value);
  } else if (id_ == arrow::Type::DECIMAL256) {
    const Uint256 bits{load<Limbs>(row)};
    import_wide({bits.sign_bit(), bits}, value);
  } else {
    import_wide(wide(row), value);
  }
}

void NumberReader::append_text(std::string& out, std::int64_t row) const {
  if (id_ == arrow::Type::STRING) {
    out += text(row);
  } else if (id_ == arrow::Type::DOUBLE) {
    append_double(out, load<double>(row));
  } else if (id_ == arrow::Type::FLOAT) {
    append_float(out, load<float>(row));
  } else if (id_ == arrow::Type::FIXED_SIZE_BINARY || id_ == arrow::Type::UINT64) {
    out += wide(row).to_decimal();
  } else if (arrow::is_integer(id_)) {
    const fmt::format_int digits(static_cast<std::int64_t>(integer(row)));
    out.append(digits.data(), digits.size());
  } else {
    mpz_class value;
    exact(row, value);
    append_scaled(out, value, scale_);
  }
}

std::string_view NumberReader::text(std::int64_t row) const {
  const auto* offsets = reinterpret_cast<const std::int32_t*>(values_) + at(row);
  return {characters_ + offsets[0], static_cast<std::size_t>(offsets[1] - offsets[0])};
}

ScaledReader::ScaledReader(const Vector& vector, int scale, Rounding rounding)
    : reader_(vector),
      rescale_(reader_.scale(), scale, rounding),
      constant_(vector.is_constant()) {}

const mpz_class& ScaledReader::operator[](std::int64_t row) {
  if (!loaded_) {
    reader_.exact(row, value_);
    rescale_(value_);
    loaded_ = constant_;
  }
  return value_;
}

NumberWriter::NumberWriter(const Type& type, std::int64_t size)
    : RawWriter(type, size, (size + 1) * width_of(type)),
      id_(type->storage_id()),
      width_(width_of(type)),
      scale_(scale_of(type)) {
  if (is_integer(type)) {
    const Int128 count = Int128{1} << (8 * width_);
    least_ = arrow::is_signed_integer(id_) ? -count / 2 : 0;
    most_ = least_ + count - 1;
  } else if (is_wide(type)) {
    const mpz_class count = mpz_class(1) << (8 * width_);
    if (is_int256(*type)) exact_least_ = -count / 2;
    exact_most_ = exact_least_ + count - 1;
  } else if (!is_floating(type)) {
    exact_most_ = power_of_ten(size_of(type).precision) - 1;
    exact_least_ = -exact_most_;
  }
}

void NumberWriter::append_null() {
  mark_null();
  if (id_ == arrow::Type::STRING) {
    end_text();
  } else {
    ++row_;
  }
}

void NumberWriter::append_real(double value) {
  if (id_ == arrow::Type::DOUBLE) {
    store(&value, sizeof value);
  } else {
    const auto narrow = static_cast<float>(value);
    store(&narrow, sizeof narrow);
  }
}

bool NumberWriter::append_exact(const mpz_class& value) {
  if (arrow::is_integer(id_)) {
    if (value.fits_slong_p()) return append_integer(value.get_si());
    return value.fits_ulong_p() && append_integer(value.get_ui());
  }
  if (value < exact_least_ || value > exact_most_) return false;
  if (id_ == arrow::Type::STRING) {
    append_scaled(characters_, value, scale_);
    end_text();
  } else if (id_ == arrow::Type::FIXED_SIZE_BINARY) {
    store(twos_complement(value).to_big_endian().data(), Uint256::kBytes);
  } else {
    store(twos_complement(value).limbs.data(), std::min(width_, Uint256::kBytes));
  }
  return true;
}

void NumberWriter::end_text() {
  const auto offset = static_cast<std::int32_t>(characters_.size());
  std::memcpy(values_.data() + (++row_ * sizeof offset), &offset, sizeof offset);
}

}  // namespace penstock::sql::numbers
