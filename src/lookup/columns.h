#pragma once

// The further columns of a dynamic table, and the form in which one key's values travel.

#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "base/batch.h"
#include "base/error.h"
#include "sql/function.h"

namespace penstock::lookup {

inline constexpr std::size_t kMaxColumns = 50;

struct Column {
  std::string name;
  std::string declared;  // Its type, as Postgres reads it.
  sql::Type type;

  static Result<Column> of(std::string name, std::string_view postgres_type);

  // Whether values of that type become its own without a CAST.
  bool takes(const sql::Type& given) const;
  // Makes its values of texts, for the rows of `call`. It fails for one that it would round.
  Result<sql::Vector> parse(const sql::Vector& texts, const sql::Invocation& call) const;
  // The typed text as every store reads it alike. Fails unless it is one of its values.
  Result<std::string> canonical(std::string_view text) const;
};

bool is_zoned(const Column& column);

using Columns = std::vector<Column>;

// A key's values are packed into one string: each as text after its length, as in a binary COPY.
using Value = std::optional<std::string_view>;
void pack(std::string& packed, Value value);
Value unpack(std::string_view packed, std::size_t index);
// Stands for the values of a key that has several rows. It is too short to be any.
inline constexpr std::string_view kSeveralRows = "!";

// The packed values of these rows of `found`, which has each column by its name.
Result<std::vector<std::string>> pack_rows(const Columns& columns, const Batch& found,
                                           std::vector<std::int32_t> rows,
                                           sql::EvalContext& context);

}  // namespace penstock::lookup
