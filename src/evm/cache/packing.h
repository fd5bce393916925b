#pragma once

#include <cstdint>
#include <iterator>
#include <string>
#include <string_view>

#include "base/error.h"
#include "base/text/hex.h"

// The values that cache entries are made of.
namespace penstock::evm {

inline std::unexpected<Error> damaged_entry() {
  return fail("an entry of the chain cache is damaged");
}

// Seven bits to a byte, the lowest first.
template <std::output_iterator<char> Out>
Out write_number(Out out, std::int64_t number) {
  auto rest = static_cast<std::uint64_t>(number);
  for (; rest >= 0x80U; rest >>= 7U) *out++ = static_cast<char>(rest | 0x80U);
  *out++ = static_cast<char>(rest);
  return out;
}

inline void pack_number(std::string& out, std::int64_t number) {
  write_number(std::back_inserter(out), number);
}

inline void pack_text(std::string& out, std::string_view text) {
  pack_number(out, std::ssize(text));
  out += text;
}

// For lower-case text. It takes half the room if it is "0x" and the digits of whole bytes.
inline void pack_hex(std::string& out, std::string_view text) {
  const std::size_t start = out.size();
  if (text.starts_with("0x")) {
    const std::size_t bytes = (text.size() - 2) / 2;
    pack_number(out, static_cast<std::int64_t>(2 * bytes));
    out.resize_and_overwrite(out.size() + bytes, [&](char* all, std::size_t size) {
      auto* place = reinterpret_cast<std::uint8_t*>(all + size - bytes);
      return decode_hex(text.substr(2), {place, bytes}) ? size : start;
    });
  }
  if (out.size() > start) return;
  pack_number(out, (2 * std::ssize(text)) + 1);
  out += text;
}

// Reads them back. Past the end it gives zeros and empty texts, and counts as broken.
class Unpacker {
 public:
  explicit Unpacker(std::string_view bytes) : rest_(bytes) {}

  bool has_more() const { return !rest_.empty(); }
  bool is_broken() const { return is_broken_; }

  std::int64_t number() {
    std::uint64_t value = 0;
    for (unsigned shift = 0; shift < 64 && has_more(); shift += 7) {
      const auto byte = static_cast<std::uint8_t>(take(1).front());
      value |= std::uint64_t{byte & 0x7fU} << shift;
      if (byte < 0x80U) return static_cast<std::int64_t>(value);
    }
    take(rest_.size() + 1);
    return 0;
  }

  std::string_view text() { return take(static_cast<std::size_t>(number())); }

  std::string hex() {
    const auto header = static_cast<std::size_t>(number());
    const std::string_view bytes = take(header / 2);
    return header % 2 == 0 ? "0x" + to_hex(bytes_of(bytes)) : std::string(bytes);
  }

 private:
  std::string_view take(std::size_t count) {
    is_broken_ |= count > rest_.size();
    const std::string_view taken = is_broken_ ? std::string_view() : rest_.substr(0, count);
    rest_.remove_prefix(is_broken_ ? rest_.size() : count);
    return taken;
  }

  std::string_view rest_;
  bool is_broken_ = false;
};

}  // namespace penstock::evm
