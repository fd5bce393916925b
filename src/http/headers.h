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

// Trims both, and refuses whatever could split the header. The error quotes neither.
Result<Header> make_header(std::string_view name, std::string_view value);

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
