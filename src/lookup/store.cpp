#include "lookup/store.h"

namespace penstock::lookup {

std::unexpected<Error> taken_over() {
  return fail("another copy of this pipeline has started and taken over",
              "run one copy of a pipeline at a time; give different pipelines different names");
}

std::unexpected<Error> progress_lost() {
  return std::unexpected(
      Error{.message =
                "its stored position is not the one last committed, as after a failover or restore",
            .retry = Retry::kResume});
}

}  // namespace penstock::lookup
