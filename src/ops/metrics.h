#pragma once

#include <chrono>
#include <string>

#include "engine/monitor/status.h"

namespace penstock::ops {

// A pipeline in the state `error`, which has no run to report on.
struct Failure {
  std::string pipeline;
  bool job = false;
  std::string cause;
  std::chrono::system_clock::time_point time = std::chrono::system_clock::now();
};

// In Prometheus's text format.
std::string metrics_text(const engine::Status& status);
std::string metrics_text(const Failure& failure);

}  // namespace penstock::ops
