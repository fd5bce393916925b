#pragma once

#include <span>
#include <string>

#include "evm/abi/decoder.h"

namespace penstock::evm::abi {

// Appends a parameter as Turbo's `event_params` shows it, taking its values from the front.
void append_text_form(std::string& out, const Parameter& parameter, std::span<const Value>& values);

}  // namespace penstock::evm::abi
