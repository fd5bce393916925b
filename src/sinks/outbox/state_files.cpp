#include "sinks/outbox/state_files.h"

#include <utility>

#include <fmt/format.h>

#include "config/home.h"
#include "connector/digest.h"
#include "connector/slice.h"
#include "connector/streams.h"

namespace penstock::sinks::outbox {
namespace {

using state::Address;
using state::Home;

constexpr std::string_view kIfDamaged =
    "restore the file, or delete it to have the sink start as a new one";

Result<std::vector<Address>> stored_sinks(const Home& home, std::stop_token stop) {
  return home.list(config::kSinksFolder, std::move(stop));
}

StoredSink::Writes where_it_writes(const OutboxState& other, bool is_of_pipeline,
                                   const StateStore::Owner& owner) {
  using enum StoredSink::Writes;
  if (!other.destination.empty())
    return other.destination == owner.destination ? kHere : kElsewhere;
  // The target tells only a part of the destination, and a webhook has none.
  const bool may_be_here =
      other.target == owner.target && (is_of_pipeline || other.sink == owner.sink);
  return may_be_here ? kUnknown : kElsewhere;
}

}  // namespace

// A sink's name may hold any character.
Address address_of_sink(const std::string& pipeline, const std::string& sink,
                        const std::string& target) {
  return {pipeline,
          fmt::format("{}/{}.sqlite", config::kSinksFolder, digest(sink + '\0' + target))};
}

Result<std::unique_ptr<Database>> open_state(const Home& home, const Address& address,
                                             std::stop_token stop) {
  return home.open(address, kIfDamaged, std::move(stop));
}

Result<std::optional<OutboxState>> state_in(const Home& home, const Address& address,
                                            std::stop_token stop) {
  const auto database = TRY(home.find(address, kIfDamaged, std::move(stop)));
  if (!database) return std::nullopt;
  return database->snapshot([&] { return read_state(*database); });
}

Result<std::vector<ShardPosition>> overlapping_of(const Home& home, const Address& address,
                                                  std::stop_token stop) {
  std::vector<ShardPosition> overlapping;
  for (const Address& other : TRY(stored_sinks(home, stop))) {
    if (other.of_shard(address.shard) != address) continue;
    if (!TRY(shards_overlap(address.shard, other.shard))) continue;
    const auto saved = TRY(state_in(home, other, stop));
    if (!saved || !has_begun(saved->writers.front().confirmed)) continue;
    SinkState state{.origin = saved->origin, .definitions = saved->definitions};
    for (const WriterState& writer : saved->writers) state.writers.push_back(writer.confirmed);
    overlapping.push_back(
        {.shard = other.shard, .state = std::move(state), .incarnation = saved->incarnation});
  }
  return overlapping;
}

Result<Checkpoint> furthest_beside(const Home& home, const Address& address, std::stop_token stop) {
  Checkpoint furthest;
  for (const Address& other : TRY(stored_sinks(home, stop))) {
    if (other.pipeline != address.pipeline || other.shard != address.shard) continue;
    const auto saved = TRY(state_in(home, other, stop));
    if (!saved) continue;
    Checkpoint delivered;
    for (const WriterState& writer : saved->writers) keep_earliest(delivered, writer.confirmed);
    keep_furthest(furthest, {.origin = saved->origin, .writers = {delivered}});
  }
  return furthest;
}

Result<std::vector<StoredSink>> sinks_beside(const Home& home, const Address& address,
                                             const StateStore::Owner& owner, std::stop_token stop) {
  std::vector<StoredSink> sinks;
  for (const Address& other : TRY(stored_sinks(home, stop))) {
    auto found = state_in(home, other, stop);
    // Damage is for its own sink to report.
    if (!found && found.error().retry == Retry::kNever) continue;
    const auto saved = TRY(std::move(found));
    if (!saved) continue;
    const bool is_own = other.pipeline == address.pipeline;
    const auto writes = where_it_writes(*saved, is_own, owner);
    if (!is_own && writes == StoredSink::Writes::kElsewhere) continue;
    sinks.push_back({.pipeline = other.pipeline,
                     .sink = saved->sink,
                     .shard = other.shard,
                     .writes = writes,
                     .follows_name = other.name == address.name,
                     .state = saved->as_state(),
                     .way_to_forget = home.way_to_remove(other)});
  }
  return sinks;
}

Result<> adopt_state_store(const Home& home, const Address& address, const StateStore::Owner& owner,
                           const Adoption& adoption, std::stop_token stop) {
  const Address old = address_of_sink(adoption.pipeline, adoption.sink, owner.target);
  const auto stored = TRY(state_in(home, old, stop));
  if (!stored) return {};
  StateStore::Owner renamed = owner;
  // As they are stored, so that nothing is withdrawn as if the SQL had changed.
  renamed.definitions = stored->definitions;
  const auto adopt = [&](std::shared_ptr<Database> database) -> Result<> {
    StateStore state_store(std::move(database), renamed);
    TRY(state_store.open({}, stop));
    return state_store.adopt(adoption, stop);
  };
  auto database = TRY(open_state(home, old, stop));
  if (old == address) return adopt(std::move(database));
  TRY(database->transaction([&] { return database->write("UPDATE @sink SET epoch = epoch + 1"); }));
  database.reset();
  return home.rename(old, address, adopt, stop);
}

}  // namespace penstock::sinks::outbox
