#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

namespace penstock::sql {

// How CAST reads and writes values, which is how DataFusion does.

std::optional<std::int64_t> integer_from_text(std::string_view text);
std::optional<double> double_from_text(std::string_view text);
std::optional<float> float_from_text(std::string_view text);
std::optional<bool> boolean_from_text(std::string_view text);

// The fewest digits that read back as `value`: "1.0", "0.001", "1e16", "NaN", "-inf".
void append_double(std::string& out, double value);
void append_float(std::string& out, float value);
// The same digits, with no exponent and no ".0".
std::string plain_double(double value);

}  // namespace penstock::sql
