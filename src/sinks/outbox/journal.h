#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <string>
#include <string_view>
#include <vector>

#include "base/batch.h"
#include "base/database.h"
#include "sinks/outbox/outbox.h"

namespace penstock::sinks::outbox {

// What an undo needs: every row that is not final and, if one block can overwrite the row of
// another, each key's newest final row. Part of a StateStore, whose transactions it joins.
class Journal {
 public:
  struct Entry {
    std::int64_t number = 0;  // Rises in the order of sending.
    std::string_view key;     // Empty without one.
    bool deletes = false;
    std::string_view stream;
    Position position;
    StoredRow row;
  };
  // Takes a row of an undo, and its operation.
  using Send = std::function<Result<>(const StoredRow&, std::string_view)>;

  // With `orders_by_position`, a key's newest row is that of the latest block, not the last sent.
  Journal(Database& database, bool keys_recur, bool undoes_deletes, bool orders_by_position)
      : database_(database),
        keys_recur_(keys_recur),
        undoes_deletes_(undoes_deletes),
        orders_by_position_(orders_by_position) {}

  // What the keys of these columns begin with, which keeps them apart from those of others.
  static std::string key_prefix(const std::vector<std::string>& columns);

  Result<> create();
  Result<> add(const Entry& entry);
  Result<> add_final(const Entry& entry);
  Result<> remove(std::int64_t number);
  // The rows through `position` have become final.
  Result<> settle(Share share, std::string_view stream, Position position);
  // Removes the rows after `position`, and gives those that take them back.
  Result<> undo(Share share, std::string_view stream, Position position, const Send& send);

  Result<std::vector<std::string>> streams();
  Result<> rename_stream(std::string_view before, std::string_view now);
  // Removes what another stream has of the entry's key and position, which the entry repeats.
  Result<> supersede(const Entry& entry, std::string_view stream);
  // Removes the rows that are in the outbox, with a number above `tried_through`.
  Result<> forget_untried(Share share, std::int64_t tried_through);
  // Removes the final rows, or only those that follow these positions of their streams.
  Result<> forget_final_rows(const std::map<std::string, Position>& kept_through = {});

 private:
  std::string if_newer() const;
  Result<> restore(std::string_view key, const Send& send);

  Database& database_;
  bool keys_recur_;
  bool undoes_deletes_;
  bool orders_by_position_;
};

}  // namespace penstock::sinks::outbox
