#include "engine/relay/relay.h"

#include <algorithm>
#include <filesystem>
#include <mutex>
#include <utility>

#include <fmt/format.h>
#include <xxhash.h>

#include "base/private_file.h"
#include "base/text_file.h"
#include "config/home.h"
#include "engine/relay/logbook.h"
#include "engine/relay/row_codec.h"
#include "engine/relay/shared_recipient.h"
#include "engine/relay/writer.h"
#include "engine/resume.h"
#include "engine/slice.h"
#include "sql/types.h"

namespace penstock::engine::relay {
namespace {

namespace fs = std::filesystem;

constexpr std::string_view kExtension = ".sqlite";
// In a shard's folder; it holds the shard's name.
constexpr std::string_view kNameFile = "shard";
constexpr std::size_t kMaxNameBytes = std::size_t{1} << 20U;
constexpr std::string_view kIfDamaged =
    "restore the file, or delete it to have the sink start as a new one";

// A sink's name may hold any character.
std::string hashed(std::string_view name) {
  return fmt::format("{:016x}", XXH3_64bits(name.data(), name.size()));
}

Result<std::optional<Standing>> standing_in(const fs::path& file) {
  if (std::error_code ignored; !fs::exists(file, ignored)) return std::nullopt;
  Sqlite database = TRY(Sqlite::open(file, kIfDamaged));
  return database.transaction([&] { return read_standing(database); });
}

// `file` is the undivided sink's.
fs::path file_of_shard(const fs::path& file, const std::string& shard) {
  return shard.empty() ? file : file.parent_path() / hashed(shard) / file.filename();
}

Result<std::vector<ShardPosition>> rivals_of(const fs::path& file, const std::string& shard) {
  std::vector<std::string> names{""};
  std::error_code ignored;
  for (const fs::directory_entry& entry : fs::directory_iterator(file.parent_path(), ignored)) {
    if (!fs::exists(entry.path() / kNameFile, ignored)) continue;
    names.push_back(TRY(read_text_file(entry.path() / kNameFile, kMaxNameBytes)));
  }
  std::vector<ShardPosition> rivals;
  for (const std::string& name : names) {
    if (!TRY(are_rivals(shard, name))) continue;
    const auto standing = TRY(standing_in(file_of_shard(file, name)));
    if (!standing || standing->writers.front().confirmed.empty()) continue;
    SinkState state{.origin = standing->origin, .definitions = standing->definitions};
    for (const WriterStanding& writer : standing->writers)
      state.writers.push_back(writer.confirmed);
    rivals.push_back(
        {.shard = name, .state = std::move(state), .incarnation = standing->incarnation});
  }
  return rivals;
}

// How far the sinks whose files are in `folder` have come, whether or not the pipeline has them.
Result<Checkpoint> furthest_in(const fs::path& folder) {
  Checkpoint furthest;
  std::error_code ignored;
  for (const fs::directory_entry& entry : fs::directory_iterator(folder, ignored)) {
    if (entry.path().extension() != kExtension) continue;
    const auto standing = TRY(standing_in(entry.path()));
    if (!standing) continue;
    Checkpoint delivered;
    for (const WriterStanding& writer : standing->writers)
      keep_earliest(delivered, writer.confirmed);
    keep_furthest(furthest, {.origin = standing->origin, .writers = {delivered}});
  }
  return furthest;
}

class RelaySink final : public Sink {
 public:
  RelaySink(fs::path file, Logbook::Owner owner, Options options,
            std::shared_ptr<Recipient> recipient, std::string shard = {})
      : undivided_file_(std::move(file)),
        shard_(std::move(shard)),
        file_(file_of_shard(undivided_file_, shard_)),
        owner_(std::move(owner)),
        options_(std::move(options)),
        recipient_(std::move(recipient)) {}

  std::unique_ptr<Sink> for_shard(const Shard& shard) const override {
    Options options = options_;
    options.keeps_position &= !shard.moves;
    options.check_is_held = shard.check_is_held;
    // Every row of a slice is owed, also after its local state was lost.
    options.backfills |= !shard.moves;
    return std::make_unique<RelaySink>(undivided_file_, owner_, std::move(options), recipient_,
                                       shard.name);
  }

  Result<> reach(std::stop_token stop) override { return recipient_->check(stop); }

  Result<std::optional<SinkState>> check(bool clear_state, std::stop_token /*stop*/) override {
    if (!options_.keeps_position) return std::nullopt;
    const auto stored = TRY(standing_in(file_));
    return (stored && !clear_state ? *stored : Standing()).as_state();
  }

