#include "formats/cells.h"

#include <algorithm>
#include <map>

#include <arrow/type.h>
#include <fmt/format.h>

#include "base/text/text.h"

namespace penstock::inline formats {

bool is_plain_number(std::string_view text) {
  const auto skip = [&](char c) {
    const bool is_there = text.starts_with(c);
    if (is_there) text.remove_prefix(1);
    return is_there;
  };
  const auto skip_digits = [&] {
    const auto end = std::ranges::find_if(text, [](char c) { return c < '0' || c > '9'; });
    const bool has_any = end != text.begin();
    text = {end, text.end()};
    return has_any;
  };
  skip('-');
  if (!skip('0') && !skip_digits()) return false;
  if (skip('.') && !skip_digits()) return false;
  if (skip('e') || skip('E')) {
    if (!skip('-')) skip('+');
    if (!skip_digits()) return false;
  }
  return text.empty();
}

Fitted<std::vector<Member>> members_of(Cells objects) {
  std::vector<Member> members;
  std::map<std::string_view, std::size_t> indexes;
  for (std::size_t row = 0; row < objects.size(); ++row) {
    if (objects[row] == nullptr) continue;
    for (const Cell& cell : objects[row]->members) {
      const auto [index, is_new] = indexes.try_emplace(cell.name, members.size());
      Member& member = is_new ? members.emplace_back(cell.name) : members[index->second];
      if (!is_new && member.owners.back() == row) {
        return std::unexpected(
            Misfit{cell.row, fmt::format("an object has the key {:?} twice", cell.name)});
      }
      member.cells.push_back(&cell);
      member.owners.push_back(row);
    }
  }
  return members;
}

Footprint& Footprint::operator+=(const Footprint& other) {
  fields += other.fields;
  slots += other.slots;
  values += other.values;
  return *this;
}

bool Footprint::is_wasteful() const {
  constexpr std::int64_t kFewFields = 128;
  constexpr std::int64_t kMostFields = 10'000;
  constexpr std::int64_t kManyFields = 512;
  const std::int64_t most_slots = kMostSlotsForAValue / (fields > kManyFields ? 10 : 1);
  return fields > kMostFields || (fields > kFewFields && slots > values * most_slots);
}

void TypeGuess::add(const Cell& cell) {
  using enum Cell::Kind;
  ++count_;
  if (cell.kind == kNull || cell.kind == kEmpty || kind_ == kText) return;
  if (kind_ != kNull && kind_ != cell.kind) {
    give_up();
    return;
  }
  kind_ = cell.kind;
  if (kind_ == kNumber) add_number(cell.text);
  if (kind_ != kList && kind_ != kObject) return;
  for (std::size_t i = 0; i < cell.members.size(); ++i) {
    TypeGuess* guess = member(cell.members[i].name, kind_ == kList ? 0 : i);
    if (guess == nullptr) {
      give_up();
      return;
    }
    guess->add(cell.members[i]);
  }
}

Footprint TypeGuess::footprint(std::int64_t rows) const {
  Footprint all;
  for (const TypeGuess& member : members_) {
    const std::int64_t slots = kind_ == Cell::Kind::kList ? member.count_ : rows;
    all += {1, slots, member.count_};
    all += member.footprint(slots);
  }
  return all;
}

void TypeGuess::drop_wasteful_fields() {
  for (TypeGuess& member : members_) member.drop_wasteful_fields();
  if (footprint(count_).is_wasteful()) give_up();
}

void TypeGuess::give_up() {
  kind_ = Cell::Kind::kText;
  names_ = std::vector<std::string>();
  members_ = std::vector<TypeGuess>();
}

TypeGuess* TypeGuess::member(std::string_view name, std::size_t likely_index) {
  if (likely_index < names_.size() && names_[likely_index] == name) return &members_[likely_index];
  const auto found = std::ranges::find(names_, name);
  if (found != names_.end()) return &members_[found - names_.begin()];
  if (names_.size() == kMaxFields) return nullptr;
  names_.emplace_back(name);
  return &members_.emplace_back();
}

void TypeGuess::add_number(std::string_view text) {
  constexpr std::size_t kAlwaysInt64Digits = 18;
  constexpr std::size_t kAlwaysWideDigits = 76;
  const bool is_whole =
      std::ranges::none_of(text, [](char c) { return c == '.' || c == 'e' || c == 'E'; });
  const bool is_short = is_whole && text.size() <= kAlwaysInt64Digits;
  const bool is_wide = is_whole && text.size() <= kAlwaysWideDigits;
  fits_int64_ = fits_int64_ && (is_short || parse_int64(text));
  fits_uint256_ = fits_uint256_ && !text.starts_with('-') && (is_wide || read_wide(text, false));
  fits_int256_ = fits_int256_ && (is_wide || read_wide(text, true));
  fits_double_ = fits_double_ && is_short_enough_for_double(text);
  if (!is_whole || std::ssize(text) > digits_.whole) digits_.make_room_for(text);
}

sql::Type TypeGuess::type() const {
  using enum Cell::Kind;
  if (kind_ == kBoolean) return arrow::boolean();
  if (kind_ == kList || kind_ == kObject) {
    arrow::FieldVector fields;
    for (std::size_t i = 0; i < names_.size(); ++i) {
      fields.push_back(arrow::field(names_[i], members_[i].type()));
      if (!fields.back()->type()) return nullptr;
    }
    if (kind_ == kObject) return arrow::struct_(fields);
    return arrow::list(fields.empty() ? arrow::utf8() : fields.front()->type());
  }
  if (kind_ != kNumber) return arrow::utf8();
  if (fits_int64_) return arrow::int64();
  if (fits_uint256_) return uint256_type();
  if (fits_int256_) return int256_type();
  return fits_double_ ? arrow::float64() : digits_.decimal_type();
}

}  // namespace penstock::inline formats
