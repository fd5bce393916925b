#pragma once

// Where the state stores are kept: in a pipeline's state folder, a file for each sink and target,
// and a folder of such files for each shard.

#include <filesystem>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "connector/sink.h"
#include "sinks/outbox/state_store.h"

namespace penstock::sinks::outbox {

Result<Sqlite> open_state_file(const std::filesystem::path& file);
// Empty if there is no such file.
Result<std::optional<OutboxState>> state_in(const std::filesystem::path& file);

// Below, `file` is this one, the undivided sink's.
std::filesystem::path file_of_sink(const std::filesystem::path& state_folder,
                                   const std::string& sink, const std::string& target);
std::filesystem::path file_of_shard(const std::filesystem::path& file, const std::string& shard);
Result<> note_name_of_shard(const std::filesystem::path& file, const std::string& shard);

Result<std::vector<ShardPosition>> overlapping_of(const std::filesystem::path& file,
                                                  const std::string& shard);
// How far the sinks whose files are in `folder` have come, whether or not the pipeline has them.
Result<Checkpoint> furthest_in(const std::filesystem::path& folder);
// The sinks of this pipeline, and those of others that write to the owner's destination.
Result<std::vector<StoredSink>> sinks_beside(const std::filesystem::path& file,
                                             const StateStore::Owner& owner);

// Makes the other sink's state store the owner's. A copy that still runs with it is taken over.
Result<> adopt_state_store(const std::filesystem::path& file, const StateStore::Owner& owner,
                           const Adoption& adoption);

}  // namespace penstock::sinks::outbox
