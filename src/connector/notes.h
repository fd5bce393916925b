#pragma once

// What a sink stores with its position about the run that wrote it. Older positions have no notes.
// The names and values are stored, so they must not change.

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "connector/sink.h"

namespace penstock::inline connector {

namespace note {

inline constexpr std::string_view kFile = "file";
inline constexpr std::string_view kLineage = "lineage";
inline constexpr std::string_view kKey = "key";          // A digest of how the key is computed.
inline constexpr std::string_view kColumns = "columns";  // See Rebuildable.
inline constexpr std::string_view kExtent = "extent";    // See SinkInput.
inline constexpr std::string_view kKeyOfFork = "key names fork";
inline constexpr std::string_view kNotFinal = "not final";  // Its rows can be orphaned.
inline constexpr std::string_view kEmptied = "emptied";     // Its table was dropped or truncated.
inline constexpr std::string_view kStateInPostgres = "state in postgres";
inline constexpr std::string_view kStateId = "state id";  // See Sink::state_id.
// These are followed by the name of a pipeline, a table, a source or a key column.
inline constexpr std::string_view kWas = "was ";  // Its dynamic tables may still have this name.
inline constexpr std::string_view kList = "list ";
inline constexpr std::string_view kStart = "start ";  // `latest`, or the first block.
inline constexpr std::string_view kLast = "last ";
inline constexpr std::string_view kValues = "values ";      // Digests, with commas between.
inline constexpr std::string_view kConstant = "constant ";  // Of any column: its digest.

}  // namespace note

std::optional<std::string> find_note(const Notes& notes, std::string_view name,
                                     std::string_view about = {});
// What the notes of one name are about, such as the tables of kList.
std::vector<std::string> subjects_of(const Notes& notes, std::string_view name);

// Notes are stored among the definitions, with their names in brackets.
Definitions with_notes(Definitions definitions, const Notes& notes);
Notes take_notes(Definitions& stored);

}  // namespace penstock::inline connector
