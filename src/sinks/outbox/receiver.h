#pragma once

// What a connector provides for a destination that has no transactions.

#include <chrono>
#include <memory>
#include <stop_token>
#include <string>
#include <string_view>
#include <utility>

#include <arrow/record_batch.h>

#include "base/error.h"

namespace penstock::sinks::outbox {

// Rows that travel together, in the order in which they take effect.
struct Chunk {
  // Never empty. After a change of the SQL, rows that were kept still have their earlier columns.
  std::shared_ptr<arrow::RecordBatch> rows;
  // The same whenever these rows are sent again, and never that of other rows. Letters, digits and
  // hyphens.
  std::string id;
  // The clock, but as constant as `id`, and never below that of an earlier chunk. It is higher
  // wherever arrival cannot be trusted to give the order: around an undo, a failure and a restart.
  std::chrono::sys_seconds time;
  // The rows take back a reorganisation: the orphans as deletes, newest first, and after a key's
  // last delete the row that it had before them.
  bool undoes = false;
  // An earlier attempt, of this run or another, may have arrived. Only a chunk that is kept knows.
  bool is_repeat = false;
  bool is_dead_letter = false;  // It is to stay one unless it is delivered.
  std::int64_t number = 0;      // Of a chunk that is kept: above that of any earlier one.
  std::string shard;            // Empty for a pipeline that is not divided.
};

// For a lasting failure that lies in some row's values, so that the others could pass without it.
inline constexpr std::string_view kBadRowCode = "bad row";
template <class T>
Result<T> blame_a_row(Result<T> result) {
  if (!result) result.error().code = kBadRowCode;
  return result;
}
inline bool is_bad_row(const Error& error) {
  return error.retry == Retry::kNever && error.code == kBadRowCode;
}

// Carries the chunks of one writer, one at a time.
class Sender {
 public:
  virtual ~Sender() = default;

  // Success: the destination has confirmed every row. After Retry::kBackoff the engine waits and
  // sends the same chunk again. Retry::kNever must mean that this attempt was not taken, unless
  // its kind is kTakenInPart.
  virtual Result<> send(const Chunk& chunk, std::stop_token stop) = 0;
};

// Tells a destination from one that has replaced it under its name, and must be filled again. Empty
// if that cannot happen, or cannot be told.
using Incarnation = std::string;

// The engine repeats any call that fails with Retry::kBackoff.
class Receiver {
 public:
  virtual ~Receiver() = default;

  // Finds what would make `prepare` or a chunk fail, changing nothing.
  virtual Result<> check(std::stop_token stop) = 0;
  // Creates what is missing. It has succeeded before any sender sends, and none sends meanwhile.
  virtual Result<Incarnation> prepare(std::stop_token stop) = 0;
  // For one that only appends: whether it has rows that Penstock wrote, other than those of the
  // other shards of this one's job.
  virtual Result<bool> has_rows(const std::string& /*shard*/, std::stop_token /*stop*/) {
    return false;
  }
  // Makes no connection yet, and may be called during `prepare`. Each sender has a thread of its
  // own.
  virtual std::unique_ptr<Sender> sender() = 0;
};

}  // namespace penstock::sinks::outbox
