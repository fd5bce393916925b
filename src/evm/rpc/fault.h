#pragma once

#include <chrono>
#include <cstdint>
#include <optional>
#include <string>

namespace penstock::evm {

// Why a call has no result.
struct Fault {
  enum class Kind : std::uint8_t {
    kUnknown,     // Includes timeouts and malformed replies. Asking for less may help.
    kUnanswered,  // The reply answers other calls, but not this one.
    kTooWide,     // Too many blocks or results.
    kBatchTooLarge,
    kFilterTooLarge,  // Too many addresses or topics.
    kRateLimited,
    kBehind,  // The node has no such block, at least not yet.
    kDenied,
    kPruned,
    kDisabled,
    kReverted,  // The contract failed, which is the answer to its call.
  };

  Kind kind = Kind::kUnknown;
  std::string message;  // May echo the endpoint's key: show it only through RpcClient::error_for.
  std::int64_t code = 0;
  bool is_only_status = false;  // The reply was no JSON-RPC error.
  std::optional<std::int64_t> suggested_blocks;
  std::chrono::milliseconds retry_after{0};
};

// Classifies a JSON-RPC error by `text`, its message followed by its data. Codes decide little,
// because providers give one code several meanings.
Fault classify_error(std::int64_t code, std::string text);

}  // namespace penstock::evm
