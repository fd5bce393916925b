#include "sql/analyze/condition.h"

#include <algorithm>
#include <ranges>
#include <utility>

namespace penstock::sql {
namespace {

bool is_impossible(const Term& term) {
  const auto allows_nothing = [](const Restriction& each) {
    return each.values && each.values->empty();
  };
  return term.first_unit > term.last_unit ||
         std::ranges::any_of(term.fields | std::views::values, allows_nothing);
}

template <class T>
bool has_all(const std::set<T>& whole, const std::set<T>& part) {
  return std::ranges::all_of(part, [&](const T& each) { return whole.contains(each); });
}

template <class T>
void keep_common(std::set<T>& own, const std::set<T>& other) {
  std::erase_if(own, [&](const T& each) { return !other.contains(each); });
}

bool covers(const Term& wide, const Term& narrow) {
  const auto is_implied = [&](const auto& entry) {
    const auto& [values, tables] = entry.second;
    const auto other = narrow.fields.find(entry.first);
    return other != narrow.fields.end() && has_all(other->second.tables, tables) &&
           (!values || (other->second.values && has_all(*values, *other->second.values)));
  };
  return wide.first_unit <= narrow.first_unit && wide.last_unit >= narrow.last_unit &&
         std::ranges::all_of(wide.fields, is_implied);
}

// Whether they differ only in one field's values, so that one term can say what both do.
bool are_siblings(const Term& left, const Term& right) {
  if (left.first_unit != right.first_unit || left.last_unit != right.last_unit ||
      !std::ranges::equal(left.fields | std::views::keys, right.fields | std::views::keys)) {
    return false;
  }
  int differences = 0;
  for (const auto& [field, restriction] : left.fields) {
    const Restriction& other = right.fields.at(field);
    if (restriction.tables != other.tables) return false;
    differences += restriction.values == other.values ? 0 : 1;
  }
  return differences <= 1;
}

// Makes `term` cover `other` too.
void widen(Term& term, Term other) {
  term.first_unit = std::min(term.first_unit, other.first_unit);
  term.last_unit = std::max(term.last_unit, other.last_unit);
  for (auto& [field, own] : term.fields) {
    Restriction& theirs = other.fields[field];
    keep_common(own.tables, theirs.tables);
    if (own.values && theirs.values) {
      own.values->merge(*theirs.values);
    } else {
      own.values.reset();
    }
  }
  std::erase_if(term.fields, [](const auto& entry) { return entry.second == Restriction{}; });
}

Term narrowed(Term term, const Term& other) {
  term.first_unit = std::max(term.first_unit, other.first_unit);
  term.last_unit = std::min(term.last_unit, other.last_unit);
  for (const auto& [field, theirs] : other.fields) {
    Restriction& own = term.fields[field];
    own.tables.insert_range(theirs.tables);
    if (!own.values) {
      own.values = theirs.values;
    } else if (theirs.values) {
      keep_common(*own.values, *theirs.values);
    }
  }
  return term;
}

}  // namespace

std::set<std::string> Condition::tables() const {
  std::set<std::string> all;
  for (const Term& term : terms_) {
    for (const auto& [field, restriction] : term.fields) all.insert_range(restriction.tables);
  }
  return all;
}

void Condition::add(Term term) {
  const auto covers_new = [&](const Term& old) { return covers(old, term); };
  if (is_impossible(term) || std::ranges::any_of(terms_, covers_new)) return;
  std::erase_if(terms_, [&](const Term& old) { return covers(term, old); });

  auto partner =
      std::ranges::find_if(terms_, [&](const Term& old) { return are_siblings(old, term); });
  if (partner == terms_.end() && terms_.size() == kMostTerms) {
    partner = std::ranges::max_element(terms_, {}, [&](const Term& old) {
      return std::ranges::count_if(
          term.fields, [&](const auto& entry) { return old.fields.contains(entry.first); });
    });
  }
  if (partner == terms_.end()) return terms_.push_back(std::move(term));
  Term wider = std::move(*partner);
  terms_.erase(partner);
  widen(wider, std::move(term));
  add(std::move(wider));
}

void Condition::add(const Condition& other) {
  for (const Term& term : other.terms_) add(term);
}

Condition both(const Condition& left, const Condition& right) {
  Condition result;
  for (const Term& one : left.terms_) {
    for (const Term& other : right.terms_) result.add(narrowed(one, other));
  }
  return result;
}

}  // namespace penstock::sql
