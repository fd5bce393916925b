#pragma once

#include <functional>
#include <set>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "sinks/postgres/undo/undo_plan.h"
#include "sinks/postgres/undo/undoing.h"

namespace penstock::sinks::pg {

using Images = std::span<const std::string_view>;

// False, with nothing changed, if a row that `write` writes collides with another.
Result<bool> fits(const Undoing& undoing, const std::function<Result<>()>& write);

// Writes images back to a table with a key.
struct Restorer {
  const Undoing& undoing;
  // Only these columns go back; what the table's user has done to others stays.
  std::set<std::string> written;
  bool takes_turns = false;  // A row that needs a value which another still holds waits for it.

  // Fails unless the table then holds the plan's rows, whatever its triggers make of them.
  Result<> carry_out(const UndoPlan& plan) const;

  Result<> delete_rows(Images keys) const;
  // As the sink would. A row that is new takes its other columns from its image in `others`.
  Result<> upsert_rows(Images images, Images others, const ConflictRule& rule) const;
  // The row of each key, or nothing.
  Result<std::vector<std::string>> read_rows(Images keys) const;

 private:
  Result<bool> attempt(const UndoPlan& plan) const;
  Result<bool> holds(Images images, bool may_be_gone) const;
  Result<> check_names(Images images, bool of_own_columns) const;
  Result<> update_rows(Images images) const;
  Result<> update_in_any_order(std::vector<std::string_view> images) const;
  Result<> insert_rows(Images images, Images others, const ConflictRule* on_conflict) const;
  Result<std::string> has_key_of(const ImageSet& images) const;
  std::vector<StoredColumn> values_among(std::vector<StoredColumn> columns) const;
};

}  // namespace penstock::sinks::pg
