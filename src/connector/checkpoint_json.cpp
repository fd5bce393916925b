#include "connector/checkpoint_json.h"

#include <fmt/format.h>
#include <simdjson.h>

#include "base/text/json.h"

namespace penstock::inline connector {
namespace {

// Version 2 differs only in that it never has a history, and version 1 has no trail either.
constexpr std::int64_t kCursorVersion = 3;

// An index is left out at the end of a unit, which is where a chain's cursors always are.
void append_position(std::string& out, std::string_view prefix, Position position) {
  out += fmt::format(R"(,"{}unit":{})", prefix, position.unit);
  if (position != Position::end_of(position.unit)) {
    out += fmt::format(R"(,"{}index":{})", prefix, position.index);
  }
}

bool read_position(simdjson::dom::element cursor, const std::string& prefix, Position& position) {
  if (cursor[prefix + "unit"].get(position.unit) != simdjson::SUCCESS) return false;
  const auto status = cursor[prefix + "index"].get(position.index);
  return status == simdjson::SUCCESS || status == simdjson::NO_SUCH_FIELD;
}

std::unexpected<Error> damaged() {
  return fail("a stored position is damaged",
              "restore it from a backup, or start over with --clear-state");
}

}  // namespace

std::string to_json(const Checkpoint& checkpoint) {
  std::string json = "{";
  for (const auto& [stream, cursor] : checkpoint) {
    if (json.size() > 1) json += ',';
    append_json_string(json, stream);
    json += fmt::format(R"(:{{"version":{})", cursor.history.empty() ? 2 : kCursorVersion);
    append_position(json, "", cursor.through);
    append_position(json, "final_", cursor.final_through);
    json += R"(,"anchor":)";
    append_json_string(json, cursor.anchor);
    if (!cursor.identity.empty()) append_json_string(json += R"(,"identity":)", cursor.identity);
    if (!cursor.trail.empty()) append_json_string(json += R"(,"trail":)", cursor.trail);
    if (!cursor.history.empty()) append_json_string(json += R"(,"history":)", cursor.history);
    json += '}';
  }
  return json += '}';
}

Result<Checkpoint> checkpoint_from_json(std::string_view json) {
  simdjson::dom::parser parser;
  simdjson::dom::object streams;
  if (parser.parse(simdjson::padded_string(json)).get(streams) != simdjson::SUCCESS) {
    return damaged();
  }
  Checkpoint checkpoint;
  for (const auto [stream, stored] : streams) {
    std::int64_t version = 0;
    if (stored["version"].get(version) != simdjson::SUCCESS) return damaged();
    if (version < 1 || version > kCursorVersion) {
      return fail(fmt::format("a stored position has version {}, and this Penstock reads up to {}",
                              version, kCursorVersion),
                  "upgrade Penstock");
    }
    Cursor cursor;
    std::string_view anchor;
    if (!read_position(stored, "", cursor.through) ||
        !read_position(stored, "final_", cursor.final_through) ||
        stored["anchor"].get(anchor) != simdjson::SUCCESS) {
      return damaged();
    }
    cursor.anchor = anchor;
    for (const auto& [name, field] : {std::pair{"identity", &cursor.identity},
                                      {"trail", &cursor.trail},
                                      {"history", &cursor.history}}) {
      if (std::string_view text; stored[name].get(text) == simdjson::SUCCESS) *field = text;
    }
    checkpoint.emplace(stream, std::move(cursor));
  }
  return checkpoint;
}

}  // namespace penstock::inline connector
