#include "sinks/outbox/outbox_sink.h"

#include <algorithm>
#include <functional>
#include <mutex>
#include <utility>

#include <fmt/format.h>

#include "base/sqlite.h"
#include "config/home.h"
#include "connector/digest.h"
#include "connector/streams.h"
#include "sinks/outbox/replayer.h"
#include "sinks/outbox/row_codec.h"
#include "sinks/outbox/shared_receiver.h"
#include "sinks/outbox/state_files.h"
#include "sinks/outbox/state_store.h"
#include "sinks/outbox/writer.h"
#include "sql/types.h"

namespace penstock::sinks::outbox {
namespace {

class OutboxSink final : public Sink {
 public:
  // Without a home, nothing outlives the run.
  OutboxSink(std::optional<state::Home> home, state::Address address, StateStore::Owner owner,
             Options options, std::shared_ptr<Receiver> receiver)
      : home_(std::move(home)),
        address_(std::move(address)),
        owner_(std::move(owner)),
        options_(std::move(options)),
        receiver_(std::move(receiver)) {}

  std::unique_ptr<Sink> for_shard(const Shard& shard) const override {
    Options options = options_;
    options.keeps_position &= !shard.moves;
    options.shard = shard.name;
    options.check_is_held = shard.check_is_held;
    // Every row of a slice is owed, also after its state was lost.
    options.backfills |= !shard.moves;
    return std::make_unique<OutboxSink>(home_, address_.of_shard(shard.name), owner_,
                                        std::move(options), receiver_);
  }

  Result<> reach(std::stop_token stop) override { return receiver_->check(stop); }

  Result<std::optional<SinkState>> check(bool clear_state, std::stop_token stop) override {
    if (!options_.keeps_position) return std::nullopt;
    starts_over_ = clear_state;
    const auto stored = TRY(state_in(*home_, address_, stop));
    return (stored && !clear_state ? *stored : OutboxState()).as_state();
  }

  Result<Arrival> look_for(const Batch& rows, std::stop_token stop) override {
    if (!options_.keeps_position) return Arrival::kUnknown;
    const auto stored = TRY(state_in(*home_, address_, stop));
    if (!stored) return Arrival::kUnknown;
    // Under another key, any writer may have them.
    std::vector<Batch> shares(stored->writers.size(), rows);
    if (stored->routing_key == owner_.key) shares = TRY(stored->as_state().routing.split(rows));
    for (std::size_t i = 0; i < shares.size(); ++i) {
      const WriterState& each = stored->writers[i];
      const auto confirmed = each.confirmed.find(rows.stream);
      if (shares[i].size() > 0 && each.staged &&
          (confirmed == each.confirmed.end() ||
           confirmed->second.through < rows.positions.front())) {
        return Arrival::kQueued;
      }
    }
    return Arrival::kUnknown;
  }

  Result<std::optional<std::string>> state_id(std::stop_token stop) const override {
    if (!options_.keeps_position || home_->is_local()) return std::nullopt;
    return home_->id(stop);
  }

  Result<Survey> survey(std::stop_token stop) override {
    if (!options_.keeps_position) return Survey();
    const bool has_rows = options_.is_table && TRY(state_in(*home_, address_, stop));
    Survey found{.destination = owner_.destination,
                 .table = options_.is_table ? options_.target : "",
                 .way_to_empty = has_rows ? "drop it, and start without --clear-state." : "",
                 .sinks = TRY(sinks_beside(*home_, address_, owner_, stop))};
    if (!options_.only_appends) return found;
    const bool has_position = std::ranges::any_of(found.sinks, [&](const StoredSink& each) {
      return each.writes == StoredSink::Writes::kHere &&
             (options_.shard.empty() || each.shard == options_.shard);
    });
    if ((has_position && !starts_over_) || !TRY(receiver_->has_rows(options_.shard, stop)))
      return found;
    found.table = options_.target;
    found.has_stray_rows = !has_position;
    found.way_to_empty =
        has_position
            ? "delete its files. Or write to another place."
            : "delete its files. Or restore the pipeline's state, or write to another place.";
    return found;
  }

  Result<> adopt(const Adoption& adoption, std::stop_token stop) override {
    if (state_store_) TRY(state_store_->check_is_not_taken_over(stop));
    return adopt_state_store(*home_, address_, owner_, adoption, stop);
  }

