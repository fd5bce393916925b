#include "lookup/store.h"

namespace penstock::lookup {

std::unexpected<Error> progress_lost() {
  return std::unexpected(
      Error{.message =
                "its stored position is not the one last committed, as after a failover or restore",
            .retry = Retry::kResume});
}

}  // namespace penstock::lookup
