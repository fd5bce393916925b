#pragma once

#include <functional>
#include <memory>
#include <stop_token>
#include <vector>

#include "connector/rebuild.h"
#include "sinks/postgres/setup/sink_setup.h"

namespace penstock::sinks::pg {

// A sink as its file gives it.
struct RebuiltSink {
  Request request;
  Destination to;
};

using MakeSink = std::function<std::unique_ptr<connector::Sink>(Request, Destination)>;

// These are the methods of connector::Rebuildable.
Result<connector::Rebuildable::Stage> stage_of(const RebuiltSink& sink, std::stop_token stop);
Result<bool> cancel_rebuild(const RebuiltSink& sink, std::stop_token stop);
Result<std::unique_ptr<connector::Rebuild>> make_rebuild(std::vector<RebuiltSink> sinks,
                                                         MakeSink make_sink);

}  // namespace penstock::sinks::pg
