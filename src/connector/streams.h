#pragma once

// The entries of a checkpoint. Besides one for each source, there may be some whose names are
// those of a source with a remark in brackets. All these names are stored.

#include <map>
#include <string>
#include <string_view>
#include <utility>

#include "connector/sink.h"

namespace penstock::inline connector {

// In a sink's origin: where the shards before it ended.
std::string end_of_shards_in(const std::string& source);

// The blocks that a sink had when it was cleared. No more rows come under that name, but it is
// rewound like any other stream until those blocks are final. Returns one that is not in `taken`.
std::string new_cleared_stream(const std::string& source, const Checkpoint& taken);
bool is_cleared(std::string_view stream);

// The stream's name without any remark.
std::string source_of(std::string_view stream);

// Whether it has a cursor in any source, as a sink that is new or was cleared has not.
bool has_begun(const Checkpoint& checkpoint);

// `by_stream` is a checkpoint or the like, and `names` gives new names for some of its streams.
template <class Map>
void rename_streams(Map& by_stream, const std::map<std::string, std::string>& names) {
  for (const auto& [before, now] : names) {
    auto entry = by_stream.extract(before);
    if (!entry) continue;
    entry.key() = now;
    by_stream.insert(std::move(entry));
  }
}

// For each stream of `candidates`, keeps its cursor if that is earlier than the one in `earliest`.
void keep_earliest(Checkpoint& earliest, const Checkpoint& candidates);

// For each of a sink's streams, keeps its furthest cursor if that is beyond the one in `furthest`,
// with the identity of the stream.
void keep_furthest(Checkpoint& furthest, const SinkState& state);

}  // namespace penstock::inline connector
