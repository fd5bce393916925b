#pragma once

// Finds what the user has done to a table since its backfills were last brought up to date.

#include <cstdint>
#include <optional>
#include <stop_token>
#include <string>
#include <vector>

#include "lookup/backfill/records.h"
#include "lookup/postgres/key_search.h"
#include "lookup/store.h"

namespace penstock::lookup::pg {

// How a key stands in the table. One that the pipeline's own query found is not present here.
struct Edit {
  std::string key;
  bool is_present = false;
  // The lowest `backfill_from_column` of its rows; -2 less that, if another of them has none.
  std::optional<std::int64_t> asked;

  bool takes_default() const { return asked < 0; }
  std::optional<std::int64_t> own_first_block() const {
    return asked.transform([](std::int64_t block) { return block < 0 ? -2 - block : block; });
  }
};

// One for each of the keys.
Result<std::vector<Edit>> look_up_edits(postgres::Connection& connection, const Records& records,
                                        const KeySearch& search, Keys keys, std::stop_token stop);

// Those of them that differ from their rows in `_penstock_backfills`.
Result<std::vector<Edit>> without_known(postgres::Connection& connection, const Records& records,
                                        std::vector<Edit> edits, std::stop_token stop);

// At most `most` of all the keys that differ from their rows in `_penstock_backfills`. It reads
// both tables whole.
Result<std::vector<Edit>> find_edits(postgres::Connection& connection, const Records& records,
                                     std::size_t most, std::stop_token stop);

// Tells, at a tenth of that cost, whether `find_edits` could have news.
class EditWatch {
 public:
  struct News {
    bool needs_comparing = false;
    std::vector<std::string> new_keys;  // Otherwise these are all.
  };

  // Since the last look that was `confirmed`. The first always needs comparing.
  Result<News> look(postgres::Connection& connection, const Records& records, std::stop_token stop);
  void confirm() { confirmed_ = seen_; }

 private:
  struct Seen {
    std::uint64_t checksum = 0;
    std::optional<std::string> newest;  // By the time column, if there is one.
  };

  std::optional<Seen> confirmed_;
  Seen seen_;
};

}  // namespace penstock::lookup::pg
