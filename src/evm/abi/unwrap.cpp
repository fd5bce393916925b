// Finds the ABI in what explorers, compilers and build tools write.

#include <algorithm>
#include <array>
#include <ranges>
#include <set>
#include <utility>

#include <fmt/format.h>
#include <fmt/ranges.h>

#include "base/text/text.h"
#include "evm/abi/json.h"
#include "evm/abi/parse.h"

namespace penstock::evm::abi {
namespace {

constexpr int kMaxStringDepth = 4;  // Of JSON within a string of JSON.
constexpr std::size_t kMostNamed = 8;
constexpr auto kEntryTypes = std::to_array<std::string_view>(
    {"event", "function", "error", "constructor", "fallback", "receive"});

std::string described(const std::vector<Parameter>& parameters) {
  std::string text;
  for (const auto& [name, type, indexed] : parameters) {
    text += fmt::format("{} {} {}({}),", type.canonical, indexed, name, described(type.members));
  }
  return text;
}

bool is_entry(Json value) {
  const auto text = value_or<std::string_view>(value, "");
  return std::ranges::contains(kEntryTypes, field_or<std::string_view>(value, "type", "")) ||
         (text.starts_with("event ") && text.contains('('));
}

// Collects the different ABIs of one text.
class Finder {
 public:
  struct Found {
    std::string place;
    std::string abi;
    std::set<std::string> events;
  };

  Result<> search_text(std::string_view text) {
    text = trim(text);
    if (text.size() > kMaxAbiBytes) {
      return fail(fmt::format("it is larger than {} MiB", kMaxAbiBytes >> 20U));
    }
    if (looks_like_json(text)) {
      simdjson::dom::parser parser;
      const Json root = TRY(parse_json(parser, text));
      TRY(search(root, /*is_expected=*/true));
      if (reason_.empty()) note_reason(root);
      return {};
    }
    if (text.contains("Contract JSON ABI")) return search_listing(text);
    // JSON in a JavaScript module or a Markdown fence, or below a comment.
    const std::size_t first = text.find_first_of("[{");
    const std::size_t last = text.find_last_of("]}");
    if (text.contains(R"("type")") && first < last && last != std::string_view::npos) {
      return search_text(text.substr(first, last + 1 - first));
    }
    return add_plain(text);
  }

  // Those that have events, or else one that has none.
  const std::vector<Found>& found() const { return found_; }
  // What the text says in an ABI's place; may be empty.
  const std::string& reason() const { return reason_; }

 private:
  // What `solc --abi` prints: a heading for each contract, and its ABI on one line.
  Result<> search_listing(std::string_view text) {
    for (const std::string_view line : split(text, '\n')) {
      if (line.starts_with("=======")) place_ = fmt::format("{:.100}", trim(line));
      if (line.starts_with('[')) TRY(add(std::string(line)));
    }
    return {};
  }

  // Declarations, or words such as "Contract source code not verified".
  Result<> add_plain(std::string_view text) {
    if (text.contains('(') || !text.contains(' ')) return add(std::string(text));
    reason_ = text;
    return {};
  }

  // `is_expected` says that an ABI belongs here, so it may also be written as declarations.
  Result<> search(Json value, bool is_expected) {
    if (std::string_view text; value.get(text) == simdjson::SUCCESS) {
      return search_string(trim(text), is_expected);
    }
    if (simdjson::dom::object object; value.get(object) == simdjson::SUCCESS) {
      return search_object(object);
    }
    simdjson::dom::array items;
    if (value.get(items) != simdjson::SUCCESS) return {};
    bool is_abi = is_expected && items.size() == 0;
    for (const Json item : items) {
      const auto text = value_or<std::string_view>(item, "");
      is_abi =
          is_abi || is_entry(item) || (is_expected && text.contains('(') && !looks_like_json(text));
    }
    if (is_abi) return add(simdjson::minify(value));
    std::size_t index = 0;
    for (const Json item : items) TRY(search_at(fmt::format("[{}]", index++), item, false));
    return {};
  }

