#include "connector/dead_letters.h"

#include <fmt/format.h>

namespace penstock::inline connector {

std::optional<ReplayOutcome> judge_overtaken(const DeadLetter& letter, const Checkpoint& stored) {
  using enum ReplayOutcome::Kind;
  std::optional<ReplayOutcome> outcome;
  for (const auto& [stream, position] : letter.overtaken_by) {
    const std::string newer =
        fmt::format("its key has a newer row, at {} of '{}'", position.unit, stream);
    const auto cursor = stored.find(stream);
    if (cursor == stored.end() || position <= cursor->second.final_through ||
        (stream == letter.stream && position.unit == letter.position.unit)) {
      return ReplayOutcome{kSuperseded, newer};
    }
    outcome = {kWaiting, newer + ", which is not final yet"};
  }
  return outcome;
}

}  // namespace penstock::inline connector
