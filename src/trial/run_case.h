#pragma once

#include <string>
#include <string_view>

#include "trial/test_file.h"

namespace penstock::trial {

// Runs a case with no node or database. Returns indented lines that say how it fails, and nothing
// if it passes. `text` is the test file's.
std::string run_case(const engine::Plan& plan, const Case& test, std::string_view text);

}  // namespace penstock::trial