  Result<Rivals> rivals(std::stop_token /*stop*/) override {
    if (!options_.keeps_position) return Rivals();
    return Rivals{.positions = TRY(rivals_of(undivided_file_, shard_)),
                  .are_local = true,
                  .way_to_start_over = "delete " + undivided_file_.parent_path().string()};
  }

  // Shards send only final rows, so there is nothing to undo.
  Result<> succeed(const Succession& succession, std::stop_token /*stop*/) override {
    Logbook logbook(TRY(Sqlite::open(file_, kIfDamaged)), owner_);
    if (!TRY(logbook.open({})).writers.front().empty()) return {};
    TRY(logbook.meet(succession.shards.front().incarnation));
    SinkState state = succession.state;
    state.routing.key = owner_.key;
    TRY(logbook.store(state));
    for (const ShardPosition& each : succession.shards) {
      TRY(remove_file(file_of_shard(file_, each.shard)));
    }
    return {};
  }

  Result<std::optional<SinkState>> open(const std::optional<Clearing>& clearing,
                                        std::stop_token /*stop*/) override {
    is_prepared_ = false;
    has_started_over_ = false;
    if (!options_.keeps_position) {
      logbook_ = std::make_unique<Logbook>(TRY(Sqlite::temporary()), owner_);
      TRY(logbook_->open({}));
      return std::nullopt;
    }
    predecessors_.clear();
    if (!options_.backfills && !clearing && !TRY(standing_in(file_))) {
      predecessors_ = TRY(furthest_in(file_.parent_path()));
    }
    logbook_ = std::make_unique<Logbook>(TRY(Sqlite::open(file_, kIfDamaged)), owner_);
    if (!shard_.empty()) TRY(write_private_file(file_.parent_path() / kNameFile, shard_));
    return TRY(logbook_->open(clearing));
  }

  Result<> store(const SinkState& state, std::stop_token /*stop*/) override {
    return logbook_->store(state);
  }

  std::vector<std::string> key() const override { return owner_.key; }

  std::optional<Checkpoint> joins_after() const override {
    return options_.backfills ? std::nullopt : std::optional(predecessors_);
  }

  std::unique_ptr<SinkWriter> writer(std::size_t index) override {
    return std::make_unique<Writer>(*logbook_, index, options_, owner_.key, recipient_->courier(),
                                    [this](std::stop_token stop) { return prepare(stop); });
  }

 private:
  // Left to the writers, so that a destination that is away does not hold up the start.
  Result<> prepare(std::stop_token stop) {
    const std::scoped_lock lock(preparing_);
    if (!is_prepared_) {
      has_started_over_ = TRY(logbook_->meet(TRY(recipient_->prepare(stop))));
      is_prepared_ = true;
    }
    if (!has_started_over_) return {};
    return std::unexpected(
        Error{.message = fmt::format("{} is not the one that was written to, so it is filled again",
                                     options_.target),
              .retry = Retry::kResume});
  }

  fs::path undivided_file_;
  std::string shard_;
  fs::path file_;
  Logbook::Owner owner_;
  Options options_;
  std::shared_ptr<Recipient> recipient_;
  std::unique_ptr<Logbook> logbook_;
  Checkpoint predecessors_;
  std::mutex preparing_;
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
                                std::unique_ptr<Recipient> recipient) {
  if (!input.schema) return nullptr;
  for (const auto& field : input.schema->fields()) {
    if (can_encode(*field->type())) continue;
    node.diagnostics.error(node.settings.span("from"),
                           fmt::format("the column '{}' is {}, which this sink cannot keep",
                                       field->name(), sql::type_name(field->type())),
                           "convert it with CAST, or leave it out");
  }
  fs::path file;
  if (options.keeps_position && !node.offline) {
    const auto folder = config::state_folder(node.environment, node.pipeline);
    if (!folder) {
      node.diagnostics.error(node.settings.where(), folder.error().message, folder.error().hint);
      return nullptr;
    }
    file =
        *folder / config::kSinksFolder / (hashed(node.name + '\0' + options.target) += kExtension);
  }
  Logbook::Owner owner{node.name,
                       options.target,
                       input.own_or_upstream_key(),
                       keys_recur(input),
                       input.definitions,
                       {options.parcel_rows, options.parcel_bytes},
                       options.undoes_deletes};
  return std::make_unique<RelaySink>(std::move(file), std::move(owner), std::move(options),
                                     shared_among_shards(std::move(recipient)));
}

}  // namespace penstock::engine::relay
