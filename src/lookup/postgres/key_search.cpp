#include "lookup/postgres/key_search.h"

#include <algorithm>
#include <ranges>
#include <utility>

#include <fmt/format.h>

#include "base/text/address.h"
#include "base/text/text.h"
#include "postgres/binary_format.h"

namespace penstock::lookup::pg {
namespace {

using postgres::ArrayParameter;
using postgres::Connection;
using postgres::Parameter;

// A hex digit follows a prefix, so every spelling with it sorts before the prefix and a 'g'.
constexpr std::size_t kLongestPrefix = kAddressLength - 1;
// "0x" and five digits tell a million addresses apart. Each letter doubles the spellings, and a
// decimal digit is free.
constexpr std::size_t kShortestPrefix = 7;
constexpr std::size_t kFewestLetters = 2;
// To read fewer for each batch costs too little to mention.
constexpr int kFewestKeysToIndex = 10'000;

// Where the spellings sort that begin with a blank or with "0X", if not among the others. The
// section sign closely follows the no-break space.
constexpr std::string_view kOutliers =
    "({0} >= '' AND {0} < '0x' OR {0} >= '\u00A0' AND {0} < '\u00A7')";

// For a stored address, its normal form.
std::string respelled(std::string_view stored) {
  return fmt::format("lower(btrim({}, {}))", stored, postgres::quote_literal(kAddressBlanks));
}

std::string may_be_respelled(std::string_view stored) {
  return fmt::format("octet_length({0}) >= {1} AND {0} <> {2}", stored, kAddressLength,
                     respelled(stored));
}

// The start of the address, in every mix of letter cases.
std::vector<std::string> spellings_of_prefix(std::string_view address) {
  std::vector<std::size_t> letters;
  std::size_t length = 2;
  for (; length < kLongestPrefix; ++length) {
    if (address[length] < 'a') continue;
    if (length >= kShortestPrefix && letters.size() >= kFewestLetters) break;
    letters.push_back(length);
  }
  std::vector<std::string> spellings{std::string(address.substr(0, length))};
  for (const std::size_t letter : letters) {
    for (std::size_t i = 0, count = spellings.size(); i < count; ++i) {
      spellings.push_back(spellings[i]);
      spellings.back()[letter] = static_cast<char>(address[letter] - 'a' + 'A');
    }
  }
  return spellings;
}

std::vector<std::string_view> addresses_among(Keys keys) {
  return keys | std::views::filter(is_address) | std::ranges::to<std::vector>();
}

// Returns the placeholder.
template <class Texts>
std::string add_parameter(std::vector<Parameter>& parameters, const Texts& texts) {
  parameters.push_back(
      ArrayParameter::of_texts(std::vector<std::string_view>(texts.begin(), texts.end())));
  return fmt::format("${}", parameters.size());
}

// Spellings that a collation could sort apart: it may read a pair as one letter, as Danish does
// "aa", or digits as a number.
std::vector<std::string> awkward_spellings() {
  constexpr std::string_view kDigits = "019abcdefABCDEF";
  const std::string middle(kAddressLength - 6, '0');
  std::vector<std::string> spellings;
  for (const char first : kDigits) {
    for (const char second : kDigits) {
      spellings.push_back(fmt::format("0x{0}{1}{2}{0}{1}", first, second, middle));
    }
  }
  const std::string address = spellings.back();
  for (const std::string_view blank : {" ", "\t", "\n", "\v", "\f", "\r", "\u00A0"}) {
    spellings.push_back(fmt::format("{}{}", blank, address));
    spellings.push_back(fmt::format("{}{}", address, blank));
  }
  spellings.push_back(ascii_upper(address));
  return spellings;
}

}  // namespace

std::string KeySearch::index_statement(const Layout& layout) {
  const std::string stored =
      fmt::format(R"(({}::text COLLATE "C"))", postgres::quote_name(layout.column));
  if (layout.ignore_case) {
    return fmt::format("CREATE INDEX ON {} (lower{})", layout.name.quoted(), stored);
  }
  return fmt::format("CREATE INDEX ON {} ({}) WHERE {}", layout.name.quoted(), respelled(stored),
                     may_be_respelled(stored));
}

std::string KeySearch::normal_form(const Layout& layout) {
  const std::string stored = layout.stored_key();
  return fmt::format("CASE WHEN {0} AND {1} ~ '^0x[0-9a-f]{{40}}$' THEN {1} ELSE {2} END",
                     may_be_respelled(stored), respelled(stored), layout.key());
}

Result<> KeySearch::inspect(Connection& connection, std::stop_token stop) {
  // The planner then takes an index wherever one can serve, however small the table is today.
  TRY(connection.execute(
      "SAVEPOINT plans; SET LOCAL enable_seqscan = off; SET LOCAL enable_sort = off; "
      "SET LOCAL jit = off",
      {}, stop));
  Way way = Way::kUnindexed;
  if (!layout_.ignore_case && TRY(is_served(connection, Way::kOwnIndex, stop))) {
    way = Way::kOwnIndex;
  } else if (TRY(is_served(connection, Way::kCaseless, stop))) {
    way = layout_.ignore_case ? Way::kCaseless : TRY(way_of_collation(connection, stop));
  }
  TRY(connection.execute("ROLLBACK TO plans", {}, stop));
  way_ = way;
  return {};
}

Result<std::string> KeySearch::missing_index(Connection& connection, std::stop_token stop) const {
  const Way way = way_;
  if (has_best_index()) return "";
  const postgres::Reply slow = TRY(connection.execute(
      fmt::format("SELECT EXISTS (SELECT FROM {} WHERE {} OFFSET {}), relkind = 'v' "
                  "FROM pg_catalog.pg_class WHERE oid = $1::regclass",
                  layout_.from(), uses_index() ? fmt::format(kOutliers, order(way)) : "true",
                  kFewestKeysToIndex - 1),
      {layout_.name.quoted()}, stop));
  if (!slow.boolean(0, 0) && !layout_.ignore_case) return "";
  const std::string statement = way == Way::kUnindexed && !layout_.ignore_case
                                    ? fmt::format("CREATE INDEX ON {} ({})", layout_.name.quoted(),
                                                  postgres::quote_name(layout_.column))
                                    : index_statement(layout_);
  return statement + (slow.boolean(0, 1) ? "; but on the table behind this view" : ";");
}

Result<bool> KeySearch::is_served(Connection& connection, Way way, std::stop_token stop) const {
  // With a constant key the planner would need no order, and any index of a view would pass.
  const postgres::Reply reply = TRY(connection.execute(
      "EXPLAIN (FORMAT JSON) " + probe(way, "(SELECT '0x')", "random()::text"), {}, stop));
  const std::string_view plan = reply.text(0, 0);
  return plan.contains(R"("Index Cond")") && !plan.contains(R"("Seq Scan")") &&
         !plan.contains(R"("Sort")");
}

Result<KeySearch::Way> KeySearch::way_of_collation(Connection& connection,
                                                   std::stop_token stop) const {
  std::vector<Parameter> parameters;
  const std::string spellings = add_parameter(parameters, awkward_spellings());
  // The union lends the column's collation to the samples.
  const postgres::Reply sorts = TRY(connection.execute(
      fmt::format(R"(
          SELECT bool_and(sample >= prefix AND sample < prefix || 'g' OR {})
                   AND NOT bool_or(left(sample, 0) || 'Z' < 'a'),
                 bool_or(left(sample, 0) || 'Z' < 'a')
          FROM (SELECT {}::text FROM {} WHERE false UNION ALL SELECT unnest({})) s (sample),
               textin(textout(left({}, {}))) prefix)",
                  fmt::format(kOutliers, "sample"), order(Way::kCaseless), layout_.from(),
                  spellings, respelled(R"(sample COLLATE "C")"), kLongestPrefix),
      parameters, stop));
  if (sorts.boolean(0, 0)) return Way::kCaseless;
  return sorts.boolean(0, 1) ? Way::kBytewise : Way::kScan;
}

