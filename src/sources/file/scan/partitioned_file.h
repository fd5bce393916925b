#pragma once

#include <memory>
#include <string>

#include "base/error.h"
#include "sources/file/readers/file_reader.h"
#include "sources/file/scan/listing.h"

namespace penstock::sources::file {

// Opens a file of a source. Its `key=value` folders become columns, and are part of each row's
// hash.
Result<std::unique_ptr<FileReader>> open_partitioned(const Location& location,
                                                     const std::string& name);

}  // namespace penstock::sources::file
