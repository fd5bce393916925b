#pragma once

#include <string_view>

#include <arrow/type_fwd.h>

#include "evm/abi/decoder.h"
#include "evm/functions/functions.h"

namespace penstock::evm {

// What fetch_abi gives for an address when offline. No real reply can be this.
inline constexpr std::string_view kUnfetchedAbi{"\0unfetched", 10};

sql::Function log_decode_function(const FunctionOptions& options);
sql::Function fetch_abi_function(const FunctionOptions& options);
void add_call_decoders(sql::FunctionRegistry& registry);
void add_contract_reads(sql::FunctionRegistry& registry, const FunctionOptions& options);

// The first four bytes of its calls, with "0x".
Result<std::string> selector_of(const abi::Function& function);
// Appends a list with each parameter as `event_params` would have it.
Result<> append_texts(arrow::ListBuilder& lists, std::span<const abi::Parameter> parameters,
                      const abi::Decoder& decoder);

// Reports an error from outside the binder at one of the call's arguments.
std::nullopt_t blame(sql::Call& call, std::size_t argument, std::string_view what, Error error);

}  // namespace penstock::evm
