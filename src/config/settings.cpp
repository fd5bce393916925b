#include "config/settings.h"

#include <algorithm>
#include <utility>

#include <fmt/format.h>
#include <fmt/ranges.h>

#include "base/duration.h"
#include "base/text/text.h"

namespace penstock::config {
namespace {

struct Mistake {
  std::string expected;
  std::string hint;
};

std::string letters_and_digits(std::string_view text) {
  std::string kept = ascii_lower(text);
  std::erase_if(kept, [](char c) { return c == '_' || c == '-' || c == ' ' || c == '.'; });
  return kept;
}

std::optional<bool> parse_boolean(std::string_view text) {
  if (equals_ignoring_case(text, "true")) return true;
  if (equals_ignoring_case(text, "false")) return false;
  return std::nullopt;
}

std::optional<Mistake> check_integer(const Key& key, const Yaml& value) {
  const auto number = parse_int64(value.text.value);
  if (number && *number >= key.min && *number <= key.max) return std::nullopt;
  return Mistake{key.max == Key{}.max
                     ? fmt::format("a whole number of at least {}", key.min)
                     : fmt::format("a whole number from {} to {}", key.min, key.max),
                 number ? std::string(key.help) : "write it in plain digits, such as 1000"};
}

std::optional<Mistake> check_choice(const Key& key, Yaml& value) {
  std::vector<std::string> choices;
  for (const std::string_view choice : split(key.choices, ' ')) {
    if (letters_and_digits(choice) == letters_and_digits(value.text.value)) {
      value.text = {.value = std::string(choice), .span = value.text.span};
      return std::nullopt;
    }
    choices.emplace_back(choice);
  }
  return Mistake{fmt::format("one of {}", fmt::join(choices, ", ")),
                 suggest(value.text.value, choices)};
}

std::optional<Mistake> check_value(const Key& key, Yaml& value) {
  const std::string& text = value.text.value;
  switch (key.kind) {
    case Kind::kText:
      if (!trim(text).empty()) return std::nullopt;
      return Mistake{"text", value.kind == Yaml::Kind::kList
                                 ? "write one string; separate several names with commas"
                                 : std::string(key.help)};
    case Kind::kInteger:
      return check_integer(key, value);
    case Kind::kBoolean:
      if (parse_boolean(text)) return std::nullopt;
      return Mistake{"true or false", std::string(key.help)};
    case Kind::kDuration:
      if (parse_duration(text)) return std::nullopt;
      return Mistake{"a duration of up to a year", "give it a unit, such as 500ms, 2s or 1m"};
    case Kind::kChoice:
      return check_choice(key, value);
    case Kind::kMap:
      if (value.kind == Yaml::Kind::kMap) return std::nullopt;
      return Mistake{"a map", "put 'name: value' pairs on indented lines below it"};
    case Kind::kAny:
      return std::nullopt;
  }
  std::unreachable();
}

}  // namespace

Settings Settings::read(const Yaml& map, std::span<const Key> keys, std::string owner, Span where,
                        Diagnostics& diagnostics) {
  Settings settings;
  settings.owner_ = std::move(owner);
  settings.where_ = where;
  const std::string& name_of_map = settings.owner_;

  std::vector<std::string> offered;
  for (const Key& key : keys) {
    if (key.use == Use::kOptional || key.use == Use::kRequired) offered.emplace_back(key.name);
  }

  std::vector<std::string> misspelt;
  for (const auto& [name, written] : map.entries) {
    const auto key = std::ranges::find(keys, name.value, &Key::name);
    if (key == keys.end()) {
      diagnostics.error(name.span, fmt::format("unknown key '{}' in {}", name.value, name_of_map),
                        suggest(name.value, offered));
      if (auto meant = nearest(name.value, offered)) misspelt.push_back(*std::move(meant));
    } else if (key->use == Use::kStray) {
      diagnostics.warning(name.span,
                          fmt::format("'{}' has no effect in {}", key->name, name_of_map),
                          std::string(key->help));
    } else if (key->use == Use::kUnsupported) {
      diagnostics.error(name.span,
                        fmt::format("'{}' is not supported in {}", key->name, name_of_map),
                        std::string(key->help));
    } else if (written.kind != Yaml::Kind::kNull || key->use == Use::kRequired) {
      Yaml value = written;
      if (const auto mistake = check_value(*key, value)) {
        diagnostics.error(
            value.text.span,
            fmt::format("'{}' in {} must be {}", key->name, name_of_map, mistake->expected),
            mistake->hint);
      } else {
        settings.values_.emplace(key->name, std::move(value));
      }
    }
  }

  for (const Key& key : keys) {
    if (key.use == Use::kRequired && map.find(key.name) == nullptr &&
        !std::ranges::contains(misspelt, key.name)) {
      diagnostics.error(where, fmt::format("{} needs the key '{}'", name_of_map, key.name),
                        fmt::format("add '{}': {}", key.name, key.help));
    }
  }
  return settings;
}

const Yaml* Settings::yaml(std::string_view key) const {
  const auto found = values_.find(key);
  return found == values_.end() ? nullptr : &found->second;
}

const Text* Settings::text(std::string_view key) const {
  const Yaml* value = yaml(key);
  return value != nullptr && value->kind == Yaml::Kind::kScalar ? &value->text : nullptr;
}

std::string Settings::text_or(std::string_view key, std::string_view fallback) const {
  const Text* found = text(key);
  return found != nullptr ? found->value : std::string(fallback);
}

std::optional<std::int64_t> Settings::integer(std::string_view key) const {
  return parse_int64(text_or(key, ""));
}

std::optional<bool> Settings::boolean(std::string_view key) const {
  return parse_boolean(text_or(key, ""));
}

std::optional<std::chrono::milliseconds> Settings::duration(std::string_view key) const {
  return parse_duration(text_or(key, ""));
}

std::vector<Located<std::string>> Settings::list(std::string_view key) const {
  std::vector<Located<std::string>> items;
  const Text* whole = text(key);
  if (whole == nullptr) return items;
  for (const std::string_view piece : split(whole->value, ',')) {
    const std::string_view item = trim(piece);
    const auto offset = static_cast<std::size_t>(item.data() - whole->value.data());
    items.push_back({std::string(item), whole->locate({offset, item.size()})});
  }
  return items;
}

Span Settings::span(std::string_view key) const {
  const Yaml* value = yaml(key);
  return value != nullptr ? value->text.span : where_;
}

}  // namespace penstock::config
