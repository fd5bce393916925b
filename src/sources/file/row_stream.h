#pragma once

#include <cstddef>
#include <memory>
#include <string>

#include "engine/source.h"
#include "sources/file/catalogue.h"

namespace penstock::sources::file {

// Sends a catalogue's rows in order. Row n has position n:0, and every row ends at a cursor.
// Up to `parallelism` pieces are parsed at once.
std::unique_ptr<engine::Reader> make_row_stream(Catalogue& catalogue, std::string stream,
                                                const engine::ReadRequest& request,
                                                std::size_t parallelism);

}  // namespace penstock::sources::file
