#pragma once

#include <functional>
#include <memory>
#include <string>
#include <vector>

#include "engine/sink.h"

namespace penstock::engine {

// A sink that stores no position and hands each commit to `consume`, which all its writers share.
std::unique_ptr<Sink> forgetful_sink(std::vector<std::string> key,
                                     std::function<Result<>(const Commit&)> consume);

}  // namespace penstock::engine
