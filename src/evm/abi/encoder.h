#pragma once

#include <optional>
#include <span>
#include <string>
#include <vector>

#include "base/error.h"
#include "evm/abi/types.h"

namespace penstock::evm::abi {

// A value for a parameter: text such as "-5", "0xab…" or "[1,2]", or else its members.
struct Argument {
  std::string text;
  std::optional<std::vector<Argument>> members;
};

// As hex digits, without a prefix. The error names the value that does not fit.
Result<std::string> encode(std::span<const Parameter> parameters,
                           std::span<const Argument> arguments);

// Hex digits of a word: a size or an offset.
std::string word_of(std::size_t number);

}  // namespace penstock::evm::abi
