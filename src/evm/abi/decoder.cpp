#include "evm/abi/decoder.h"

#include <algorithm>
#include <array>

#include "base/text/hex.h"
#include "base/text/lanes.h"

namespace penstock::evm::abi {
namespace {

using Kind = Type::Kind;
using Bytes = std::span<const std::uint8_t>;

constexpr std::size_t kTopicCharacters = 2 + (2 * kWordBytes);

// From offset n, it covers the padding of a number of n bytes.
constexpr auto kPaddingMask = [] {
  std::array<char, 2 * kWordBytes> mask{};
  std::ranges::fill_n(mask.begin(), kWordBytes, '\xff');
  return mask;
}();

// Whether the word is a number of `size` bytes, widened as the ABI demands.
inline bool fits(Bytes word, std::size_t size, bool is_signed) {
  const std::size_t padding = kWordBytes - size;
  const std::uint8_t fill = is_signed && word[padding] >= 0x80 ? 0xff : 0;
  const auto strays = [&](std::size_t at) {
    const auto* bytes = reinterpret_cast<const char*>(word.data());
    return (lanes::load(bytes + at) ^ fill) & lanes::load(&kPaddingMask[size + at]);
  };
  return !lanes::any(strays(0) | strays(lanes::kWidth));
}

}  // namespace

bool Decoder::decode(const Event& event, std::string_view topics, std::string_view data) {
  return read_topics(topics) && read_parameters(event.parameters, data);
}

bool Decoder::decode(std::span<const Parameter> parameters, std::string_view data) {
  topics_.resize(kWordBytes);
  return read_parameters(parameters, data);
}

bool Decoder::read_parameters(std::span<const Parameter> parameters, std::string_view data) {
  if (data.starts_with("0x")) data.remove_prefix(2);
  data_.resize(data.size() / 2);
  if (!decode_hex(data, data_)) return false;
  budget_ = kMaxExpansion * data_.size();
  values_.clear();
  starts_.clear();

  std::size_t topic = kWordBytes;
  std::size_t head = 0;
  for (const Parameter& parameter : parameters) {
    starts_.push_back(values_.size());
    if (parameter.indexed) {
      if (topic == topics_.size()) return false;
      if (!add_word(parameter.type, Bytes(topics_).subspan(topic, kWordBytes))) return false;
      topic += kWordBytes;
    } else {
      if (!read_member(parameter.type, 0, head)) return false;
      head += parameter.type.head_bytes;
    }
  }
  return topic == topics_.size();
}

bool Decoder::read_topics(std::string_view topics) {
  constexpr std::size_t kStride = kTopicCharacters + 1;
  if ((topics.size() + 1) % kStride != 0) return false;
  const std::size_t count = (topics.size() + 1) / kStride;
  topics_.resize(count * kWordBytes);
  for (std::size_t i = 0; i < count; ++i) {
    const std::string_view topic = topics.substr(i * kStride, kTopicCharacters);
    if (!topic.starts_with("0x") || (i > 0 && topics[(i * kStride) - 1] != ',') ||
        !decode_hex(topic.substr(2), std::span(topics_).subspan(i * kWordBytes, kWordBytes))) {
      return false;
    }
  }
  return true;
}

// A dynamic member's head holds its offset from `base`, the start of the enclosing members.
bool Decoder::read_member(const Type& type, std::size_t base, std::size_t head) {
  if (!type.is_dynamic) return read_value(type, head);
  std::size_t offset = 0;
  return read_size(head, offset) && read_value(type, base + offset);
}

bool Decoder::read_value(const Type& type, std::size_t at) {
  if (type.is_one_word()) {
    return spend(at, kWordBytes) && add_word(type, Bytes(data_).subspan(at, kWordBytes));
  }
  if (type.kind == Kind::kTuple) {
    std::size_t head = at;
    for (const Parameter& member : type.members) {
      if (!read_member(member.type, at, head)) return false;
      head += member.type.head_bytes;
    }
    return true;
  }

  std::size_t length = type.size;
  if (length == 0) {
    if (!read_size(at, length)) return false;
    at += kWordBytes;
  }
  if (type.kind != Kind::kArray) {
    // Padding is not demanded: old compilers left it out.
    if (!spend(at, length)) return false;
    values_.push_back({Bytes(data_).subspan(at, length)});
    return true;
  }
  if (type.size == 0) values_.push_back({.length = length});
  const Type& element = type.members.front().type;
  for (std::size_t i = 0; i < length; ++i) {
    if (!read_member(element, at, at + (i * element.head_bytes))) return false;
  }
  return true;
}

// Reads an offset or a length, neither of which can exceed the data's size.
bool Decoder::read_size(std::size_t at, std::size_t& size) {
  if (!spend(at, kWordBytes)) return false;
  const Bytes word = Bytes(data_).subspan(at, kWordBytes);
  if (!fits(word, sizeof(std::uint32_t), false)) return false;
  size = 0;
  for (const std::uint8_t byte : word.last(sizeof(std::uint32_t))) size = (size << 8U) | byte;
  return size <= data_.size();
}

bool Decoder::spend(std::size_t at, std::size_t bytes) {
  if (at > data_.size() || bytes > data_.size() - at || bytes > budget_) return false;
  budget_ -= bytes;
  return true;
}

// Stray bits beside an address or fixed bytes are dropped, as the EVM drops them. A number with any
// would have two readings, so it is malformed.
bool Decoder::add_word(const Type& type, Bytes word) {
  constexpr std::size_t kAddressBytes = 20;
  if (type.is_number() && !fits(word, type.size / 8, type.kind == Kind::kSigned)) return false;
  if (type.kind == Kind::kBool && (!fits(word, 1, false) || word.back() > 1)) return false;
  if (type.kind == Kind::kAddress) word = word.last(kAddressBytes);
  if (type.kind == Kind::kFixedBytes) word = word.first(type.size);
  values_.push_back({word});
  return true;
}

}  // namespace penstock::evm::abi
