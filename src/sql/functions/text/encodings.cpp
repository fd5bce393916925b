#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include <absl/strings/escaping.h>
#include <arrow/array/array_base.h>
#include <arrow/array/concatenate.h>
#include <arrow/type.h>
#include <fmt/format.h>
#include <gmpxx.h>

#include "base/text/hex.h"
#include "base/text/text.h"
#include "sql/exec/scalar.h"
#include "sql/functions/text/parameters.h"
#include "sql/functions/text/rows.h"
#include "sql/functions/text/text.h"

namespace penstock::sql::text {
namespace {

using enum Parameter;

// The digits of GMP's bases, in order. Up to base 36 it ignores their case.
constexpr std::string_view kGmpDigits =
    "0123456789ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz";

// Most significant first; none for zero.
std::string big_endian_bytes(const mpz_class& number) {
  std::string bytes((mpz_sizeinbase(number.get_mpz_t(), 2) + 7) / 8, '\0');
  std::size_t size = 0;
  mpz_export(bytes.data(), &size, 1, 1, 1, 0, number.get_mpz_t());
  bytes.resize(size);
  return bytes;
}

std::optional<std::string> from_hex(std::string_view digits) {
  std::string bytes(digits.size() / 2, '\0');
  if (!decode_hex(digits, {reinterpret_cast<std::uint8_t*>(bytes.data()), bytes.size()})) {
    return std::nullopt;
  }
  return bytes;
}

std::string_view without_padding(std::string_view base64) {
  return base64.substr(0, base64.find_last_not_of('=') + 1);
}

std::optional<std::string> from_base64(std::string_view text) {
  std::string bytes;
  if (!absl::Base64Unescape(text, &bytes)) return std::nullopt;
  // Abseil overlooks spaces and stray bits.
  const std::string canonical = absl::Base64Escape(bytes);
  if (text != canonical && text != without_padding(canonical)) return std::nullopt;
  return bytes;
}

std::unexpected<Error> unknown_format(std::string_view format) {
  return fail(fmt::format("there is no encoding named '{}'", format), "use 'hex' or 'base64'");
}

Result<> encode(const Row& row, Output& out) {
  const std::string_view format = row.text_or(1, "hex");
  if (format == "hex") {
    out.append(to_hex(bytes_of(row.text(0))));
  } else if (format == "base64") {
    out.append(without_padding(absl::Base64Escape(row.text(0))));
  } else {
    return unknown_format(format);
  }
  return {};
}

Result<> decode(const Row& row, Output& out) {
  const std::string_view format = row.text(1);
  if (format != "hex" && format != "base64") return unknown_format(format);
  const auto bytes = format == "hex" ? from_hex(row.text(0)) : from_base64(row.text(0));
  if (!bytes) {
    return fail(fmt::format("the text is not valid {}", format),
                format == "hex" ? "give pairs of hex digits with no 0x, or use _gs_hex_to_byte"
                                : "give the standard alphabet, with no spaces or line breaks");
  }
  out.append(*bytes);
  return {};
}

// A misspelt constant format is found before any row is read.
BindFunction codec(const Type& result, const RowFunction& function) {
  return [bind = binder({{kBytes, kText}}, result, each_row(function))](
             Call& call) -> std::optional<Binding> {
    auto binding = bind(call);
    const auto format =
        binding ? constant_of<std::string_view>(*call.arguments()[1]) : std::nullopt;
    if (!format || format == "hex" || format == "base64") return binding;
    const Error error = unknown_format(*format).error();
    return call.error(call.span(1), error.message, error.hint);
  };
}

Result<> hex_to_bytes(const Row& row, Output& out) {
  std::string_view digits = row.text_or(0, "");
  if (digits.starts_with("0x")) digits.remove_prefix(2);
  out.append(from_hex(digits).value_or(""));
  return {};
}

Result<> unhex(const Row& row, Output& out) {
  const std::string_view digits = row.text(0);
  out.append_or_null(digits.size() % 2 == 0 ? from_hex(digits)
                                            : from_hex("0" + std::string(digits)));
  return {};
}

Result<> integer_in_hex(const Row& row, Output& out) {
  out.append(fmt::format("{:x}", static_cast<std::uint64_t>(row.integer(0))));
  return {};
}

Result<> integer_in_binary(const Row& row, Output& out) {
  out.append(fmt::format("{:b}", static_cast<std::uint64_t>(row.integer(0))));
  return {};
}

Result<> convert_base(const Row& row, Output& out) {
  const std::int64_t from = parse_int64(row.text(1)).value_or(0);
  const std::int64_t to = parse_int64(row.text(2)).value_or(0);
  const std::string number = ascii_upper(row.text(0));
  const std::size_t sign = number.starts_with('-') ? 1 : 0;
  if (std::min(from, to) < 2 || std::max(from, to) > 36 || number.size() == sign ||
      number.find_first_not_of(kGmpDigits.substr(0, from), sign) != std::string_view::npos) {
    out.set_null();
  } else {
    out.append(mpz_class(number, static_cast<int>(from)).get_str(static_cast<int>(to)));
  }
  return {};
}

Result<> from_base58(const Row& row, Output& out) {
  constexpr std::string_view kAlphabet =
      "123456789ABCDEFGHJKLMNPQRSTUVWXYZabcdefghijkmnopqrstuvwxyz";
  std::string digits(row.text_or(0, ""));
  for (char& digit : digits) {
    const std::size_t value = kAlphabet.find(digit);
    if (value == std::string_view::npos) return {};
    digit = kGmpDigits[value];
  }
  // Each leading zero digit stands for a zero byte.
  out.append_repeated({"\0", 1}, std::min(digits.find_first_not_of('0'), digits.size()));
  out.append(big_endian_bytes(mpz_class("0" + digits, kAlphabet.size())));
  return {};
}

Result<> reverse_word(const Row& row, Output& out) {
  const std::string_view bytes = row.text(0);
  if (bytes.size() != 32) {
    return fail(fmt::format("reverse_bytes32 needs 32 bytes, not {}", bytes.size()),
                "decode 64 hex digits with _gs_hex_to_byte");
  }
  out.append(std::string(bytes.rbegin(), bytes.rend()));
  return {};
}

Result<Vector> first_not_null(const Invocation& call) {
  arrow::ArrayVector candidates;
  for (const Vector& argument : call.arguments)
    candidates.push_back(TRY(argument.flatten(call.size())));
  std::vector<std::int32_t> slots(call.size());
  for (std::int64_t row = 0; row < call.size(); ++row) {
    std::int64_t chosen = 0;
    while (chosen + 1 < std::ssize(candidates) && call.arguments[chosen].is_null(row)) ++chosen;
    slots[row] = static_cast<std::int32_t>((chosen * call.size()) + row);
  }
  ArrayPtr all = TRY(arrow::Concatenate(candidates));
  return Vector(std::move(all),
                std::make_shared<const std::vector<std::int32_t>>(std::move(slots)));
}

std::optional<Binding> bind_coalesce_meta(Call& call) {
  if (!call.expect_count(1)) return std::nullopt;
  call.keep_literals_exact();
  Type type = call.type(0);
  for (std::size_t i = 1; i < call.size(); ++i) {
    if (Type common = common_type(type, call.type(i))) type = std::move(common);
  }
  for (std::size_t i = 0; i < call.size(); ++i) {
    if (!call.coerce(i, type)) return std::nullopt;
  }
  return Binding{type, first_not_null};
}

}  // namespace

void add_encodings(FunctionRegistry& registry) {
  registry.add({.name = "encode",
                .signature = "encode(text or bytes, format)",
                .description = "The bytes as 'hex', or as 'base64' with no padding.",
                .example = {"encode('hi', 'base64')", R"("aGk")"},
                .bind = codec(arrow::utf8(), encode)});
  registry.add({.name = "decode",
                .signature = "decode(text, format)",
                .description =
                    "The bytes that 'hex' or 'base64' text stands for. Malformed text is an error.",
                .example = {"decode('aGk', 'base64')", R"("6869")"},
                .bind = codec(arrow::binary(), decode)});
  registry.add({.name = "_gs_hex_to_byte",
                .signature = "_gs_hex_to_byte(text)",
                .description = "The bytes that hex digits stand for, with or without 0x. Malformed "
                               "text and NULL give no bytes.",
                .example = {"_gs_hex_to_byte('0xFF00')", R"("ff00")"},
                .bind = binder({{kText}}, arrow::binary(), each_row(hex_to_bytes, 0))});
  registry.add({.name = "_gs_byte_to_hex",
                .signature = "_gs_byte_to_hex(bytes)",
                .description = "The bytes as hex digits, with no 0x.",
                .example = {"_gs_byte_to_hex(unhex('FF00'))", R"("ff00")"},
                .bind = binder({{kBytes}}, arrow::utf8(), each_row(encode))});
  registry.add({.name = "unhex",
                .signature = "unhex(text)",
                .description = "The bytes that hex digits stand for; an odd number gets a leading "
                               "0. NULL for any other character, so also for 0x.",
                .example = {"unhex('fff')", R"("0fff")"},
                .bind = binder({{kText}}, arrow::binary(), each_row(unhex))});
  registry.add(
      {.name = "to_hex",
       .aliases = {"hex"},
       .signature = "to_hex(integer)",
       .description = "The integer in base 16; a negative one as 64 bits of two's complement.",
       .example = {"to_hex(255)", R"("ff")"},
       .bind = binder({{kInteger}}, arrow::utf8(), each_row(integer_in_hex))});
  registry.add(
      {.name = "bin",
       .signature = "bin(integer)",
       .description = "The integer in base 2; a negative one as 64 bits of two's complement.",
       .example = {"bin(5)", R"("101")"},
       .bind = binder({{kInteger}}, arrow::utf8(), each_row(integer_in_binary))});
  registry.add(
      {.name = "_gs_conv_base",
       .signature = "_gs_conv_base(digits, from_base, to_base)",
       .description = "A whole number of any size in another base, from 2 to 36. NULL if a base or "
                      "digit is invalid, so also for 0x.",
       .example = {"_gs_conv_base('de0b6b3a7640000', 16, 10)", R"("1000000000000000000")"},
       .bind = binder({{kText, kAnyAsText, kAnyAsText}}, arrow::utf8(), each_row(convert_base))});
  registry.add(
      {.name = "_gs_from_base58",
       .signature = "_gs_from_base58(text)",
       .description =
           "The bytes that base 58 text stands for. Malformed text and NULL give no bytes.",
       .example = {"_gs_from_base58('15Q')", R"("00ff")"},
       .bind = binder({{kText}}, arrow::binary(), each_row(from_base58, 0))});
  registry.add(
      {.name = "reverse_bytes32",
       .signature = "reverse_bytes32(bytes)",
       .description = "Exactly 32 bytes, in reverse order.",
       .example = {"left(_gs_byte_to_hex(reverse_bytes32(unhex(lpad('0102', 64, '0')))), 6)",
                   R"("020100")"},
       .bind = binder({{kBytes}}, arrow::binary(), each_row(reverse_word))});
  registry.add({.name = "coalesce_meta",
                .signature = "coalesce_meta(value, ...)",
                .description =
                    "The first value that is not NULL. Unlike coalesce, it evaluates all of them.",
                .example = {"coalesce_meta(NULL, unhex('ff'))", R"("ff")"},
                .bind = bind_coalesce_meta});
}

}  // namespace penstock::sql::text
