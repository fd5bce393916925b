#pragma once

#include <memory>
#include <span>
#include <string>

#include <absl/container/flat_hash_set.h>

#include "lookup/snapshot.h"

namespace penstock::lookup {

// All the keys that a small table had at one moment.
using Listing = absl::flat_hash_set<std::string>;

// A view in which only listed keys can be present. The listing must outlive it.
std::unique_ptr<TableSnapshot> limited_to(const Listing& listing,
                                          std::unique_ptr<TableSnapshot> view);

}  // namespace penstock::lookup
