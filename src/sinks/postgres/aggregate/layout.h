#pragma once

#include <stop_token>
#include <string>
#include <string_view>
#include <vector>

#include "sinks/postgres/aggregate/partials.h"

namespace penstock::sinks::pg::aggregate {

// The aggregate table and Penstock's own tables beside it, and the SQL that they have in common.
// Those tables have the columns of `Partials`; see docs/stored-formats.md.
class Layout {
 public:
  // One of those columns.
  struct Field {
    std::string name;
    Output output;
    std::string type;
    std::string collate;
    std::string stored;  // The quoted name of its column in the aggregate table, if any.

    // The field by which its value is picked among a group's rows.
    std::string order() const {
      if (output.is_extreme()) return name;
      return output.function == Function::kFirst ? "first_at" : "last_at";
    }
  };

  // `table` has been fitted to the one that exists.
  Layout(Spec spec, Table table);

  const Spec& spec() const { return spec_; }
  const Table& table() const { return table_; }
  const std::vector<Field>& keys() const { return keys_; }
  const std::vector<Field>& values() const { return values_; }
  std::vector<Field> sums() const;  // And counts.

  TableName totals() const { return own("totals"); }
  // Has the partials that are not final or, with Keeps::kRows, one for each row.
  TableName partials() const { return own("partials"); }

  // `pattern` once for each field, with {0} as its name.
  static std::string list(const std::vector<Field>& fields, std::string_view pattern = "{0}",
                          std::string_view separator = ", ");
  // What an index on the groups has. In an array, NULL equals NULL.
  std::string group_index() const { return list(keys_, "(ARRAY[{0}])"); }
  // Conditions that use an index: the row `one` of an own table has the group of `other`; and the
  // row `stored` of the aggregate table has, if that has this pattern of NULLs.
  std::string same_group(std::string_view one, std::string_view other) const;
  std::string is_stored_group(std::string_view other, std::string_view null_pattern) const;

  // A SELECT of the partials with their fields' types, and of their `other` columns.
  std::string select(const Partials& partials, std::string_view other = {}) const;
  // The aggregates that make one partial of many, as a select list.
  std::string folds() const;
  // The value of a field of two partials together.
  static std::string merged(const Field& field, std::string_view one, std::string_view other);
  // An INSERT that merges the `fields` of each row of `from` into its group's totals.
  std::string merge_into_totals(const std::vector<Field>& fields, std::string_view from) const;
  std::vector<Field> shown() const;  // The values that the aggregate table has.

  // `with` defines the relation `totals`. Gives each of its groups those values in the aggregate
  // table, and deletes those without rows, for which it runs `with` again.
  Result<> publish(Connection& connection, const std::string& with,
                   const std::vector<postgres::Parameter>& parameters, std::stop_token stop) const;

  // Rejects a NULL in a group that the table would not find again.
  Result<> check_groups(const Partials& partials) const;
  // Before any statement of a transaction.
  Result<> begin(Connection& connection, std::stop_token stop) const;

 private:
  TableName own(std::string_view kind) const;

  Spec spec_;
  Table table_;
  std::vector<Field> keys_;
  std::vector<Field> values_;
};

// Until the transaction ends, keeps out the other writers of a table that several processes share.
std::string lock_statement(const TableName& table);

}  // namespace penstock::sinks::pg::aggregate
