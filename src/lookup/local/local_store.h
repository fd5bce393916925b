#pragma once

#include <filesystem>
#include <memory>
#include <string>

#include "lookup/store.h"

namespace penstock::lookup::local {

// The keys of an InMemory table, in the pipeline's SQLite file. One source at most fills it.
std::unique_ptr<Store> make_store(std::filesystem::path file, std::string table,
                                  Columns columns = {});

}  // namespace penstock::lookup::local
