#pragma once

#include <optional>
#include <string>

#include "cli/verb.h"
#include "ops/scaffold/templates.h"

namespace penstock::cli {

struct InitArguments {
  std::string file;  // By default the pipeline's name with ".yaml"; "-" is standard output.
  bool force = false;
  std::optional<std::string> abi_file;
  ops::Choices choices;
};

// Writes a pipeline that passes `validate --offline`, and prints the next steps. It is called
// `usual_name` unless a name or a file is given.
Exit init(ops::Template kind, const std::string& usual_name, InitArguments arguments,
          const Environment& environment);

}  // namespace penstock::cli
