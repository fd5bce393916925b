#pragma once

#include "cli/verb.h"

namespace penstock::cli {

// Parses the command line and runs its verb.
Exit run_program(int argc, const char* const* argv);

}  // namespace penstock::cli
