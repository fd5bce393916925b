#pragma once

#include <cstddef>
#include <deque>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "connector/sink.h"
#include "sinks/outbox/outbox_sink.h"
#include "sinks/outbox/state_store.h"

namespace penstock::sinks::outbox {

// Writes each commit down, sends it, and only then moves the position. A commit that is repeated
// goes on at the chunk that failed.
class Writer final : public SinkWriter {
 public:
  // What it needs of its sink.
  struct Services {
    // Makes the destination ready, and may be called again.
    std::function<Result<>(std::stop_token)> prepare;
    std::function<Result<>(std::int64_t letter, std::stop_token)> finish_offer;
    std::string sink;
  };

  Writer(StateStore& state_store, std::size_t index, Options options, std::vector<std::string> key,
         std::unique_ptr<Sender> sender, Services services);

  Checkpoint arrived() override;
  Result<> begin(std::stop_token stop) override;
  Result<> commit(const Commit& commit, std::stop_token stop) override;
  Result<bool> recover(const Commit& commit, std::stop_token stop) override;

 private:
  Result<> stage_and_send(const std::function<Result<StateStore::InTheWay>()>& stage,
                          std::stop_token stop);
  Result<> send_outbox(std::stop_token stop);
  Result<> send_final_rows(const Commit& commit, std::stop_token stop);
  Result<> send(Chunk chunk, std::stop_token stop);

  StateStore& state_store_;
  std::size_t index_;
  Options options_;
  std::vector<std::string> key_;
  std::unique_ptr<Sender> sender_;
  Services services_;
  // While the outbox may have rows: those with a higher number have surely not arrived.
  std::optional<std::int64_t> tried_through_;
  std::int64_t arrived_through_ = 0;         // Of the outbox's rows; their numbers only rise.
  std::optional<std::deque<Chunk>> unsent_;  // Of a commit that bypasses the outbox.
};

}  // namespace penstock::sinks::outbox
