#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "base/error.h"

namespace penstock::ops {

enum class Template : std::uint8_t {
  kWallet,
  kToken,
  kFactory,
  kEvents,
  kBalances,
  kCandles,
  kDeposits
};

// The flags of `penstock init`, as typed. An empty one takes the template's default.
struct Choices {
  std::string name;
  std::string chain;  // A checked dataset prefix.
  std::string secret = "DATABASE";
  std::string start_at;
  std::vector<std::string> addresses;
  std::optional<std::string> abi;  // Its text.
  std::vector<std::string> events;
  std::string created;  // The factory's event, as a declaration.
  std::string child;
  std::string factory;  // Of the pools, for candles.
};

struct Draft {
  std::string yaml;
  std::string tests;  // Its NAME.test.yaml.
  std::string chain;
  std::vector<std::string> tables;        // That its sinks write, in the schema public.
  bool has_watchlist = false;             // The dynamic table `watchlist`, for the user to fill.
  std::string watchlist_columns;          // What `table add` takes after a key, as an example.
  std::vector<std::string> lack_history;  // Addresses that get it once they are in `watchlist`.
  std::vector<std::string> notes;
};

// Writes a pipeline. Its tables' names begin with its own, so several can share a database.
Result<Draft> draft_pipeline(Template kind, Choices choices);

}  // namespace penstock::ops
