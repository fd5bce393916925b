#pragma once

#include <cstddef>
#include <functional>
#include <optional>
#include <stop_token>
#include <variant>

#include "connector/message.h"
#include "connector/sink.h"
#include "engine/history/receipt.h"
#include "engine/plan/plan.h"

namespace penstock::engine {

// Whether only the sinks behind the failed step need to stop.
inline bool holds_sinks(const Error& error) {
  return error.retry == Retry::kNever && error.kind != Error::Kind::kTakenOver;
}

// A Progress together with the rows that it covers, so that a writer never holds half of a step.
struct Delivery {
  std::optional<Rows> rows;
  Progress progress;
  Serials serials;  // By which the rows were judged.
};

using WriterItem = std::variant<Delivery, Rewind>;

// What ends a wait for a writer, which then gives `stopped`.
struct Patience {
  std::stop_token abort;
  std::function<bool()> holds_up_others;  // Asked a few times a second while the writer is stuck.
};

// A sink's writers from one opening of it, as those who send to them see it. Safe to call from
// several threads.
class Writers {
 public:
  virtual ~Writers() = default;

  virtual const SinkNode& node() const = 0;
  virtual const SinkState& opened() const = 0;

  // Waits while that writer's queue is full.
  virtual Result<> send(std::size_t writer, WriterItem item, const Patience& patience) = 0;
  // After rewinds were sent: waits until no orphan can keep out a row of the new fork.
  virtual Result<> finish_rewinds(const SourceNode& source, const Patience& patience,
                                  std::stop_token stop) = 0;
  // A commit hangs, or `finish_rewinds` would wait.
  virtual bool is_blocked() const = 0;
  virtual bool has_backlog() const = 0;

  // They commit what they have been sent, and end.
  virtual void fail(Error error) = 0;
  virtual bool has_failed() const = 0;
};

}  // namespace penstock::engine