  Result<OverlappingShards> overlapping(std::stop_token stop) override {
    if (!options_.keeps_position) return OverlappingShards();
    return OverlappingShards{.positions = TRY(overlapping_of(*home_, address_, stop)),
                             .are_local = home_->is_local(),
                             .can_undo = false,
                             .way_to_start_over = home_->way_to_remove(
                                 {address_.pipeline, std::string(config::kSinksFolder)})};
  }

  // Shards send only final rows, so there is nothing to undo.
  Result<> merge_shards(const ShardMerge& merge, std::stop_token stop) override {
    StateStore state_store(TRY(open_state(*home_, address_, stop)), owner_);
    if (has_begun(TRY(state_store.open({}, stop)).writers.front())) return {};
    TRY(state_store.meet(merge.shards.front().incarnation, stop));
    std::vector<std::unique_ptr<Database>> shards;
    shards.reserve(merge.shards.size());
    for (const ShardPosition& each : merge.shards)
      shards.push_back(TRY(open_state(*home_, address_.of_shard(each.shard), stop)));
    TRY(state_store.inherit_letters(std::exchange(shards, {}), stop));
    SinkState state = merge.state;
    state.routing.key = owner_.key;
    TRY(state_store.store(state, stop));
    for (const ShardPosition& each : merge.shards) {
      TRY(home_->remove(address_.of_shard(each.shard), stop));
    }
    return {};
  }

  Result<std::optional<SinkState>> open(const std::optional<Clearing>& clearing,
                                        std::stop_token stop) override {
    is_prepared_ = false;
    has_started_over_ = false;
    keeps_only_letters_ = TRY(needs_store_for_letters(stop));
    if (keeps_only_letters_) {
      TRY(open_for_letters(clearing, stop));
      return std::nullopt;
    }
    if (!options_.keeps_position) {
      state_store_ =
          std::make_unique<StateStore>(std::make_unique<Sqlite>(TRY(Sqlite::temporary())), owner_);
      TRY(state_store_->open({}, stop));
      return std::nullopt;
    }
    // Opening it again must not take it back from a newer copy.
    if (state_store_) TRY(state_store_->check_is_not_taken_over(stop));
    predecessors_.clear();
    if (!options_.backfills && !clearing && !TRY(state_in(*home_, address_, stop))) {
      predecessors_ = TRY(furthest_beside(*home_, address_, stop));
    }
    auto state_store =
        std::make_unique<StateStore>(TRY(open_state(*home_, address_, stop)), owner_);
    SinkState state = TRY(state_store->open(clearing, stop));
    state_store_ = std::move(state_store);
    return state;
  }

  Result<> store(const SinkState& state, std::stop_token stop) override {
    return state_store_->store(state, stop);
  }

  std::vector<std::string> key() const override { return owner_.key; }
  bool needs_one_writer() const override { return options_.only_appends; }

  Overwriting overwriting() const override {
    Overwriting rule{.takes_history = options_.backfills,
                     .keeps_rows = options_.keeps_position && !owner_.key.empty(),
                     .only_appends = options_.only_appends,
                     .way_to_order = options_.way_to_order};
    if (!options_.version_column.empty()) rule.conditions = {{options_.version_column, ">="}};
    return rule;
  }

  std::optional<Checkpoint> joins_after() const override {
    return options_.backfills ? std::nullopt : std::optional(predecessors_);
  }

  std::unique_ptr<SinkWriter> writer(std::size_t index) override {
    return std::make_unique<Writer>(
        *state_store_, index, options_, owner_.key, receiver_->sender(),
        Writer::Services{std::bind_front(&OutboxSink::prepare, this),
                         std::bind_front(&OutboxSink::finish_offer, this), owner_.sink});
  }

  Result<std::vector<std::shared_ptr<DeadLetterStore>>> dead_letters(
      std::stop_token stop) override {
    std::vector<std::shared_ptr<DeadLetterStore>> stores;
    if (!home_) return stores;
    // A kill amid `merge_shards` leaves each letter in two places. The position tells which counts.
    const auto undivided = TRY(state_in(*home_, address_, stop));
    const bool is_undivided = undivided && has_begun(undivided->writers.front().furthest());
    for (const state::Address& own : {address_, address_of_letters()}) {
      const std::string folder = own.name.substr(0, own.name.find('/'));
      for (const state::Address& each : TRY(home_->list(folder, stop))) {
        if (each.of_shard(own.shard) != own) continue;
        if (own == address_ && (each == own) != is_undivided) continue;
        auto database = TRY(home_->find(each, "restore the file", stop));
        if (database) stores.push_back(std::make_shared<Replayer>(std::move(database), receiver_));
      }
    }
    return stores;
  }

