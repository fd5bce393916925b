#pragma once

#include <string>
#include <string_view>

#include "avro/schema.h"

namespace penstock::avro {

// Takes one datum from the front of `in`, and appends it as the JSON from which `make_column` reads
// it. With a `reader`, records have that one's fields: by name or alias, or else their defaults.
Result<> append_as_json(std::string& out, std::string_view& in, const Schema& writer,
                        const Schema* reader = nullptr);

}  // namespace penstock::avro
