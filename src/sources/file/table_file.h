#pragma once

#include <cstddef>
#include <string>
#include <string_view>

#include "base/batch.h"
#include "base/error.h"

namespace penstock::sources::file {

inline constexpr std::size_t kMaxTableBytes = std::size_t{64} << 20U;

// Reads a whole CSV or JSON Lines file, chosen by its ending. Row n, from 1, has position n:0.
Result<Batch> read_table(const std::string& path, std::string stream);

Result<std::shared_ptr<arrow::RecordBatch>> parse_csv(std::string_view text);
Result<std::shared_ptr<arrow::RecordBatch>> parse_json_lines(std::string_view text);

// Whether the text is a number as JSON writes one, which rules out hex and leading zeros.
bool is_plain_number(std::string_view text);

}  // namespace penstock::sources::file