std::string KeySearch::order(Way way) const {
  if (way == Way::kOwnIndex) return respelled(layout_.stored_key());
  return layout_.ignore_case ? layout_.key() : "t." + postgres::quote_name(layout_.column);
}

// With ORDER BY and LIMIT, no estimate can talk the planner out of the index.
std::string KeySearch::probe(Way way, std::string_view prefix, std::string_view key) const {
  const std::string stored = layout_.stored_key();
  return fmt::format(
      "SELECT {0} FROM {1} WHERE {2} >= {3} AND {2} < {3} || 'g' AND {4} = {5} AND {6} "
      "ORDER BY {2} LIMIT {7}",
      stored, layout_.from(), order(way), prefix, respelled(stored), key,
      way == Way::kOwnIndex ? may_be_respelled(stored) : "true",
      layout_.columns.empty() ? 1 : 2);  // A join has to know of a second row.
}

std::string KeySearch::rows(Keys keys, std::vector<Parameter>& parameters) const {
  const std::string exact = layout_.has_one_of(add_parameter(parameters, keys));
  return fmt::format("SELECT {} AS key, {} AS stored FROM {} WHERE {} UNION ALL {}", layout_.key(),
                     layout_.stored_key(), layout_.from(), exact, respelled_rows(keys, parameters));
}

std::string KeySearch::respelled_rows(Keys keys, std::vector<Parameter>& parameters) const {
  const std::vector<std::string_view> addresses = addresses_among(keys);
  if (addresses.empty()) return "SELECT '' AS key, '' AS stored WHERE false";
  const Way way = way_;
  const std::string stored = layout_.stored_key();
  const auto among = [&](std::string_view condition) {
    return fmt::format("SELECT {0} AS key, {1} AS stored FROM {2} WHERE {3} AND {0} = ANY ({4})",
                       respelled(stored), stored, layout_.from(), condition,
                       add_parameter(parameters, addresses));
  };
  if (way == Way::kUnindexed || way == Way::kScan) return among("true");

  std::vector<std::string> prefixes;
  std::vector<std::string_view> owners;
  for (const std::string_view address : addresses) {
    if (way == Way::kBytewise) {
      prefixes.append_range(spellings_of_prefix(address));
    } else {
      prefixes.emplace_back(address.substr(0, kLongestPrefix));
    }
    owners.resize(prefixes.size(), address);
  }
  const std::string first = add_parameter(parameters, prefixes);
  const std::string second = add_parameter(parameters, owners);
  // The subqueries hide the arrays' size, for which the server would compile the query.
  std::string probes = fmt::format(
      "SELECT p.key, s.stored FROM unnest((SELECT {}), (SELECT {})) p (prefix, key), "
      "LATERAL ({}) s (stored)",
      first, second, probe(way, "p.prefix", "p.key"));
  if (way == Way::kOwnIndex) return probes;
  return fmt::format("{} UNION ALL {}", probes, among(fmt::format(kOutliers, order(way))));
}

std::string KeySearch::matches(Keys keys, std::vector<Parameter>& parameters) const {
  std::string exact = layout_.has_one_of(add_parameter(parameters, keys));
  const std::vector<std::string_view> addresses = addresses_among(keys);
  if (addresses.empty()) return exact;
  return fmt::format("({} OR {} = ANY ({}))", exact, respelled(layout_.stored_key()),
                     add_parameter(parameters, addresses));
}

}  // namespace penstock::lookup::pg
