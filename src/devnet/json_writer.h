#pragma once

#include <array>
#include <charconv>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <string>
#include <string_view>

#include "devnet/bytes.h"

namespace penstock::devnet {

// Appends JSON-RPC values to a string. Callers supply the punctuation, so nothing is built twice.
class JsonWriter {
 public:
  explicit JsonWriter(std::string& out) : out_(out) {}

  JsonWriter& raw(std::string_view json) {
    out_ += json;
    return *this;
  }

  // A comma, unless the next value is the first of its array or object.
  JsonWriter& separator() {
    if (out_.back() != '[' && out_.back() != '{') out_ += ',';
    return *this;
  }

  JsonWriter& quantity(std::int64_t value) {
    std::array<char, 24> text{'"', '0', 'x'};
    char* end = std::to_chars(&text[3], &text.back(), value, 16).ptr;
    *end++ = '"';
    return raw({text.data(), end});
  }

  template <std::size_t N>
  JsonWriter& hex(const Bytes<N>& bytes) {
    return raw("\"0x").digits(bytes).raw("\"");
  }

  JsonWriter& address(const Address& bytes, bool as_xdc) {
    return as_xdc ? raw("\"xdc").digits(bytes).raw("\"") : hex(bytes);
  }

  // Most of a reply is these digits; a fixed length and a table make this faster than append_hex.
  template <std::size_t N>
  JsonWriter& digits(const Bytes<N>& bytes) {
    std::array<char, 2 * N> text;
    for (std::size_t i = 0; i < N; ++i) std::memcpy(&text[2 * i], &kDigitPairs[bytes[i]], 2);
    return raw({text.data(), text.size()});
  }

 private:
  static constexpr auto kDigitPairs = [] {
    constexpr std::string_view kDigits = "0123456789abcdef";
    std::array<std::array<char, 2>, 256> pairs{};
    for (std::size_t i = 0; i < pairs.size(); ++i) pairs[i] = {kDigits[i / 16], kDigits[i % 16]};
    return pairs;
  }();

  std::string& out_;
};

}  // namespace penstock::devnet
