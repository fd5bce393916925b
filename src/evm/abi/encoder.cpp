#include "evm/abi/encoder.h"

#include <algorithm>

#include <fmt/format.h>

#include "base/text/address.h"
#include "base/text/hex.h"
#include "base/text/text.h"
#include "base/wide/wide_int.h"

namespace penstock::evm::abi {
namespace {

constexpr std::size_t kDigitsOfWord = 2 * kWordBytes;

std::unexpected<Error> misfit(const Type& type, std::string_view text) {
  return fail(fmt::format("'{:.100}' is not of the type {}", text, type.canonical));
}

std::string padded(std::string digits) {
  digits.resize((digits.size() + kDigitsOfWord - 1) / kDigitsOfWord * kDigitsOfWord, '0');
  return digits;
}

Result<std::string> encode_number(const Type& type, std::string_view text) {
  std::string_view digits = trim(text);
  const bool is_negative = digits.starts_with('-');
  if (is_negative) digits.remove_prefix(1);
  // A decimal may be whole.
  if (const std::size_t point = digits.find('.');
      point != std::string_view::npos &&
      digits.find_first_not_of('0', point + 1) == std::string_view::npos) {
    digits = digits.substr(0, point);
  }
  const auto size = digits.starts_with("0x") ? Uint256::from_hex(digits.substr(2))
                                             : Uint256::from_decimal(digits);
  const bool is_signed = type.kind == Type::Kind::kSigned;
  if (!size || type.decimals != 0 || (is_negative && !is_signed)) return misfit(type, text);
  if (const std::size_t bits = type.size - (is_signed ? 1 : 0); bits < 8 * kWordBytes) {
    Uint256 limit;
    limit.limbs[bits / 64] = std::uint64_t{1} << (bits % 64);
    if (is_negative ? *size > limit : *size >= limit) return misfit(type, text);
  }
  return to_hex((is_negative ? size->negated() : *size).to_big_endian());
}

Result<std::string> encode_bytes(const Type& type, std::string_view text) {
  const std::string_view digits = text.substr(text.starts_with("0x") ? 2 : 0);
  const bool is_fixed = type.kind == Type::Kind::kFixedBytes;
  if (digits.size() % 2 != 0 || (is_fixed && digits.size() != 2 * type.size) ||
      std::ranges::any_of(digits, [](char digit) { return hex_digit_value(digit) < 0; })) {
    return misfit(type, text);
  }
  return (is_fixed ? "" : word_of(digits.size() / 2)) + padded(ascii_lower(digits));
}

// Of "[a,b]" or "(a,b)", as event_params has them. A member may be in double quotes.
std::optional<std::vector<Argument>> members_in(std::string_view text) {
  text = trim(text);
  if (!(text.starts_with('[') && text.ends_with(']')) &&
      !(text.starts_with('(') && text.ends_with(')'))) {
    return std::nullopt;
  }
  text = trim(text.substr(1, text.size() - 2));
  std::vector<Argument> members;
  int depth = 0;
  bool is_quoted = false;
  for (std::size_t start = 0, at = 0; !text.empty() && at <= text.size(); ++at) {
    if (at == text.size() || (text[at] == ',' && depth == 0 && !is_quoted)) {
      std::string_view member = trim(text.substr(start, at - start));
      if (member.size() >= 2 && member.starts_with('"') && member.ends_with('"'))
        member = member.substr(1, member.size() - 2);
      members.push_back({std::string(member)});
      start = at + 1;
    } else if (text[at] == '"') {
      is_quoted = !is_quoted;
    } else if (!is_quoted) {
      depth += (text[at] == '[' || text[at] == '(' ? 1 : 0) -
               (text[at] == ']' || text[at] == ')' ? 1 : 0);
    }
  }
  return members;
}

Result<std::string> encode_value(const Type& type, const Argument& argument);

// With one parameter for several arguments, they are an array's elements.
Result<std::string> encode_members(std::span<const Parameter> parameters,
                                   std::span<const Argument> arguments) {
  const auto type_at = [&](std::size_t i) -> const Type& {
    return parameters[std::min(i, parameters.size() - 1)].type;
  };
  std::size_t head_bytes = 0;
  for (std::size_t i = 0; i < arguments.size(); ++i) head_bytes += type_at(i).head_bytes;
  std::string head;
  std::string tail;
  for (std::size_t i = 0; i < arguments.size(); ++i) {
    if (type_at(i).is_dynamic) head += word_of(head_bytes + (tail.size() / 2));
    (type_at(i).is_dynamic ? tail : head) += TRY(encode_value(type_at(i), arguments[i]));
  }
  return head + tail;
}

Result<std::string> encode_composite(const Type& type, const Argument& argument) {
  const auto members = argument.members ? argument.members : members_in(argument.text);
  if (!members) return misfit(type, argument.text);
  const std::size_t size = type.kind == Type::Kind::kTuple ? type.members.size() : type.size;
  if (size != 0 && members->size() != size)
    return fail(fmt::format("{} has {} members, not {}", type.canonical, size, members->size()));
  return (size == 0 ? word_of(members->size()) : "") + TRY(encode_members(type.members, *members));
}

Result<std::string> encode_value(const Type& type, const Argument& argument) {
  using enum Type::Kind;
  if (type.kind == kArray || type.kind == kTuple) return encode_composite(type, argument);
  if (argument.members) return fail(fmt::format("a list is not of the type {}", type.canonical));
  const std::string& text = argument.text;
  if (type.is_number()) return encode_number(type, text);
  if (type.kind == kString) return word_of(text.size()) + padded(to_hex(bytes_of(text)));
  if (type.kind == kAddress) {
    const auto address = address_in(text);
    if (!address) return misfit(type, text);
    return fmt::format("{:0>64}", ascii_lower(address->substr(2)));
  }
  if (type.kind != kBool) return encode_bytes(type, text);
  const bool is_true = equals_ignoring_case(text, "true");
  if (!is_true && !equals_ignoring_case(text, "false")) return misfit(type, text);
  return word_of(is_true ? 1 : 0);
}

}  // namespace

std::string word_of(std::size_t number) { return fmt::format("{:064x}", number); }

Result<std::string> encode(std::span<const Parameter> parameters,
                           std::span<const Argument> arguments) {
  if (arguments.size() != parameters.size()) {
    return fail(fmt::format("the function takes {} argument{}, not {}", parameters.size(),
                            parameters.size() == 1 ? "" : "s", arguments.size()));
  }
  return encode_members(parameters, arguments);
}

}  // namespace penstock::evm::abi
