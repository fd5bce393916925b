#pragma once

// Turns a condition on any table's columns into what its node can be asked for.

#include <string>
#include <vector>

#include "evm/datasets/table.h"
#include "sql/analyze/condition.h"

namespace penstock::sources {

std::vector<sql::SearchColumn> search_columns_of(const evm::Table& table);
// It still has the wanted rows.
evm::Table narrowed(evm::Table table, const sql::Condition& wanted);
// A line for each thing that is then asked for. Here the condition may name dynamic tables.
std::vector<std::string> explain_search(const evm::Table& table, const sql::Condition& wanted);

}  // namespace penstock::sources
