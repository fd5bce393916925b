#pragma once

// Turns a condition on a table's columns into what `eth_getLogs` can ask for.

#include <string>
#include <vector>

#include "evm/datasets/log_table.h"
#include "sql/analyze/condition.h"

namespace penstock::sources {

std::vector<sql::SearchColumn> log_columns_of(const evm::LogTable& table);

// They let through at least the logs of the wanted rows.
std::vector<evm::LogFilter> filters_for(const evm::LogTable& table, const sql::Condition& wanted);

// A line for each of those filters. Here the condition may name dynamic tables.
std::vector<std::string> explain_filters(const evm::LogTable& table, const sql::Condition& wanted);

}  // namespace penstock::sources
