#pragma once

// The test cases of each template. `sink` names the one whose rows they expect, and `addresses` are
// those of --address.

#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "ops/scaffold/event_queries.h"
#include "ops/scaffold/samples.h"

namespace penstock::ops {

using SampleCases = std::vector<SampleCase>;
using GivenAddresses = std::span<const std::string>;

SampleCases wallet_cases(const std::string& sink);
SampleCases token_cases(const std::string& sink);
SampleCases balance_cases(const std::string& sink, GivenAddresses tokens);
SampleCases deposit_cases(const std::string& sink, GivenAddresses tokens, std::string_view coin);

// A contract whose logs a pipeline keeps.
struct Emitter {
  std::string address;
  std::string creation;          // The row of its factory's log, if it has a factory.
  std::string joined;            // What each of its rows gets from that, as entries of a map.
  std::string key_of;            // The table that must list it, if no such row can be made up.
  bool is_any_contract = false;  // No other's logs are dropped.
};

Emitter emitter_among(GivenAddresses addresses);

// Each table has the sink at its place. Without tables, the one sink keeps every log.
SampleCases event_cases(std::span<const std::string> sinks, std::span<const EventTable> tables,
                        const Emitter& emitter);
SampleCases candle_cases(const std::string& sink, const evm::abi::Event& swap, const Emitter& pool);

}  // namespace penstock::ops
