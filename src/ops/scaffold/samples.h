#pragma once

// The made-up rows of a template's test file. What they should give is stated here, and never
// found by running the pipeline.

#include <cstddef>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "evm/abi/types.h"

namespace penstock::ops {

// An address that is nobody's, and another for each number.
std::string sample_address(std::size_t number);

struct SampleLog {
  std::string topics_and_data;
  std::vector<std::string> values;  // As YAML, for each parameter; empty unless it is a simple one.

  std::string row(std::string_view address, std::string_view more = {}) const;
};

// `values` are those of the first parameters; the others are made up. Empty if it would be large,
// or has a type that cannot be encoded.
std::optional<SampleLog> sample_log(const evm::abi::Event& event,
                                    std::span<const std::string> values = {});

struct SampleCase {
  using Lists = std::vector<std::pair<std::string, std::vector<std::string>>>;  // By node.

  std::string name;
  Lists keys;
  Lists rows;
  std::vector<std::string> reads;
  Lists expect;
};

std::string test_file_with(std::span<const SampleCase> cases);

}  // namespace penstock::ops
