#include "sinks/blackhole/blackhole_sink.h"

#include "engine/forgetful_sink.h"

namespace penstock::sinks {

engine::SinkType blackhole_sink() {
  return {.name = "blackhole",
          .make = [](const engine::NodeContext& /*node*/, const engine::SinkInput& input) {
            return engine::forgetful_sink(
                input.own_or_upstream_key(),
                [](const engine::Commit& /*commit*/) -> Result<> { return {}; });
          }};
}

}  // namespace penstock::sinks
