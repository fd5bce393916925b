#pragma once

#include <span>

#include "trial/test_file.h"

namespace penstock::trial {

// Makes a source's rows of maps that give some of their columns. On a chain, those that place a row
// get values if they are left out; any other is NULL. Reports its mistakes.
Input read_input(const engine::SourceNode& source, std::span<const Yaml> written,
                 Diagnostics& diagnostics);

}  // namespace penstock::trial
