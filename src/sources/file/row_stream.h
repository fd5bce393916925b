#pragma once

#include <cstddef>
#include <memory>
#include <string>

#include "connector/source.h"
#include "sources/file/scan/catalogue.h"

namespace penstock::sources::file {

// Sends a catalogue's rows in order. Row n has position n:0, and every row ends at a cursor.
// Up to `parallelism` pieces are parsed at once.
std::unique_ptr<connector::Reader> make_row_stream(Catalogue& catalogue, std::string stream,
                                                   const connector::ReadRequest& request,
                                                   std::size_t parallelism);

}  // namespace penstock::sources::file
