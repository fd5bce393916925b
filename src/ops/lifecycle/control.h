#pragma once

#include <chrono>
#include <cstdint>
#include <functional>
#include <set>
#include <string>
#include <string_view>
#include <utility>

#include "base/environment.h"
#include "base/error.h"
#include "base/private_file.h"
#include "ops/lifecycle/pipeline_folder.h"
#include "ops/lifecycle/pipeline_status.h"
#include "ops/lifecycle/supervisor.h"

namespace penstock::ops::lifecycle {

// Takes a line for the user.
using Tell = std::function<void(std::string_view)>;

// The other pipelines whose positions a definition would adopt, unless it started over.
using FindAdopted = std::function<Result<std::set<std::string>>(const Definition&)>;

// The right to change one pipeline, which one process has at a time.
class Control {
 public:
  // Waits for its turn. `environment` must outlive it.
  static Result<Control> take(const PipelineFolder& place, const Environment& environment,
                              Tell tell);

  // `check` validates the definition, before anything is changed.
  Result<> apply(const Definition& definition, bool replaces_job, const CheckDefinition& check,
                 const FindAdopted& find_adopted);
  // After a rebuild's swap: the pipeline goes on from its positions, even if it is a job.
  Result<> replace(const Definition& definition);
  Result<> pause();
  // `check` is used only if a supervisor has to be started from this process.
  Result<> resume(const CheckDefinition& check);
  Result<> restart(bool clear_state, const CheckDefinition& check);
  Result<> remove();

 private:
  Control(PipelineFolder place, const Environment& environment, Tell tell, FileLock lock)
      : place_(std::move(place)),
        environment_(&environment),
        tell_(std::move(tell)),
        lock_(std::move(lock)) {}

  // Returns once the supervisor has carried it out, or there is none.
  Result<DesiredState> give(Wish wish, bool clear_state = false);
  Result<> launch(const DesiredState& order);
  Result<> check_address(const std::string& listen) const;

  PipelineFolder place_;
  const Environment* environment_;
  Tell tell_;
  FileLock lock_;
};

// Waits until the pipeline runs or has completed, telling what holds it up.
Result<PipelineStatus> await_running(const PipelineFolder& place, std::chrono::seconds patience,
                                     const Tell& tell);

}  // namespace penstock::ops::lifecycle
