#include "evm/cache/scope.h"

#include <algorithm>
#include <limits>
#include <ranges>

#include "evm/cache/packing.h"

namespace penstock::evm {
namespace {

bool is_as_wide(const Scope::Term& wide, const Scope::Term& narrow) {
  for (std::size_t place = 0; place < wide.lists.size(); ++place) {
    if (wide.lists[place].empty()) continue;
    if (place >= narrow.lists.size() || narrow.lists[place].empty() ||
        !std::ranges::includes(wide.lists[place], narrow.lists[place])) {
      return false;
    }
  }
  return true;
}

}  // namespace

Scope Scope::everything() { return {{Term{{0, std::numeric_limits<std::int64_t>::max()}}}}; }

Scope Scope::of(const LogTable& table) {
  Scope scope;
  for (const LogFilter& filter : table.filters) {
    Term& term = scope.terms.emplace_back(BlockSpan{filter.first_block, filter.last_block});
    term.lists.push_back(filter.addresses);
    term.lists.append_range(filter.topics);
  }
  return scope;
}

Scope Scope::of(const TraceTable& table) {
  Scope scope;
  for (const TraceTable::Want& want : table.wants) {
    Term& term = scope.terms.emplace_back(want.blocks);
    std::vector<std::string>& kinds = term.lists.emplace_back();
    for (const auto [kind, name] : std::views::enumerate(Movement::kKindNames)) {
      if (want.kinds.has(static_cast<Movement::Kind>(kind))) kinds.emplace_back(name);
    }
    std::ranges::sort(kinds);
    term.lists.emplace_back(std::from_range, want.senders);
    term.lists.emplace_back(std::from_range, want.recipients);
  }
  return scope;
}

bool Scope::contains(const Scope& other, BlockSpan blocks) const {
  return std::ranges::all_of(other.terms, [&](const Term& wanted) {
    const std::int64_t first = std::max(wanted.blocks.first, blocks.first);
    const std::int64_t last = std::min(wanted.blocks.last, blocks.last);
    return first > last || std::ranges::any_of(terms, [&](const Term& own) {
             return own.blocks.holds(first) && own.blocks.holds(last) && is_as_wide(own, wanted);
           });
  });
}

std::string Scope::pack() const {
  std::string bytes;
  for (const Term& term : terms) {
    pack_number(bytes, term.blocks.first);
    pack_number(bytes, term.blocks.last);
    pack_number(bytes, std::ssize(term.lists));
    for (const auto& list : term.lists) {
      pack_number(bytes, std::ssize(list));
      for (const std::string& value : list) pack_hex(bytes, value);
    }
  }
  return bytes;
}

std::optional<Scope> Scope::unpack(std::string_view bytes) {
  Scope scope;
  Unpacker in(bytes);
  while (in.has_more()) {
    Term& term = scope.terms.emplace_back(BlockSpan{in.number(), in.number()});
    for (std::int64_t lists = in.number(); lists > 0 && !in.is_broken(); --lists) {
      std::vector<std::string>& list = term.lists.emplace_back();
      for (std::int64_t left = in.number(); left > 0 && !in.is_broken(); --left)
        list.push_back(in.hex());
    }
  }
  if (in.is_broken()) return std::nullopt;
  return scope;
}

}  // namespace penstock::evm
