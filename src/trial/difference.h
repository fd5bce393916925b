#pragma once

#include <string>
#include <string_view>
#include <vector>

#include <arrow/type_fwd.h>

#include "trial/test_file.h"

namespace penstock::trial {

// The line of `text` on which the span begins.
std::int64_t line_of(std::string_view text, Span span);

// Pairs the expected rows with the actual ones, in any order. Returns lines for people about those
// that are left, and none if there are none. `text` is the test file's.
std::vector<std::string> differences(const Expectation& expected, const arrow::RecordBatch& actual,
                                     std::string_view text);

}  // namespace penstock::trial
