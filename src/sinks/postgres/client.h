#pragma once

// The names of the Postgres client that all of this sink uses.

#include "postgres/catalog.h"
#include "postgres/connection.h"

namespace penstock::sinks::pg {

using postgres::Connection;
using postgres::quote_literal;
using postgres::quote_name;
using postgres::quote_names;
using postgres::Reply;
using postgres::TableName;

}  // namespace penstock::sinks::pg
