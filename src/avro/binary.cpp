#include "avro/binary.h"

#include <bit>
#include <utility>

#include "sql/numbers/exact.h"

namespace penstock::avro {

static_assert(std::endian::native == std::endian::little, "floats are copied as they are");

void write_long(std::string& out, std::int64_t value) {
  auto zigzag = (static_cast<std::uint64_t>(value) << 1U) ^ (value < 0 ? UINT64_MAX : 0);
  for (; zigzag >= 0x80U; zigzag >>= 7U) out += static_cast<char>(zigzag | 0x80U);
  out += static_cast<char>(zigzag);
}

void write_bytes(std::string& out, std::string_view bytes) {
  write_long(out, std::ssize(bytes));
  out += bytes;
}

Result<std::int64_t> read_long(std::string_view& in) {
  std::uint64_t zigzag = 0;
  for (unsigned shift = 0; shift < 64; shift += 7) {
    const auto byte = static_cast<std::uint8_t>(TRY(read_fixed(in, 1)).front());
    if (shift == 63 && byte > 1) break;
    zigzag |= std::uint64_t{byte & 0x7fU} << shift;
    if (byte < 0x80U) return static_cast<std::int64_t>((zigzag >> 1U) ^ -(zigzag & 1U));
  }
  return fail("a number has over 64 bits");
}

Result<std::string_view> read_fixed(std::string_view& in, std::int64_t size) {
  if (size < 0) return fail("a length is negative");
  if (std::cmp_greater(size, in.size())) return fail("it ends in the middle of a value");
  const std::string_view taken = in.substr(0, size);
  in.remove_prefix(size);
  return taken;
}

Result<std::string_view> read_bytes(std::string_view& in) {
  const std::int64_t size = TRY(read_long(in));
  return read_fixed(in, size);
}

std::string decimal_bytes(const std::string& digits) {
  mpz_class value(digits, 10);
  const mpz_class magnitude = value < 0 ? mpz_class(-value - 1) : value;
  std::string bytes((mpz_sizeinbase(magnitude.get_mpz_t(), 2) / 8) + 1, '\0');
  if (value < 0) value += mpz_class(1) << (8 * bytes.size());
  const std::size_t used = (mpz_sizeinbase(value.get_mpz_t(), 2) + 7) / 8;
  mpz_export(&bytes[bytes.size() - used], nullptr, 1, 1, 1, 0, value.get_mpz_t());
  return bytes;
}

void append_decimal(std::string& out, std::string_view bytes, int scale) {
  mpz_class value;
  mpz_import(value.get_mpz_t(), bytes.size(), 1, 1, 1, 0, bytes.data());
  if (!bytes.empty() && static_cast<std::uint8_t>(bytes.front()) >= 0x80U)
    value -= mpz_class(1) << (8 * bytes.size());
  sql::numbers::append_scaled(out, value, scale);
}

}  // namespace penstock::avro
