#pragma once

// What simulated transactions do with the native coin.

#include <cstdint>
#include <string_view>
#include <vector>

#include "devnet/bytes.h"
#include "devnet/economy.h"
#include "devnet/json_writer.h"

namespace penstock::devnet {

struct Frame {
  std::string_view type = "call";
  Address from{};
  Address to{};
  std::int64_t value = 0;
  bool reverts = false;
  std::vector<Frame> calls;
};

// Each list is sorted, and an empty one allows anyone.
struct TraceFilter {
  std::vector<Address> senders;
  std::vector<Address> recipients;
};

std::int64_t value_of(const Transaction& transaction);
Frame frames_of(const Transaction& transaction, const Economy& economy);

// As geth's callTracer does, for a top frame with this much gas.
void write_nested(JsonWriter& json, const Frame& frame, std::int64_t gas);

// As Erigon's trace_block does: without precompiles, and without the intrinsic gas.
class FlatWriter {
 public:
  FlatWriter(JsonWriter& json, const TraceFilter& filter, std::int64_t room)
      : json_(json), filter_(filter), room_(room) {}

  // `members` are those that name the block and the transaction.
  void write(const Frame& frame, std::int64_t gas, std::string_view members);
  std::int64_t count() const { return count_; }

 private:
  JsonWriter& json_;
  const TraceFilter& filter_;
  std::int64_t room_;
  std::int64_t count_ = 0;
  std::vector<int> path_;
};

}  // namespace penstock::devnet
