#pragma once

#include <cstddef>
#include <functional>
#include <string>
#include <string_view>

#include "base/error.h"
#include "formats/cells.h"

namespace penstock::sources::file {

inline constexpr std::size_t kMaxJsonListBytes = std::size_t{128} << 20U;

// A plain list may well have keys such as {a} or [b].
bool starts_as_json(std::string_view text);

// `place` is like "item 3" or "line 3". `owner` is the object or row that has the key, if any.
using TakeKey =
    std::function<Result<>(std::string_view key, const std::string& place, const Cell* owner)>;
using IsWanted = std::function<bool(std::string_view field, std::string_view value)>;

// Whether it is an array of the list's items, or a column as pandas writes one.
bool holds_items(const Cell& cell, bool is_item);

// Gives the values of one field of a JSON value or of JSON Lines, through any arrays around it.
// Without a name, it is the only field that `is_wanted` holds for, or else the array's own items.
// Returns the field's name.
Result<std::string> read_json_keys(std::string_view text, const std::string& name,
                                   const IsWanted& is_wanted, const TakeKey& take);

}  // namespace penstock::sources::file
