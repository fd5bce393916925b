#pragma once

#include <cstddef>
#include <deque>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "engine/relay/logbook.h"
#include "engine/relay/relay.h"
#include "engine/sink.h"

namespace penstock::engine::relay {

// Writes each commit down, sends it, and only then moves the position. A commit that is repeated
// goes on at the parcel that failed.
class Writer final : public SinkWriter {
 public:
  // `prepare` makes the destination ready, and may be called again.
  Writer(Logbook& logbook, std::size_t index, Options options, std::vector<std::string> key,
         std::unique_ptr<Courier> courier, std::function<Result<>(std::stop_token)> prepare);

  Result<> begin(std::stop_token stop) override;
  Result<> commit(const Commit& commit, std::stop_token stop) override;
  Result<bool> recover(const Commit& commit, std::stop_token stop) override;

 private:
  Result<> send_outbox(std::stop_token stop);
  Result<> send_final_rows(const Commit& commit, std::stop_token stop);
  Result<> send(Parcel parcel, std::stop_token stop);

  Logbook& logbook_;
  std::size_t index_;
  Options options_;
  std::vector<std::string> key_;
  std::unique_ptr<Courier> courier_;
  std::function<Result<>(std::stop_token)> prepare_;
  // While the outbox may have rows: those with a higher number have surely not arrived.
  std::optional<std::int64_t> tried_through_;
  std::optional<std::deque<Parcel>> unsent_;  // Of a commit that bypasses the outbox.
};

}  // namespace penstock::engine::relay
