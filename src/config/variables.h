#pragma once

// ${NAME} and ${NAME:-default} in a pipeline's values.

#include <string>
#include <string_view>

#include "base/diagnostics.h"
#include "base/environment.h"
#include "config/yaml.h"

namespace penstock::config {

// Replaces them in the parsed file, so that no value can become YAML. Returns the variables that it
// took from the environment.
Environment::Variables expand_variables(Yaml& root, const Environment& environment,
                                        Diagnostics& diagnostics);

// The text that expands to this one.
std::string escape_variables(std::string_view text);

}  // namespace penstock::config
