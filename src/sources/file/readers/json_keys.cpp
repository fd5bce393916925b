#include "sources/file/readers/json_keys.h"

#include <algorithm>
#include <map>
#include <span>
#include <vector>

#include <fmt/format.h>
#include <fmt/ranges.h>

#include "base/text/text.h"
#include "formats/json_cells.h"

namespace penstock::sources::file {
namespace {

using enum Cell::Kind;

// The names that lead to a value. An array in an array is a row, whose columns have numbers.
using Path = std::vector<std::string>;

std::string dotted_name(const Path& path) { return fmt::to_string(fmt::join(path, ".")); }

std::string step_to(const Cell& parent, const Cell& member) {
  if (parent.kind == kObject) return std::string(member.name);
  return std::to_string(&member - parent.members.data() + 1);
}

class Fields {
 public:
  explicit Fields(const IsWanted& is_wanted) : is_wanted_(is_wanted) {}

  void add(const Cell& cell, bool is_item) {
    if (cell.kind != kList && cell.kind != kObject) {
      if (found_.size() <= kMaxFields)
        found_[path_] |= is_wanted_(path_.empty() ? "" : path_.back(), cell.text);
    } else if (holds_items(cell, is_item)) {
      for (const Cell& item : cell.members) add(item, /*is_item=*/true);
    } else {
      for (const Cell& member : cell.members) {
        path_.push_back(step_to(cell, member));
        add(member, /*is_item=*/false);
        path_.pop_back();
      }
    }
  }

  Result<Path> choose(const std::string& name) const {
    if (found_.size() > kMaxFields) {
      return fail(fmt::format("it has over {} different fields", kMaxFields),
                  "put the keys in an array");
    }
    std::vector<std::string> names;
    std::vector<Path> chosen;
    for (const auto& [path, is_wanted] : found_) {
      names.push_back(dotted_name(path));
      if (!name.empty() && names.back() == name) return path;
      if (name.empty() ? is_wanted : !path.empty() && equals_ignoring_case(path.back(), name)) {
        chosen.push_back(path);
      }
    }
    if (chosen.size() == 1) return chosen.front();
    if (chosen.size() > 1) {
      return fail(fmt::format("both '{}' and '{}' could be the keys", dotted_name(chosen[0]),
                              dotted_name(chosen[1])),
                  "choose one with --column NAME");
    }
    if (!name.empty())
      return fail(fmt::format("no field is named '{}'", name), suggest(name, names));
    if (found_.empty() || found_.contains({})) return Path();
    return fail("no field holds addresses", "choose one with --column NAME; " + suggest("", names));
  }

 private:
  const IsWanted& is_wanted_;
  Path path_;
  std::map<Path, bool> found_;
};

class Keys {
 public:
  Keys(const Path& path, const std::vector<std::int64_t>& lines, const TakeKey& take)
      : path_(path), lines_(lines), take_(take) {}

  Result<> follow(const Cell& cell, bool is_item, std::size_t depth, const Cell* owner = nullptr) {
    if (holds_items(cell, is_item)) {
      for (const Cell& item : cell.members) TRY(follow(item, /*is_item=*/true, depth, owner));
      return {};
    }
    if (depth == path_.size() && (cell.kind == kText || cell.kind == kNumber)) {
      TRY(take_(cell.text, place_of(cell), owner));
      ++taken_;
      return {};
    }
    bool is_there = false;
    for (const Cell& member : cell.members) {
      if (depth == path_.size() || step_to(cell, member) != path_[depth]) continue;
      TRY(follow(member, /*is_item=*/false, depth + 1, &cell));
      is_there = true;
    }
    if (is_there) return {};
    return fail(path_.empty()
                    ? fmt::format("{} is not text", place_of(cell))
                    : fmt::format("{} has no text in '{}'", place_of(cell), dotted_name(path_)),
                "fill it in, or delete it");
  }

 private:
  std::string place_of(const Cell& cell) const {
    return lines_.empty() ? fmt::format("item {}", taken_ + 1)
                          : fmt::format("line {}", lines_[cell.row]);
  }

  const Path& path_;
  const std::vector<std::int64_t>& lines_;
  const TakeKey& take_;
  std::size_t taken_ = 0;
};

bool is_json_lines(std::string_view text) {
  const std::size_t end = text.find('\n');
  return end != std::string_view::npos && Documents(text.substr(0, end)).read_any(end);
}

}  // namespace

// pandas writes a column as an object whose keys are row numbers.
bool holds_items(const Cell& cell, bool is_item) {
  if (cell.kind == kList) return !is_item;
  const auto is_numbered = [](const Cell& member) { return parse_int64(member.name).has_value(); };
  return cell.kind == kObject && !is_item && !cell.members.empty() &&
         std::ranges::all_of(cell.members, is_numbered);
}

bool starts_as_json(std::string_view text) {
  text = trim(text);
  if (!text.starts_with('[') && !text.starts_with('{')) return false;
  const std::string_view inside = trim(text.substr(1));
  const std::string_view starts = text.front() == '[' ? R"("'{[]-0123456789)" : R"("'})";
  return inside.empty() || starts.contains(inside.front());
}

Result<std::string> read_json_keys(std::string_view text, const std::string& name,
                                   const IsWanted& is_wanted, const TakeKey& take) {
  if (text.size() > kMaxJsonListBytes) {
    return fail(fmt::format("it is over the limit of {} MiB for JSON", kMaxJsonListBytes >> 20U),
                "split it, or put each key on a line of its own");
  }
  const bool has_lines = is_json_lines(trim(text));
  Documents documents(text);
  std::vector<const Cell*> values;
  std::vector<std::int64_t> lines;
  std::int64_t line = 1;
  for (std::size_t at = 0, size = 0; at < text.size(); at += size) {
    // Each value takes the blank lines above it.
    const std::string_view rest = text.substr(at);
    const std::size_t first = rest.find_first_not_of(" \t\n");
    if (first == std::string_view::npos) break;
    size = has_lines ? std::min(rest.find('\n', first), rest.size()) : rest.size();
    line += std::ranges::count(rest.substr(0, first), '\n');
    const auto value = documents.read_any(size);
    if (!value) {
      const std::size_t end = std::max(documents.failed_at(), at + first);
      return fail(fmt::format("line {} {}", 1 + std::ranges::count(text.substr(0, end), '\n'),
                              value.error().message),
                  R"(write it as ["0x…", "0x…"], or put each key on a line of its own)");
    }
    values.push_back(*value);
    if (has_lines) lines.push_back(line);
  }

  Fields fields(is_wanted);
  for (const Cell* value : values) fields.add(*value, has_lines);
  const Path path = TRY(fields.choose(name));
  Keys keys(path, lines, take);
  for (const Cell* value : values) TRY(keys.follow(*value, has_lines, 0));
  return dotted_name(path);
}

}  // namespace penstock::sources::file
