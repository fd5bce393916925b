#pragma once

#include <set>
#include <string>
#include <string_view>

namespace penstock::ops {

// "sqrtPriceX96" gives "sqrt_price_x96". Only a to z, digits and single inner underscores remain,
// so the result may be empty.
std::string snake_case(std::string_view text);

// Hands out names that differ from each other and that Postgres takes whole and without quotes.
class SqlNames {
 public:
  // `wanted` is in snake case. A reserved or taken name gains "_", and after that "_2", "_3", ...
  std::string claim(std::string_view wanted);

 private:
  std::set<std::string> taken_;
};

}  // namespace penstock::ops
