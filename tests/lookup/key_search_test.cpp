// Addresses in any spelling, in real tables of many kinds.

#include "lookup/postgres/key_search.h"

#include <random>
#include <set>

#include <fmt/format.h>
#include <gmock/gmock.h>
#include <unistd.h>

#include "base/text/text.h"
#include "support/postgres.h"

namespace penstock::lookup::pg {
namespace {

using test::must;

constexpr int kOtherKeys = 30'000;

struct Kind {
  std::string name;
  std::string definition;  // Of the table `keys`.
  bool uses_index = true;
  bool has_own_index = false;
  bool ignore_case = false;
};

class KeySearchIn : public test::WithPostgres, public testing::WithParamInterface<Kind> {
 protected:
  std::size_t below(std::size_t bound) { return random_() % bound; }

  // Some have long runs of digits or of one letter.
  std::string any_address() {
    const std::string_view digits =
        std::array{"0123456789abcdef", "0123456789abcdef", "0000000001a", "aaaadf", "019"}.at(
            below(5));
    std::string address = "0x";
    while (address.size() < 42) address += digits[below(digits.size())];
    return address;
  }

  std::string any_spelling(std::string address) {
    for (char& c : address) {
      if (c >= 'a' && below(c == 'x' ? 10 : 2) == 0) c = static_cast<char>(c - 'a' + 'A');
    }
    const auto blanks = [&] {
      return below(5) > 0 ? "" : std::array{" ", "\t", "\r\n", "\u00A0", "  \u00A0"}.at(below(5));
    };
    return fmt::format("{}{}{}", blanks(), address, blanks());
  }

 private:
  std::mt19937 random_{static_cast<unsigned>(
      parse_int64(Environment::of_process().get("PENSTOCK_TEST_SEED").value_or("1")).value())};
};

TEST_P(KeySearchIn, FindsEverySpellingAndNothingElse) {
  const Kind& kind = GetParam();
  const Layout layout{
      {fmt::format("s{}_{}", getpid(), kind.name), "keys"}, "value", "", kind.ignore_case};
  sql(fmt::format("CREATE SCHEMA {0}; SET search_path = {0}; {1}", layout.name.schema,
                  kind.definition));
  if (kind.has_own_index) sql(KeySearch::index_statement(layout));
  sql(
      fmt::format("INSERT INTO keys (value) SELECT '0x' || left(md5(n::text) || md5(n || '.'), 40) "
                  "FROM generate_series(1, {}) n",
                  kOtherKeys));
  std::set<std::string> present{"alice"};
  std::set<std::string> asked{"alice", "0xab"};
  sql("INSERT INTO keys (value) VALUES ('alice'), (' 0xab')");
  while (asked.size() < 400) {
    std::string address = any_address();
    if (!asked.insert(address).second || below(2) == 0) continue;
    sql("INSERT INTO keys (value) VALUES ($1)", {any_spelling(address)});
    present.insert(address);
    address.back() = address.back() == '0' ? '1' : '0';
    asked.insert(address);
  }

  KeySearch search(layout);
  must(connection->transaction({}, [&] { return search.inspect(*connection, {}); }));
  EXPECT_EQ(search.uses_index(), kind.uses_index);
  EXPECT_EQ(search.has_best_index(), kind.has_own_index);
  EXPECT_EQ(must(search.missing_index(*connection, {})).empty(), kind.uses_index);
  for (const char* statistics : {"SELECT", "ANALYZE"}) {
    sql(statistics);
    const auto rows_read = [&] {
      return sql("SELECT sum(pg_stat_get_xact_tuples_returned(oid))::bigint FROM pg_class "
                 "WHERE relnamespace = $1::regnamespace",
                 {layout.name.schema})
          .integer(0, 0);
    };
    sql("BEGIN");
    std::set<std::string> found;
    const std::vector<std::string_view> keys(asked.begin(), asked.end());
    for (std::size_t first = 0; first < keys.size(); first += 25) {
      std::vector<postgres::Parameter> parameters;
      const std::string query = search.rows(
          std::span(keys).subspan(first, std::min<std::size_t>(25, keys.size() - first)),
          parameters);
      const std::int64_t before = rows_read();
      const postgres::Reply rows = sql(query, parameters);
      EXPECT_TRUE(!kind.uses_index || rows_read() - before < kOtherKeys / 4);
      for (int row = 0; row < rows.size(); ++row) found.emplace(rows.text(row, 0));
    }
    sql("COMMIT");
    EXPECT_EQ(found, present);
  }
  sql(must(search.missing_index(*connection, {})) + "SELECT");
  must(connection->transaction({}, [&] { return search.inspect(*connection, {}); }));
  EXPECT_TRUE(search.uses_index());
}

Kind collated(const std::string& name, std::string_view collation, bool uses_index = true) {
  return {
      name,
      fmt::format("CREATE COLLATION own ({}); CREATE TABLE keys (value text COLLATE own UNIQUE)",
                  collation),
      uses_index};
}

constexpr const char* kPlain = "CREATE TABLE keys (value text COLLATE \"C\" PRIMARY KEY)";

INSTANTIATE_TEST_SUITE_P(
    Tables, KeySearchIn,
    testing::Values(
        Kind{"bytewise", kPlain}, Kind{"own_index", kPlain, true, true},
        Kind{"ignore_case", kPlain, true, true, true},
        Kind{"ignore_case_unindexed", kPlain, false, false, true},
        Kind{"varchar", "CREATE TABLE keys (value varchar(60) PRIMARY KEY)"},
        Kind{"view",
             "CREATE TABLE t (wallet text UNIQUE); CREATE VIEW keys AS SELECT wallet AS value FROM "
             "t"},
        Kind{"filtered_view",
             "CREATE TABLE t (tenant int DEFAULT 1, wallet text, PRIMARY KEY (tenant, wallet)); "
             "CREATE VIEW keys AS SELECT wallet AS value FROM t WHERE tenant = 1"},
        Kind{"partitioned",
             "CREATE TABLE keys (value text PRIMARY KEY) PARTITION BY HASH (value); "
             "CREATE TABLE a PARTITION OF keys FOR VALUES WITH (MODULUS 2, REMAINDER 0); "
             "CREATE TABLE b PARTITION OF keys FOR VALUES WITH (MODULUS 2, REMAINDER 1)"},
        Kind{"unindexed", "CREATE TABLE keys (value text)", false},
        Kind{"second_column", "CREATE TABLE keys (id serial, value text, PRIMARY KEY (id, value))",
             false},
        collated("english", "provider = icu, locale = 'en-US'"),
        collated("blanks_ignored", "provider = icu, locale = 'en-US-u-ka-shifted'"),
        collated("capitals_first", "provider = icu, locale = 'en-US-u-kf-upper'"),
        collated("danish", "provider = icu, locale = 'da'", false),
        collated("numeric", "provider = icu, locale = 'en-US-u-kn'", false)),
    [](const auto& each) { return each.param.name; });

}  // namespace
}  // namespace penstock::lookup::pg
