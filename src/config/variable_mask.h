#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "base/environment.h"

namespace penstock::config {

// Puts ${NAME} back where a message quotes the value of a pipeline's variable, which may be a
// secret. It leaves short values, numbers, and what the file or its name shows anyway.
class VariableMask {
 public:
  VariableMask(std::string_view pipeline_text, const Environment& environment);

  std::string operator()(std::string_view message) const;

 private:
  struct Hidden {
    std::string value;  // In lower case.
    std::string name;
  };

  std::vector<Hidden> hidden_;  // Longest first.
};

}  // namespace penstock::config
