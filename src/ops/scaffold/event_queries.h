#pragma once

// SQL that decodes an ABI's events. Each event is declared anew, under names made here, so none of
// the ABI's own text can change the meaning of the SQL or of the YAML around it.

#include <cstddef>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "base/error.h"
#include "evm/abi/types.h"

namespace penstock::ops {

// Each table has a connection of its own, and Postgres allows 100 by default.
inline constexpr std::size_t kMaxEventTables = 64;

struct EventTable {
  std::string name;   // The event's in snake case; overloads are numbered.
  std::string query;  // Over the source `logs`.
  evm::abi::Event event;
  std::vector<std::string> columns;  // For each of its parameters.
};

struct EventTables {
  std::vector<EventTable> tables;
  std::vector<std::string> notes;  // What was left out.
};

// A dynamic table of contracts, whose columns each row gets.
struct ContractColumns {
  std::string table;
  std::vector<std::string> columns;
};

// A table for each event of the ABI, or for those that `only` names, of the logs that meet
// `condition`. That is SQL, and may be empty.
Result<EventTables> event_tables(std::string_view abi, std::span<const std::string> only,
                                 std::string_view condition, const ContractColumns& joined = {});

struct Children {
  std::string query;
  evm::abi::Event event;
  std::size_t child = 0;  // The parameter that has the address.
};

// A query for the addresses that a factory announces in the one event of `declaration`. `parameter`
// holds them, and may be empty where that is plain. The parameters named in `columns` follow.
Result<Children> children_query(std::string_view declaration, std::string_view parameter,
                                std::string_view condition, std::span<const std::string> columns);

}  // namespace penstock::ops
