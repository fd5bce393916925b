#pragma once

#include <cstddef>
#include <string>
#include <string_view>

#include "base/error.h"

namespace penstock::cli {

bool input_is_terminal();

// One line, typed unseen after `prompt`; or all of standard input if that is not a terminal.
Result<std::string> read_private_input(std::string_view prompt, std::size_t max_bytes);

// Asks on the terminal. Only "y" or "yes" agrees.
bool confirm(std::string_view question);

// Overwrites `text` in the command line that process lists show.
void hide_argument(std::string_view text);

}  // namespace penstock::cli
