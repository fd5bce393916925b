#include "evm/abi/text_form.h"

#include "base/text/hex.h"
#include "base/text/text.h"
#include "base/wide/wide_text.h"

namespace penstock::evm::abi {
namespace {

using Kind = Type::Kind;

void append_number(std::string& out, const Type& type, const Value& value) {
  const Uint256 bits = Uint256::from_big_endian(value.bytes.first<kWordBytes>());
  const bool is_negative = type.kind == Kind::kSigned && bits.sign_bit();
  if (is_negative) out += '-';
  const std::size_t start = out.size();
  append_decimal(out, is_negative ? bits.negated() : bits);
  if (type.decimals == 0) return;
  const std::size_t digits = out.size() - start;
  if (digits <= type.decimals) out.insert(start, type.decimals + 1 - digits, '0');
  out.insert(out.size() - type.decimals, ".");
}

}  // namespace

void append_text_form(std::string& out, const Parameter& parameter,
                      std::span<const Value>& values) {
  if (parameter.is_hashed()) return append_hex(out, next(values).bytes);
  const Type& type = parameter.type;
  switch (type.kind) {
    case Kind::kUnsigned:
    case Kind::kSigned:
      return append_number(out, type, next(values));
    case Kind::kAddress:
      return append_hex(out += "0x", next(values).bytes);
    case Kind::kBool:
      out += next(values).bytes.back() != 0 ? "true" : "false";
      return;
    case Kind::kFixedBytes:
    case Kind::kBytes:
      return append_hex(out, next(values).bytes);
    case Kind::kString: {
      const auto bytes = next(values).bytes;
      out += repair_utf8({reinterpret_cast<const char*>(bytes.data()), bytes.size()});
      return;
    }
    case Kind::kArray:
    case Kind::kTuple: {
      const bool is_array = type.kind == Kind::kArray;
      const std::size_t count = is_array ? take_length(type, values) : type.members.size();
      out += is_array ? '[' : '(';
      for (std::size_t i = 0; i < count; ++i) {
        if (i > 0) out += ',';
        append_text_form(out, type.members[is_array ? 0 : i], values);
      }
      out += is_array ? ']' : ')';
    }
  }
}

}  // namespace penstock::evm::abi
