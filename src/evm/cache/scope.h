#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "evm/chain/block.h"
#include "evm/datasets/log_table.h"
#include "evm/datasets/trace_table.h"

namespace penstock::evm {

// Which of a table's rows were asked for: those that pass any of the terms.
struct Scope {
  struct Term {
    BlockSpan blocks;
    // The values that are allowed in each place, sorted. An empty or missing list allows any.
    std::vector<std::vector<std::string>> lists;
  };

  std::vector<Term> terms;

  static Scope everything();
  static Scope of(const LogTable& table);
  static Scope of(const TraceTable& table);

  // Whether it has every row of `other` in these blocks. It may say no although that is so.
  bool contains(const Scope& other, BlockSpan blocks) const;

  std::string pack() const;
  static std::optional<Scope> unpack(std::string_view bytes);
};

}  // namespace penstock::evm
