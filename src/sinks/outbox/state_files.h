#pragma once

// Where the state stores are kept: a database for each sink, target and shard.

#include <memory>
#include <optional>
#include <stop_token>
#include <string>
#include <vector>

#include "connector/sink.h"
#include "sinks/outbox/state_store.h"
#include "state/home.h"

namespace penstock::sinks::outbox {

state::Address address_of_sink(const std::string& pipeline, const std::string& sink,
                               const std::string& target);

Result<std::unique_ptr<Database>> open_state(const state::Home& home, const state::Address& address,
                                             std::stop_token stop);
// Empty if nothing is stored there.
Result<std::optional<OutboxState>> state_in(const state::Home& home, const state::Address& address,
                                            std::stop_token stop);

Result<std::vector<ShardPosition>> overlapping_of(const state::Home& home,
                                                  const state::Address& address,
                                                  std::stop_token stop);
// How far the sinks of its pipeline and shard have come, whether or not the file still has them.
Result<Checkpoint> furthest_beside(const state::Home& home, const state::Address& address,
                                   std::stop_token stop);
// The sinks of its pipeline, and those of others that write to the owner's destination.
Result<std::vector<StoredSink>> sinks_beside(const state::Home& home, const state::Address& address,
                                             const StateStore::Owner& owner, std::stop_token stop);

// Makes the other sink's state store the owner's. A copy that still runs with it is taken over.
Result<> adopt_state_store(const state::Home& home, const state::Address& address,
                           const StateStore::Owner& owner, const Adoption& adoption,
                           std::stop_token stop);

}  // namespace penstock::sinks::outbox
