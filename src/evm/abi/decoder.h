#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "evm/abi/types.h"

namespace penstock::evm::abi {

// A decoded value: its word, or the contents of bytes or a string. A dynamic array is one Value
// that holds only its length, followed by its elements; a fixed array or tuple is only its members.
struct Value {
  std::span<const std::uint8_t> bytes;
  std::size_t length = 0;
};

// Checks logs against events and takes them apart. It allocates by a log's real size only, never by
// a length that the log claims. Reuse one for many logs; for one thread.
class Decoder {
 public:
  // Offsets may point at the same bytes many times, so a small log could otherwise decode to a huge
  // value. Compilers use each byte once.
  static constexpr std::size_t kMaxExpansion = 8;

  // `topics` is joined by commas, and starts with the event's own. False if the log is malformed.
  bool decode(const Event& event, std::string_view topics, std::string_view data);
  // The same for a call's arguments or results, as hex.
  bool decode(std::span<const Parameter> parameters, std::string_view data);

  // Of the last log decoded, until the next call.
  std::span<const Value> parameter(std::size_t index) const {
    return std::span(values_).subspan(starts_[index]);
  }

 private:
  bool read_parameters(std::span<const Parameter> parameters, std::string_view data);
  bool read_topics(std::string_view topics);
  bool read_member(const Type& type, std::size_t base, std::size_t head);
  bool read_value(const Type& type, std::size_t at);
  bool read_size(std::size_t at, std::size_t& size);
  bool spend(std::size_t at, std::size_t bytes);
  bool add_word(const Type& type, std::span<const std::uint8_t> word);

  std::vector<std::uint8_t> topics_;
  std::vector<std::uint8_t> data_;
  std::size_t budget_ = 0;
  std::vector<Value> values_;
  std::vector<std::size_t> starts_;
};

// Takes the next value from the front of a parameter's values.
inline const Value& next(std::span<const Value>& values) {
  const Value& first = values.front();
  values = values.subspan(1);
  return first;
}

// The number of elements of an array that starts at the front of `values`.
inline std::size_t take_length(const Type& array, std::span<const Value>& values) {
  return array.size != 0 ? array.size : next(values).length;
}

}  // namespace penstock::evm::abi
