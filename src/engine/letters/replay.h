#pragma once

#include <functional>
#include <stop_token>

#include "connector/dead_letters.h"
#include "engine/plan/plan.h"

namespace penstock::engine {

// Visits a sink's dead letters, with the store that has each and where that stood.
using LetterVisitor =
    std::function<Result<>(DeadLetterStore&, const DeadLetter&, const Checkpoint& furthest)>;
Result<> for_each_dead_letter(const SinkNode& sink, const LetterVisitor& visit,
                              std::stop_token stop);

Result<std::int64_t> count_dead_letters(Sink& sink, std::stop_token stop);

// Offers each again, unless its block is orphaned. It ends at the first fault that is no row's own.
Result<> replay_dead_letters(
    const Plan& plan, const SinkNode& sink, const RowParser& parse,
    const std::function<void(const DeadLetter&, const ReplayOutcome&)>& report, const Log& log,
    std::stop_token stop);

}  // namespace penstock::engine
