#include "config/variables.h"

#include <fmt/ranges.h>
#include <gmock/gmock.h>

#include "base/text/json.h"
#include "config/variable_mask.h"
#include "support/check.h"

namespace penstock::config {
namespace {

using testing::HasSubstr;

struct Expanded {
  Yaml value;
  std::string mistakes;
};

Expanded expand(const std::string& value, const Environment::Variables& variables,
                std::string_view key = "key") {
  std::string file = fmt::format("transforms:\n  t:\n    {}: ", key);
  append_json_string(file, value);
  Diagnostics diagnostics;
  Yaml root = parse_yaml(file, diagnostics).value();
  expand_variables(root, Environment(variables), diagnostics);
  return {root.entries[0].value.entries[0].value.entries[0].value, diagnostics.render("f", file)};
}

TEST(Variables, ExpandsEachForm) {
  const Environment::Variables set{{"A", "a"}, {"EMPTY", ""}, {"ODD", "x: [${A}, *b] #\n"}};
  for (const auto& [written, meant] : std::vector<std::pair<std::string, std::string>>{
           {"${A}", "a"},
           {"a${EMPTY}b", "ab"},
           {"é${A}_${A:-no}", "éa_a"},
           {"${B:-b c}${EMPTY:-d}${B:-}", "b cd"},
           {"${B:-${C:-${A}}!}", "a!"},
           {R"(${B:-[{"k": 1}]}${A:-{${B}}})", R"([{"k": 1}]a)"},
           {"${ODD}", "x: [${A}, *b] #\n"},
           {"$${A} $A $$ ${1} $${", "${A} $A $$ ${1} ${"},
       }) {
    const Expanded result = expand(written, set);
    EXPECT_EQ(result.value.text.value, meant);
    EXPECT_EQ(result.mistakes, "") << written;
  }
  EXPECT_EQ(expand("${B:-}", set).value.kind, Yaml::Kind::kNull);
  EXPECT_EQ(expand("`${row.id} ${A}`", set, "script").value.text.value, "`${row.id} ${A}`");
}

TEST(Variables, AValueDoesNotEndTheQuotesOfSql) {
  const Environment::Variables set{{"Q", R"(o'k")"}};
  EXPECT_EQ(
      expand("'${Q}' \"${Q}\" 'a''${Q}' -- '\n/* /* */ ' */ ${Q}", set, "sql").value.text.value,
      "'o''k\"' \"o'k\"\"\" 'a''o''k\"' -- '\n/* /* */ ' */ o'k\"");
  EXPECT_EQ(expand("'${Q}'", set).value.text.value, "'o'k\"'");
}

TEST(Variables, AValueNeitherBeginsNorEndsACommentOfSql) {
  const Expanded sql = expand("4-${N} -- ${OLD}\n/* ${OLD} */ ${N}", {{"N", "-5\r"}}, "sql");
  EXPECT_EQ(sql.value.text.value, "4- -5 -- ${OLD}\n/* ${OLD} */ -5");
  EXPECT_EQ(sql.mistakes, "");
}

TEST(Variables, NamesEachMistakeAtItsPlace) {
  const Environment::Variables set{
      {"EMPTY", ""}, {"BAD", "\xff"}, {"BIG", std::string(5 << 20, 'x')}};
  const auto mistakes = [&](const std::string& value) { return expand(value, set).mistakes; };
  EXPECT_THAT(mistakes("ab${A}"), HasSubstr("f:3:13: error: the variable A is not set"));
  EXPECT_THAT(mistakes("${EMPTY}"), HasSubstr("EMPTY is empty"));
  EXPECT_THAT(mistakes("a = '${EMPTY}'"), HasSubstr("EMPTY is empty"));
  EXPECT_THAT(mistakes("${BAD}"), HasSubstr("not valid UTF-8"));
  EXPECT_THAT(mistakes("${BIG}${BIG}"), HasSubstr("more than 8 MiB"));
  EXPECT_THAT(mistakes("${A"), HasSubstr("no closing }"));
  for (const char* value : {"${}", "${ A }", "${A-b}", "${A:?b}", "${{ env.A }}", "${a.b}"}) {
    EXPECT_THAT(mistakes(value), HasSubstr("not a variable")) << value;
  }
  EXPECT_THAT(expand("a", set, "${A:-b}").mistakes, HasSubstr("part of a key"));
  std::string deep;
  for (int i = 0; i < 9; ++i) deep = fmt::format("${{A:-{}}}", deep);
  EXPECT_THAT(mistakes(deep), HasSubstr("nested over 8"));
}

TEST(Variables, AnyTextKeepsItsPlacesAndSurvivesEscaping) {
  const std::vector<std::string> pieces{"$", "{", "}", "${", "A", "B", ":-", "'", "1", "é", "${A}"};
  test::for_all(
      [&] {
        const auto chosen =
            *rc::gen::container<std::vector<std::string>>(rc::gen::elementOf(pieces));
        const std::string text = fmt::to_string(fmt::join(chosen, ""));
        const Text expanded = expand(text, {{"A", "a'b"}}, "sql").value.text;
        RC_ASSERT(expanded.file_offsets.size() == expanded.value.size());
        RC_ASSERT(std::ranges::is_sorted(expanded.file_offsets));
        const Expanded literal = expand(escape_variables(text), {{"A", "a"}}, "sql");
        RC_ASSERT(literal.value.text.value == text);
        RC_ASSERT(literal.mistakes.empty());
      },
      1000);
}

TEST(VariableMask, HidesOnlyWhatMayBeSecret) {
  const VariableMask mask(
      "name: ${N}\ndescription: ${A} ${B} ${C} ${D} ${E} transfers\nsources: {a: {type: x}}\n"
      "sinks: {b: {type: y}}",
      Environment({{"A", "Hunter2"},
                   {"B", "1234567"},
                   {"C", "prod"},
                   {"D", "transfers"},
                   {"E", "a-long-\"token\"-of-mine"},
                   {"N", "my-pipeline"}}));
  EXPECT_EQ(mask("'hunter2' hunter22 1234567 prod transfers my-pipeline"),
            "'${A}' hunter22 1234567 prod transfers my-pipeline");
  EXPECT_EQ(mask(R"(xa-long-"token"-of-mine a-long-\"token\"-of-mine)"), "x${E} ${E}");
}

}  // namespace
}  // namespace penstock::config
