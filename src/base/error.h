#pragma once

#include <cstdint>
#include <expected>
#include <string>
#include <type_traits>
#include <utility>
#include <vector>

#include <arrow/result.h>
#include <arrow/status.h>

namespace penstock {

// What repeating the failed step can achieve. Decided once, where the error arises.
enum class Retry : std::uint8_t {
  kNever,    // Bad data, bad settings or missing rights: repeating only hides the cause.
  kBackoff,  // An outage or overload: wait, reconnect and repeat.
  kResume,   // The other side lost what it had confirmed: start again from what it now holds.
  kStopped,  // Not a fault: the caller asked to stop.
};

// Secrets and endpoint keys never go into any of these fields.
struct Error {
  // For callers that act on one failure in particular. They never go by its text.
  enum class Kind : std::uint8_t {
    kOther,
    kTakenOver,      // A newer copy of the pipeline has the position.
    kTakenInPart,    // The destination refused rows, and may have kept some.
    kRowRejected,    // The destination refused a row, and has kept nothing of the commit.
    kRaised,         // By RAISE in PL/pgSQL, whose SQLSTATE can be any.
    kRefused,        // A node refuses its service.
    kNoReceipts,     // A node answered, but not with receipts.
    kNoBlock,        // A node lacks a block, which may be an orphan.
    kReadAgain,      // The rows are in doubt, so running them again as they are will not do.
    kOtherEndpoint,  // A reader is to leave an endpoint that has not failed it.
    kInvalidPattern,
  };

  std::string message;
  std::string hint;  // The remedy, if one is known.
  Retry retry = Retry::kNever;
  std::vector<std::string> context;  // Innermost first.
  std::string code;                  // The other side's own code, such as a SQLSTATE.
  Kind kind = Kind::kOther;

  Error during(std::string step) &&;
  // "outer: inner: message", then the hint on a line of its own.
  std::string describe() const;
};

template <class T = void>
using Result = std::expected<T, Error>;

std::unexpected<Error> fail(std::string message, std::string hint = {});
std::unexpected<Error> fail_for_now(std::string message, std::string hint = {});
std::unexpected<Error> stopped();
std::unexpected<Error> taken_over();

// Adds context to a failure; `step` returns the text and is called only then.
template <class T, class Step>
Result<T> during(Result<T> result, Step&& step) {
  if (result) return result;
  return std::unexpected(std::move(result).error().during(std::forward<Step>(step)()));
}

// It moves nothing: GCC takes a Result that was moved twice for one that is not initialised.
template <class T>
Result<T>&& to_result(Result<T>&& result) {
  return std::move(result);
}

inline Result<> to_result(const arrow::Status& status) {
  if (status.ok()) return {};
  return fail(status.message());
}

template <class T>
Result<T> to_result(arrow::Result<T> result) {
  if (result.ok()) return std::move(result).ValueUnsafe();
  return fail(result.status().message());
}

}  // namespace penstock

// Yields the value of a Result, arrow::Result or arrow::Status, or returns its error.
#define TRY(...) PENSTOCK_TRY_AS(PENSTOCK_JOIN(tried_, __COUNTER__), __VA_ARGS__)

#define PENSTOCK_JOIN_NOW(left, right) left##right
#define PENSTOCK_JOIN(left, right) PENSTOCK_JOIN_NOW(left, right)
// NOLINTBEGIN(bugprone-macro-parentheses): `name` is declared here.
#define PENSTOCK_TRY_AS(name, ...)                                                  \
  ({                                                                                \
    auto PENSTOCK_JOIN(name, _as_given) = (__VA_ARGS__);                            \
    auto&& name = ::penstock::to_result(std::move(PENSTOCK_JOIN(name, _as_given))); \
    if (!name) return std::unexpected(std::move(name).error());                     \
    *std::move(name);                                                               \
  })
// NOLINTEND(bugprone-macro-parentheses)
