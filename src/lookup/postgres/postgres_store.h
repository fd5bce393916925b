#pragma once

#include <memory>

#include "base/log.h"
#include "lookup/postgres/settings.h"
#include "lookup/store.h"

namespace penstock::lookup::pg {

// A table of keys in Postgres. Makes no connection yet.
std::unique_ptr<Store> make_store(TableSettings settings, Log log);

}  // namespace penstock::lookup::pg
