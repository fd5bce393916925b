#pragma once

// A position belongs to its destination, not to the names in the file. A sink whose pipeline,
// source or own name has changed adopts it, and where that is in doubt the start is refused.

#include <set>
#include <span>
#include <stop_token>
#include <string>

#include "engine/start/preflight.h"

namespace penstock::engine {

// Fails if the pipeline's name is that of another file, with which it shares no destination.
Result<> check_name_is_its_own(const Plan& plan, std::span<const CheckedSink> sinks);

// Sets the `adoption` of each sink that needs one, and the `state` that it will then have.
Result<> plan_adoptions(const Plan& plan, const BoundsBySource& all_bounds, bool clear_state,
                        std::span<CheckedSink> sinks, std::stop_token stop);

// Whether one of `sinks` is the one that stored the position, which `finder` found.
bool is_in_file(const StoredSink& stored, const CheckedSink& finder, const Plan& plan,
                std::span<const CheckedSink> sinks);

// The names that the pipeline has had since it last got as far as storing its sinks' state.
std::set<std::string> former_names(const Plan& plan, std::span<const CheckedSink> sinks);

// For the log.
std::string describe(const Adoption& adoption, const Plan& plan, const SinkNode& sink);

}  // namespace penstock::engine
