#pragma once

#include <cstdint>
#include <stop_token>
#include <string>
#include <string_view>

#include "devnet/json_reader.h"
#include "devnet/node.h"

namespace penstock::devnet {

enum class Code : std::int16_t {
  kParseError = -32'700,
  kInvalidRequest = -32'600,
  kMethodNotFound = -32'601,
  kInvalidParams = -32'602,
  kServerError = -32'000,
  kLimitExceeded = -32'005,
  kReverted = 3,
  kNullRound = 12,  // Filecoin's.
};

// What all calls of one request share.
struct Caller {
  Node& node;
  Manner manner;
  std::stop_token stop;
};

// Appends a reply's "error" member.
void append_error(std::string& out, Code code, std::string_view message);

// Runs a method, and appends the members of its reply that follow the id.
void append_outcome(std::string& out, const Caller& caller, std::string_view method,
                    const Json& params);

}  // namespace penstock::devnet
