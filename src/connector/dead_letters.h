#pragma once

// Rows that a destination has rejected, which their sink keeps under `on_error: dead_letter`.

#include <chrono>
#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <stop_token>
#include <string>
#include <string_view>
#include <vector>

#include "config/settings.h"
#include "connector/message.h"

namespace penstock::inline connector {

inline constexpr std::string_view kDeadLetterHint =
    "set 'on_error: dead_letter' to put such rows aside";

inline bool keeps_dead_letters(const config::Settings& sink) {
  return sink.text_or("on_error", "") == "dead_letter";
}

struct DeadLetter {
  std::string stream;
  Position position;
  std::int64_t route = 0;  // With the number, it tells this one from the store's others.
  std::int64_t number = 0;
  std::string row;  // As JSON.
  std::string reason;
  std::chrono::sys_seconds rejected_at;
  // By stream: the first row of its key that the destination has taken since, deletes included.
  std::map<std::string, Position> overtaken_by;
};

// What has become of a letter that was to be offered again.
struct ReplayOutcome {
  enum class Kind : std::uint8_t {
    // It is no longer a letter:
    kDelivered,
    kSuperseded,
    kGone,  // By a reorg or another command.
    // It still is:
    kRejected,
    kWaiting,    // For the pipeline or for finality.
    kUndecided,  // Nothing tells whether its key has had a newer row.
  };

  Kind kind = Kind::kDelivered;
  std::string reason;
};

// Empty if the letter is still its key's newest row. A reorg can make it so again, so it is
// superseded only by a row that is final in `stored`, or that can only be orphaned with it.
std::optional<ReplayOutcome> judge_overtaken(const DeadLetter& letter, const Checkpoint& stored);

// Makes one row of this shape from its JSON.
using RowParser = std::function<Result<std::shared_ptr<arrow::RecordBatch>>(
    std::string_view json, const std::shared_ptr<arrow::Schema>& schema)>;

// The letters of one sink, or of one of its shards. It takes nothing over, and the pipeline may be
// running meanwhile.
class DeadLetterStore {
 public:
  static constexpr std::int64_t kPageSize = 200;

  struct Page {
    std::vector<DeadLetter> letters;  // Oldest first. None at the end.
    Checkpoint furthest;              // Where the sink stood, on the fork of these letters.
  };

  virtual ~DeadLetterStore() = default;

  virtual Result<std::int64_t> count(std::stop_token stop) = 0;
  virtual Result<Page> read(const std::optional<DeadLetter>& after, std::stop_token stop) = 0;
  // Judges the letter as it is stored now, and has it delivered like any row: so that a reorg
  // undoes it. After a failure or a kill, a repeat delivers it no more often than a commit's would.
  virtual Result<ReplayOutcome> replay(const DeadLetter& letter, const RowParser& parse,
                                       std::stop_token stop) = 0;
  virtual Result<> discard(const DeadLetter& letter, std::stop_token stop) = 0;
};

}  // namespace penstock::inline connector
