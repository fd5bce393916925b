#include "lookup/store.h"

namespace penstock::lookup {

namespace {

constexpr std::string_view kTakenOver = "taken over";

}  // namespace

std::unexpected<Error> taken_over() {
  return std::unexpected(Error{
      .message = "another copy of this pipeline has started and taken over",
      .hint = "run one copy of a pipeline at a time; give different pipelines different names",
      .code = std::string(kTakenOver)});
}

bool is_taken_over(const Error& error) { return error.code == kTakenOver; }

std::unexpected<Error> progress_lost() {
  return std::unexpected(
      Error{.message =
                "its stored position is not the one last committed, as after a failover or restore",
            .retry = Retry::kResume});
}

}  // namespace penstock::lookup
