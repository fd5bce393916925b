#pragma once

#include <cstdint>
#include <stop_token>
#include <string>
#include <string_view>
#include <vector>

#include "sinks/postgres/setup/sink_setup.h"

namespace penstock::sinks::pg {

TableName shadow_of(const TableName& table);
// Digests of the name and the type of each column that the sink writes.
std::string columns_note(const Table& table);

// The table that is to take a live one's place, and all that it takes over from that. It lasts for
// one transaction.
class ShadowTable {
 public:
  // `live` is the state of the sink that wrote the table.
  static Result<ShadowTable> design(Connection& connection, const Request& request,
                                    const connector::SinkState& live, std::stop_token stop);

  // Equal for two designs of the same columns and constraints.
  std::string shape() const;
  // For people: how its columns differ from the live table's.
  const std::vector<std::string>& differences() const { return differences_; }

  // Fails if the live table has something that the swap would lose.
  Result<> check_nothing_is_lost() const;
  // Such rows are from before the sink's position began, as when Turbo has written them.
  Result<> check_has_no_row_before(const std::string& column, std::int64_t block) const;
  // A row that shows none of these keys, of which each line has one, may be that of a removed key.
  Result<> check_rows_have_a_key_of(const std::string& keys) const;
  // Several values in such a column may be the user's edits, as in `false AS credited`.
  Result<> check_are_constant(const std::vector<std::string>& names) const;
  // Once it is filled: so may one value that is not the SQL's.
  Result<> check_constants_stay(const std::vector<std::string>& names) const;
  Result<> create() const;
  // Gives it the indexes that the live table has now.
  Result<> follow_indexes() const;
  // Keeps out everyone but readers.
  Result<> lock() const;
  // Puts it in the live table's place, and drops that. Readers wait from here on.
  Result<> exchange() const;

 private:
  struct Step {
    std::string subject;
    std::string statement;
  };
  struct OwnColumn {
    std::string name;
    std::string untouched;  // The value that a new row gets.
  };

  ShadowTable(Connection& connection, const Request& request, std::stop_token stop)
      : connection_(&connection),
        request_(&request),
        stop_(std::move(stop)),
        live_(request.table.name.quoted()),
        shadow_(shadow_of(request.table.name).quoted()) {}

  Result<> design_columns(const connector::SinkState& live);
  Result<> check_equal_to_a_row_of(const std::string& table,
                                   const std::vector<std::string>& names) const;
  std::string new_column(const Table::Column& column) const;
  // Runs `sql` with the live table's oid as {old}, and the two names as texts {live} and {shadow}.
  Result<Reply> ask(std::string_view sql) const;
  // `sql` gives the subject and the statement of each.
  Result<std::vector<Step>> steps(std::string_view sql) const;
  Result<> take(const std::vector<Step>& steps) const;

  Connection* connection_;
  const Request* request_;
  std::stop_token stop_;
  std::string live_;
  std::string shadow_;
  std::int64_t oid_ = 0;
  std::vector<std::string> former_key_;  // Sorted. Empty unless the key has changed.
  bool knows_columns_ = false;           // Which of them the sink has written.
  bool needs_key_ = false;               // No index of the live table will do for it.
  std::vector<std::string> columns_;
  std::vector<Step> constraints_;
  std::vector<OwnColumn> own_columns_;
  std::vector<std::string> differences_;
};

}  // namespace penstock::sinks::pg
