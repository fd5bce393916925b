#pragma once

// What a sink stores with its position about the run that wrote it. Older positions have no notes.
// The names and values are stored, so they must not change.

#include <map>
#include <optional>
#include <string>
#include <string_view>

#include "engine/plan.h"

namespace penstock::engine {

using Extents = std::map<std::string, Extent, std::less<>>;  // By source.

namespace note {

inline constexpr std::string_view kFile = "file";
inline constexpr std::string_view kLineage = "lineage";
inline constexpr std::string_view kKey = "key";  // A digest of how the key is computed.
inline constexpr std::string_view kKeyOfFork = "key names fork";
inline constexpr std::string_view kNotFinal = "not final";  // Its rows can be orphaned.
inline constexpr std::string_view kEmptied = "emptied";     // Its table was dropped or truncated.
// These are followed by the name of a table, a source or a key column.
inline constexpr std::string_view kList = "list ";
inline constexpr std::string_view kStart = "start ";  // `latest`, or the first block.
inline constexpr std::string_view kLast = "last ";
inline constexpr std::string_view kValues = "values ";  // Digests, with commas between.

}  // namespace note

// After the sink's `check`.
Notes notes_of(const Plan& plan, const SinkNode& sink, const Extents& extents);
std::optional<std::string> find_note(const Notes& notes, std::string_view name,
                                     std::string_view about = {});
std::optional<std::int64_t> last_unit_in(const Notes& notes, const std::string& source);

// Whether the run can give the sink a row that is not final.
bool may_get_orphans(const Plan& plan, const SinkNode& sink, const Extents& extents);
// After the sink's `check`: a volatile function in its key, if there is one.
std::optional<std::string> volatile_call_in_key(const SinkNode& sink);

// Notes are stored among the definitions, with their names in brackets.
Definitions with_notes(Definitions definitions, const Notes& notes);
Notes take_notes(Definitions& stored);

}  // namespace penstock::engine
