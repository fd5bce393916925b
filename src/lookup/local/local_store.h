#pragma once

#include <memory>
#include <optional>
#include <string>

#include "lookup/store.h"
#include "state/home.h"

namespace penstock::lookup::local {

// The keys of an InMemory table, in the pipeline's state. One source at most fills it. Without a
// home it is empty, and cannot be opened.
std::unique_ptr<Store> make_store(std::optional<state::Home> home, std::string pipeline,
                                  std::string table, Columns columns = {});

}  // namespace penstock::lookup::local