  Result<> search_string(std::string_view text, bool is_expected) {
    if (!looks_like_json(text)) return is_expected && !text.empty() ? add_plain(text) : Result<>();
    if (string_depth_ == kMaxStringDepth) return {};
    simdjson::dom::parser parser;
    const Result<Json> inner = parse_json(parser, text);
    if (!inner) return is_expected ? Result<>(std::unexpected(inner.error())) : Result<>();
    ++string_depth_;
    TRY(search(*inner, is_expected));
    --string_depth_;
    return {};
  }

  Result<> search_object(simdjson::dom::object object) {
    const auto step = [](std::string_view key) {
      return !key.empty() && std::ranges::all_of(key, is_name_character)
                 ? fmt::format(".{:.100}", key)
                 : fmt::format("['{:.100}']", key);
    };
    // Beside its own ABI, an artifact has only copies of it and the contract's sources.
    for (const auto [key, value] : object) {
      if (equals_ignoring_case(key, "abi") && !value.is_null()) {
        return search_at(step(key), value, true);
      }
    }
    const auto type = field_or<std::string_view>(object, "type", "");
    if (type == "event" || (type == "function" && object["inputs"].is_array()))
      return add(simdjson::minify(object));
    for (const auto [key, value] : object) TRY(search_at(step(key), value, false));
    return {};
  }

  Result<> search_at(std::string_view step, Json value, bool is_expected) {
    place_ += step;
    TRY(search(value, is_expected));
    place_.resize(place_.size() - step.size());
    return {};
  }

  Result<> add(std::string abi) {
    if (found_.size() > kMostNamed) return {};
    Found next{place_, std::move(abi)};
    for (const Event& event : TRY(parse_bare_events(next.abi))) {
      next.events.insert(
          fmt::format("{}({}) {}", event.name, described(event.parameters), event.anonymous));
    }
    if (!next.events.empty()) std::erase_if(found_, [](auto& old) { return old.events.empty(); });
    if (found_.empty() ||
        (!next.events.empty() && !std::ranges::contains(found_, next.events, &Found::events))) {
      found_.push_back(std::move(next));
    }
    return {};
  }

  void note_reason(Json reply) {
    for (const char* place : {"/result", "/error/message", "/error", "/message"}) {
      std::string_view text;
      if (reply.at_pointer(place).get(text) != simdjson::SUCCESS) continue;
      if (reason_.empty() && text != "OK" && !looks_like_json(text)) reason_ = text;
    }
    if (reason_.empty() && !field_or(reply, "is_verified", true)) reason_ = "is_verified: false";
  }

  std::vector<Found> found_;
  std::string reason_;
  std::string place_ = "$";
  int string_depth_ = 0;
};

}  // namespace

std::optional<std::string> refusal_in(std::string_view reply) {
  Finder finder;
  if (!finder.search_text(reply) || !finder.found().empty() || finder.reason().empty()) {
    return std::nullopt;
  }
  return finder.reason();
}

std::unexpected<Error> explorer_refusal(std::string_view reason) {
  return fail(fmt::format("in place of an ABI it says '{:.200}'", reason),
              "check that the explorer has the contract's verified source, and the API key; "
              "or write the events as Solidity declarations");
}

Result<std::string> unwrap_abi(std::string_view text) {
  Finder finder;
  TRY(finder.search_text(text));
  const auto& found = finder.found();
  if (found.size() == 1) return found.front().abi;
  if (found.empty() && !finder.reason().empty()) return explorer_refusal(finder.reason());
  if (found.empty()) {
    return fail("it holds no ABI",
                "an ABI is a list of events and functions; an explorer has one only for a "
                "contract whose source is verified");
  }
  const auto places =
      found | std::views::take(kMostNamed) | std::views::transform(&Finder::Found::place);
  return fail(fmt::format("it holds several ABIs with different events, at {}{}",
                          fmt::join(places, ", "), found.size() > kMostNamed ? " and more" : ""),
              "save the one that you mean to a file of its own, or choose it from JSON with "
              "json_query(fetch_abi(...), 'path')");
}

Result<std::vector<Event>> parse_events(std::string_view abi) {
  return parse_bare_events(TRY(unwrap_abi(abi)));
}

}  // namespace penstock::evm::abi
