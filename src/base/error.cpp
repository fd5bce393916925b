#include "base/error.h"

#include <ranges>

namespace penstock {

Error Error::during(std::string step) && {
  if (!step.empty()) context.push_back(std::move(step));
  return std::move(*this);
}

std::string Error::describe() const {
  std::string text;
  for (const auto& step : context | std::views::reverse) text += step + ": ";
  text += message;
  if (!hint.empty()) text += "\n  hint: " + hint;
  return text;
}

std::unexpected<Error> fail(std::string message, std::string hint) {
  return std::unexpected(Error{.message = std::move(message), .hint = std::move(hint)});
}

std::unexpected<Error> fail_for_now(std::string message, std::string hint) {
  return std::unexpected(
      Error{.message = std::move(message), .hint = std::move(hint), .retry = Retry::kBackoff});
}

std::unexpected<Error> taken_over() {
  return std::unexpected(Error{
      .message = "another copy of this pipeline has started and taken over",
      .hint = "run one copy of a pipeline at a time; give different pipelines different names",
      .kind = Error::Kind::kTakenOver});
}

std::unexpected<Error> stopped() {
  return std::unexpected(Error{.message = "stopped on request", .retry = Retry::kStopped});
}

}  // namespace penstock
