#include "evm/abi/types.h"

#include <algorithm>
#include <optional>
#include <utility>

#include <fmt/format.h>

#include "base/text/text.h"

namespace penstock::evm::abi {
namespace {

using Kind = Type::Kind;

// Far more than a block's gas can pay for, and small enough that sums of sizes cannot overflow.
constexpr std::size_t kMaxStaticBytes = std::size_t{1} << 26U;

std::optional<std::size_t> size_in(std::string_view digits, std::size_t most,
                                   std::size_t step = 1) {
  const auto size = static_cast<std::size_t>(parse_int64(digits).value_or(0));
  if (size == 0 || size > most || size % step != 0 || digits[0] == '0') return std::nullopt;
  return size;
}

std::optional<Type> number_named(std::string_view name) {
  const bool is_unsigned = name.starts_with('u');
  const std::string_view rest = name.substr(is_unsigned ? 1 : 0);
  Type type{.kind = is_unsigned ? Kind::kUnsigned : Kind::kSigned, .canonical = std::string(name)};
  std::optional<std::size_t> bits;
  std::optional<std::size_t> decimals = 0;
  if (rest.starts_with("int")) {
    bits = size_in(rest.substr(3), 256, 8);
  } else if (const std::size_t x = rest.rfind('x'); rest.starts_with("fixed") && x > 5) {
    bits = size_in(rest.substr(5, x - 5), 256, 8);
    decimals = size_in(rest.substr(x + 1), 80);
  }
  if (!bits || !decimals) return std::nullopt;
  type.size = *bits;
  type.decimals = *decimals;
  return type;
}

std::string canonical_list(const std::vector<Parameter>& parameters) {
  std::string list = "(";
  for (const Parameter& parameter : parameters) {
    if (list.size() > 1) list += ',';
    list += parameter.type.canonical;
  }
  return list += ')';
}

// Completes an array or tuple whose members take `member_bytes` together.
Result<Type> composite(Type type, std::size_t member_bytes) {
  for (const Parameter& member : type.members) {
    type.is_dynamic |= member.type.is_dynamic;
    type.depth = std::max(type.depth, member.type.depth + 1);
  }
  if (type.depth > kMaxTypeDepth) {
    return fail(fmt::format("a type is nested deeper than {} levels", kMaxTypeDepth));
  }
  if (member_bytes > kMaxStaticBytes) {
    return fail(fmt::format("the type {:.100} takes more than {} MiB", type.canonical,
                            kMaxStaticBytes >> 20U));
  }
  type.head_bytes = type.is_dynamic ? kWordBytes : member_bytes;
  return type;
}

}  // namespace

Result<Type> Type::named(std::string_view name) {
  if (name == "uint" || name == "int") return named(fmt::format("{}256", name));
  if (name == "ufixed" || name == "fixed") return named(fmt::format("{}128x18", name));
  if (name == "byte") return named("bytes1");
  const auto plain = [&](Kind of, std::size_t bytes = 0) {
    return Type{.kind = of,
                .canonical = std::string(name),
                .size = bytes,
                .is_dynamic = of == Kind::kBytes || of == Kind::kString};
  };
  if (name == "address") return plain(Kind::kAddress);
  if (name == "bool") return plain(Kind::kBool);
  if (name == "string") return plain(Kind::kString);
  if (name == "bytes") return plain(Kind::kBytes);
  if (name == "function") return plain(Kind::kFixedBytes, 24);
  if (name.starts_with("bytes")) {
    if (const auto bytes = size_in(name.substr(5), kWordBytes)) {
      return plain(Kind::kFixedBytes, *bytes);
    }
  }
  if (auto number = number_named(name)) return *std::move(number);
  return fail(
      fmt::format("'{:.100}' is not a Solidity type", name),
      "write a contract as address, an enum as uint8, and a struct as a tuple of its members");
}

Result<Type> Type::tuple(std::vector<Parameter> members) {
  if (members.empty()) return fail("a tuple has no members");
  std::size_t bytes = 0;
  for (const Parameter& member : members) bytes += member.type.head_bytes;
  Type type{.kind = Kind::kTuple, .canonical = canonical_list(members)};
  type.members = std::move(members);
  return composite(std::move(type), bytes);
}

Result<Type> Type::with_suffixes(std::string_view suffixes) && {
  if (suffixes.empty()) return std::move(*this);
  const std::size_t close = suffixes.find(']');
  std::optional<std::size_t> length;
  if (suffixes[0] == '[' && close != std::string_view::npos) {
    length = close == 1 ? 0 : size_in(suffixes.substr(1, close - 1), kMaxStaticBytes);
  }
  if (!length) return fail(fmt::format("'{:.100}' is not an array size", suffixes));

  const std::size_t bytes = *length * head_bytes;
  Type array{.kind = Kind::kArray,
             .canonical = canonical + std::string(suffixes.substr(0, close + 1)),
             .size = *length,
             .is_dynamic = *length == 0};
  array.members.push_back({.type = std::move(*this)});
  return TRY(composite(std::move(array), bytes)).with_suffixes(suffixes.substr(close + 1));
}

std::string Event::signature() const { return name + canonical_list(parameters); }

std::string Function::signature() const { return name + canonical_list(inputs); }

}  // namespace penstock::evm::abi
