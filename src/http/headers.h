#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "base/error.h"

namespace penstock::http {

struct Header {
  std::string name;
  std::string value;

  bool operator==(const Header&) const = default;
};

// Reads one "Name: value" from each line that is not blank. The error does not quote `text`.
Result<std::vector<Header>> parse_headers(std::string_view text);

// A secret of Turbo's type `httpauth`: its JSON, or a single "Name: value".
struct AuthSecret {
  static constexpr std::string_view kExample = "Authorization: Bearer TOKEN";

  // The error does not quote `text`.
  static Result<AuthSecret> parse(std::string_view text);

  Header header;
};

}  // namespace penstock::http
