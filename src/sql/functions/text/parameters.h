#pragma once

#include <cstddef>
#include <cstdint>
#include <vector>

#include "sql/function.h"

namespace penstock::sql::text {

// What an argument may be. DataFusion's older functions take any value for text; its newer do not.
enum class Parameter : std::uint8_t {
  kText,
  kAnyAsText,
  kBytes,       // Binary or text.
  kAnyAsBytes,  // Binary, or any other value as text.
  kInteger,     // Given to the kernel as BIGINT.
};

struct Parameters {
  std::vector<Parameter> kinds;
  std::size_t optional = 0;  // How many at the end may be left out.
  bool last_repeats = false;

  // Checks and converts the arguments. False after reporting a mistake.
  bool accept(Call& call) const;
};

// The whole binder of a function whose kernel does not depend on the call.
BindFunction binder(Parameters parameters, Type result, Kernel kernel);

}  // namespace penstock::sql::text
