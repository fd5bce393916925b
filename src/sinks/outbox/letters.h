#pragma once

#include <chrono>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "base/database.h"
#include "connector/dead_letters.h"
#include "sinks/outbox/outbox.h"

namespace penstock::sinks::outbox {

// What a letter says of the failure that made it.
std::string reason_of(Error error);

// The rows that the destination has rejected. Each keeps the number that it had in the outbox, so
// that the journal has it in its own place once it is delivered. Part of a StateStore, whose
// transactions it joins.
class Letters {
 public:
  static constexpr std::int64_t kMost = 1'000'000;

  using Time = std::chrono::sys_time<std::chrono::milliseconds>;

  // A replay is sending the letter, or was, and it may have arrived.
  struct Offer {
    Stamp stamp;      // Of its chunk, whoever sends it.
    Time held_until;  // Until then, nobody else does.
  };

  struct Letter {
    DeadLetter listed;  // Without its row.
    std::string key;    // As in the journal.
    StoredRow row;
    bool deletes = false;
    std::optional<Offer> offer;
  };

  explicit Letters(Database& database) : database_(database) {}

  // Brings the whole store from version 1 to version 2, unless it is there.
  Result<> create_if_missing();
  Result<> add(const Letter& letter);
  // Up to so many, from this number on.
  Result<std::vector<Letter>> read(std::int64_t first, std::int64_t most);
  Result<std::optional<Letter>> find(std::int64_t number);
  Result<std::int64_t> count();
  // Of those that have a key.
  Result<std::vector<std::int64_t>> routes();

  // Before the outbox's rows through this number, which have arrived, are removed.
  Result<> note_overtakers(Share share, std::int64_t arrived_through);

  // Nothing notes the overtakers of letters whose key begins otherwise, even if it comes back.
  Result<> forget_other_keys(std::string_view prefix);

  Result<> set_offer(std::int64_t number, const std::optional<Offer>& offer);
  Result<> set_reason(std::int64_t number, std::string_view reason);
  // The letter has arrived: it moves to the journal, and overtakes older ones.
  Result<> deliver(std::int64_t number);
  Result<> remove(std::int64_t number);

  // The number and route of each letter on offer.
  Result<std::vector<std::pair<std::int64_t, std::int64_t>>> offered(Share share);
  // Whether an undo would touch the letter, or its key.
  Result<bool> is_touched_by_undo(std::int64_t number, std::string_view stream, Position surviving);

  // These two come before the journal's undo, which then takes back any that may have arrived.
  Result<> undo(Share share, std::string_view stream, Position surviving);
  Result<> clear();
  Result<> rename_stream(std::string_view before, std::string_view now);

 private:
  Database& database_;
};

}  // namespace penstock::sinks::outbox
