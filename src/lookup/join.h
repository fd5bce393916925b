#pragma once

#include <memory>

#include "lookup/dynamic_table.h"
#include "sql/bind/lookup.h"

namespace penstock::lookup {

// What SQL needs in order to join the table. Whether a key counts is left to its check.
std::shared_ptr<const sql::Lookup> lookup_in(const std::shared_ptr<DynamicTable>& table);

// The view that the joins of one batch share; null until one of them needs it.
std::unique_ptr<ValuedSnapshot>& joined_view_in(sql::EvalContext& context,
                                                const DynamicTable& table);

// Call it before a batch passes through a query again, with checks that may now give other keys.
void forget_joined_rows(sql::EvalContext& context);

}  // namespace penstock::lookup
