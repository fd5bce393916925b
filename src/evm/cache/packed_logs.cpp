#include "evm/cache/packed_logs.h"

#include <algorithm>
#include <array>
#include <cstring>

#include "base/text/lanes.h"
#include "evm/cache/packing.h"

// Writing the bytes costs a first run more than finding them, so they are few. Each value of a log
// begins with its form:
//   kRepeated, and the slot in which an earlier value lies;
//   kVerbatim, and its text;
//   kHex plus its number of leading runs of zeros, and its other digits as bytes.
namespace penstock::evm {
namespace {

enum Form : std::uint8_t { kRepeated, kVerbatim, kHex };

constexpr std::string_view kRunOfZeros = "00000000";
constexpr std::size_t kMostRuns = 8;
constexpr std::size_t kSlots = 256;
constexpr std::ptrdiff_t kLogsAhead = 4;
constexpr std::size_t kUsualLogBytes = 80;
constexpr std::size_t kMostFramingBytes = 160;  // A log's numbers, forms and sizes.

// The last characters, which tell most hashes and addresses apart.
std::uint64_t tag_of(std::string_view text) {
  constexpr std::uint64_t kLowerCase = 0x2020202020202020;  // As hex is unpacked.
  std::uint64_t tag = 0;
  if (text.size() >= sizeof tag) std::memcpy(&tag, text.end() - sizeof tag, sizeof tag);
  return tag | kLowerCase;
}

std::size_t slot_of(std::uint64_t tag) {
  constexpr std::uint64_t kFibonacci = 0x9e3779b97f4a7c15;
  return (tag * kFibonacci) >> 56U;
}

// The reply that holds the text is larger than the processor's cache.
void prefetch(const EventLog& log) {
  for (const std::string_view text : {log.transaction_hash, log.address, log.data, log.topics[0],
                                      log.topics[1], log.topics[2], log.topics[3]}) {
    __builtin_prefetch(text.begin());
    __builtin_prefetch(text.end());
  }
}

class LogPacker {
 public:
  explicit LogPacker(char* out) : out_(out) {}

  static std::size_t most_bytes_of(const EventLog& log) {
    std::size_t bytes = kMostFramingBytes + log.block_hash.size() + log.transaction_hash.size() +
                        log.address.size() + log.data.size();
    for (const std::string_view topic : log.topics) bytes += topic.size();
    return bytes;
  }

  // A log begins with twice the number of its topics, plus one if its block's fields follow.
  void add(const EventLog& log, bool has_block) {
    number(static_cast<std::int64_t>(2 * log.topic_count) + (has_block ? 1 : 0));
    if (has_block) {
      number(log.block_number);
      number(log.block_timestamp);
      value(log.block_hash);
    }
    number(log.log_index);
    number(log.transaction_index);
    value(log.transaction_hash);
    value(log.address);
    value(log.data);
    for (std::size_t i = 0; i < log.topic_count; ++i) value(log.topics[i]);
  }

  char* end() const { return out_; }

 private:
  struct Slot {
    std::uint64_t tag = 0;  // So that a miss need not read the text.
    std::string_view text;
  };

  void number(std::int64_t count) { out_ = write_number(out_, count); }

  void value(std::string_view text) {
    const std::uint64_t tag = tag_of(text);
    Slot& slot = slots_[slot_of(tag)];
    if (slot.tag == tag && lanes::equal(slot.text, text)) {
      number(kRepeated);
      number(static_cast<std::int64_t>(slot_of(tag)));
      return;
    }
    slot = {tag, text};
    if (text.starts_with("0x") && hex(text.substr(2))) return;
    number(kVerbatim);
    number(std::ssize(text));
    out_ = std::ranges::copy(text, out_).out;
  }

  bool hex(std::string_view digits) {
    std::size_t runs = 0;
    for (; runs < kMostRuns && digits.starts_with(kRunOfZeros); ++runs)
      digits.remove_prefix(kRunOfZeros.size());
    const std::size_t size = digits.size() / 2;
    char* bytes = write_number(out_, static_cast<std::int64_t>(kHex + runs));
    bytes = write_number(bytes, static_cast<std::int64_t>(size));
    if (!decode_hex(digits, {reinterpret_cast<std::uint8_t*>(bytes), size})) return false;
    out_ = bytes + size;
    return true;
  }

  char* out_;
  std::array<Slot, kSlots> slots_;
};

class LogUnpacker {
 public:
  LogUnpacker(std::string_view content, std::pmr::memory_resource& store)
      : in_(content), store_(store) {}

  bool has_more() const { return in_.has_more(); }

  // `log` is the one before. False if the content is damaged.
  bool read(EventLog& log) {
    const auto start = static_cast<std::size_t>(in_.number());
    log.topic_count = start / 2;
    if (log.topic_count > kMaxTopics) return false;
    if (start % 2 == 1) {
      log.block_number = in_.number();
      log.block_timestamp = in_.number();
      log.block_hash = value();
    }
    log.log_index = in_.number();
    log.transaction_index = in_.number();
    log.transaction_hash = value();
    log.address = value();
    log.data = value();
    log.topics = {};
    for (std::size_t i = 0; i < log.topic_count; ++i) log.topics[i] = value();
    return !in_.is_broken();
  }

 private:
  std::string_view value() {
    const auto form = static_cast<std::size_t>(in_.number());
    if (form == kRepeated) return slots_[static_cast<std::size_t>(in_.number()) % kSlots];
    const std::string_view text = form == kVerbatim ? in_.text() : hex(form - kHex, in_.text());
    return slots_[slot_of(tag_of(text))] = text;
  }

  std::string_view hex(std::size_t runs, std::string_view bytes) {
    const std::size_t prefix = 2 + (std::min(runs, kMostRuns) * kRunOfZeros.size());
    const std::size_t size = prefix + (2 * bytes.size());
    auto* text = static_cast<char*>(store_.allocate(size, 1));
    encode_hex(bytes_of(bytes), std::fill_n(text, prefix, '0'));
    text[1] = 'x';
    return {text, size};
  }

  Unpacker in_;
  std::pmr::memory_resource& store_;
  std::array<std::string_view, kSlots> slots_;
};

}  // namespace

void pack_logs(std::span<const EventLog> logs, std::string& out) {
  std::size_t most_bytes = 0;
  for (const EventLog& log : logs) most_bytes += LogPacker::most_bytes_of(log);
  out.clear();
  out.resize_and_overwrite(most_bytes, [&](char* start, std::size_t /*size*/) {
    LogPacker packer(start);
    const EventLog* before = nullptr;
    for (const EventLog& log : logs) {
      if (&logs.back() - &log >= kLogsAhead) prefetch((&log)[kLogsAhead]);
      packer.add(log, before == nullptr || before->block_number != log.block_number ||
                          before->block_timestamp != log.block_timestamp);
      before = &log;
    }
    return static_cast<std::size_t>(packer.end() - start);
  });
}

Result<std::vector<EventLog>> unpack_logs(std::string_view content,
                                          std::pmr::memory_resource& store) {
  std::vector<EventLog> logs;
  logs.reserve(content.size() / kUsualLogBytes);
  LogUnpacker in(content, store);
  for (EventLog log; in.has_more(); logs.push_back(log)) {
    if (!in.read(log)) return damaged_entry();
  }
  return logs;
}

}  // namespace penstock::evm