 private:
  // A shard that moves has no position of its own, but its letters have to outlast the run.
  // Those that it has must learn of newer rows also once `on_error` is gone.
  Result<bool> needs_store_for_letters(std::stop_token stop) const {
    if (!home_ || options_.keeps_position) return false;
    if (options_.keeps_dead_letters) return true;
    return !home_->is_local() && TRY(state_in(*home_, address_of_letters(), stop)).has_value();
  }
  state::Address address_of_letters() const {
    return {address_.pipeline, "letters" + address_.name.substr(address_.name.find('/')),
            address_.shard};
  }

  Result<> open_for_letters(const std::optional<Clearing>& clearing, std::stop_token stop) {
    if (home_->is_local()) {
      return fail(
          "its rows pass from worker to worker, so its dead letters cannot stay on one machine",
          "give the pipeline a 'state_secret_name', or take 'on_error' out of this sink");
    }
    if (state_store_) TRY(state_store_->check_is_not_taken_over(stop));
    StateStore::Owner owner = owner_;
    owner.keeps_only_letters = true;
    auto state_store = std::make_unique<StateStore>(
        TRY(open_state(*home_, address_of_letters(), stop)), std::move(owner));
    TRY(state_store->open(clearing, stop));
    state_store_ = std::move(state_store);
    return {};
  }

  Result<> finish_offer(std::int64_t letter, std::stop_token stop) {
    const state::Address address = keeps_only_letters_ ? address_of_letters() : address_;
    return Replayer(TRY(open_state(*home_, address, stop)), receiver_).finish_offer(letter, stop);
  }

  // Left to the writers, so that a destination that is away does not hold up the start.
  Result<> prepare(std::stop_token stop) {
    const std::scoped_lock lock(preparing_);
    if (!is_prepared_) {
      has_started_over_ = TRY(state_store_->meet(TRY(receiver_->prepare(stop)), stop));
      is_prepared_ = true;
    }
    if (!has_started_over_) return {};
    return std::unexpected(
        Error{.message = fmt::format("{} is not the one that was written to, so it is filled again",
                                     options_.target),
              .retry = Retry::kResume});
  }

  std::optional<state::Home> home_;
  state::Address address_;
  StateStore::Owner owner_;
  Options options_;
  std::shared_ptr<Receiver> receiver_;
  std::unique_ptr<StateStore> state_store_;
  Checkpoint predecessors_;
  std::mutex preparing_;
  bool starts_over_ = false;
  bool keeps_only_letters_ = false;
  bool is_prepared_ = false;
  bool has_started_over_ = false;
};

bool keys_recur(const SinkInput& input) {
  const auto& key = input.own_or_upstream_key();
  const auto names_a_block = [&](const std::string& column) {
    return input.block_columns.contains(column);
  };
  return input.has_blocks && !key.empty() && std::ranges::none_of(key, names_a_block);
}

}  // namespace

std::unique_ptr<Sink> make_sink(const NodeContext& node, const SinkInput& input, Options options,
                                std::unique_ptr<Receiver> receiver) {
  if (!input.schema) return nullptr;
  for (const auto& field : input.schema->fields()) {
    if (can_encode(*field->type())) continue;
    node.diagnostics.error(node.settings.span("from"),
                           fmt::format("the column '{}' is {}, which this sink cannot keep",
                                       field->name(), sql::type_name(field->type())),
                           "convert it with CAST, or leave it out");
  }
  auto home = options.keeps_position ? state::home_of(node) : std::nullopt;
  if (options.keeps_position && !home && !node.offline) return nullptr;
  state::Address address = address_of_sink(node.pipeline, node.name, options.target);
  StateStore::Owner owner{
      node.name,
      options.target,
      input.own_or_upstream_key(),
      keys_recur(input),
      input.definitions,
      {options.chunk_rows, options.chunk_bytes},
      options.undoes_deletes,
      digest(options.address + '\0' + options.target),
      input.gets_history && options.backfills && !options.version_column.empty()};
  owner.only_appends = options.only_appends;
  options.keeps_every_chunk |= options.only_appends;
  options.keeps_dead_letters = keeps_dead_letters(node.settings);
  options.log = node.log;
  // A row that is read again would not replace the one that had arrived.
  options.keeps_every_chunk |= std::ranges::any_of(
      owner.key, [&](const std::string& name) { return input.volatile_columns.contains(name); });
  return std::make_unique<OutboxSink>(std::move(home), std::move(address), std::move(owner),
                                      std::move(options), shared_among_shards(std::move(receiver)));
}

}  // namespace penstock::sinks::outbox
