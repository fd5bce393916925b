#include "config/yaml.h"

#include <gmock/gmock.h>

#include "config/pipeline_file.h"
#include "support/check.h"

namespace penstock::config {
namespace {

using testing::HasSubstr;

std::string mistakes_in(std::string_view text) {
  Diagnostics diagnostics;
  parse_yaml(text, diagnostics);
  return diagnostics.render("f", text);
}

TEST(Yaml, LocatesAWordInEveryScalarStyle) {
  for (const std::string file : {
           "sql: SELECT word",
           "sql: SELECT a,\n  word",
           "sql: | # word in a comment\n  SELECT\n\n    é, word\n",
           "sql: >-\n  SELECT\n  a\n\n  word\n",
           "sql: 'it''s ''a'' word'",
           R"(sql: "a\n\t\"\u00e9\x41\\ word")",
           "sql: \"a \\\n  word\"",
           "sql:\u00a0|\n\u00a0\u00a0'a:\u00a0b',\n \u00a0word\n",
           "sql: &anchor !!str |2\n    a word\n",
       }) {
    Diagnostics diagnostics;
    const auto root = parse_yaml(file, diagnostics);
    ASSERT_TRUE(root) << file;
    const Text& sql = root->find("sql")->value.text;
    EXPECT_EQ(sql.locate({sql.value.find("word"), 4}), (Span{file.rfind("word"), 4})) << file;
  }
}

TEST(Yaml, ExpandsAliasesAndMergesWithOwnKeysFirst) {
  Diagnostics diagnostics;
  const auto root = parse_yaml("a: &base {x: 1, y: 2}\nb:\n  <<: *base\n  y: 3\n", diagnostics);
  EXPECT_FALSE(diagnostics.has_errors());
  const Yaml& merged = root->find("b")->value;
  EXPECT_EQ(merged.find("x")->value.text.value, "1");
  EXPECT_EQ(merged.find("y")->value.text.value, "3");
}

TEST(Yaml, NamesTheCauseOfEachMistake) {
  EXPECT_THAT(mistakes_in("a: 1\nb: 2\na: 3\n"), HasSubstr("f:3:1: error: duplicate key 'a'"));
  EXPECT_THAT(mistakes_in("a:\n\tb: 1\n"), HasSubstr("indent with spaces"));
  EXPECT_THAT(mistakes_in("a:\n\u00a0 b:\u00a01\n \u00a0b: 2\n"),
              HasSubstr("f:3:3: error: duplicate"));
  EXPECT_THAT(mistakes_in("```yaml\na: 1\n```\n"), HasSubstr("Markdown fence"));
  EXPECT_THAT(mistakes_in("a: 1\n---\nb: 2\n"), HasSubstr("more than one YAML document"));
  EXPECT_THAT(mistakes_in("a: caf\xe9\n"), HasSubstr("f:1:7: error: this text is not valid UTF-8"));
  EXPECT_THAT(mistakes_in("a: &x [*x]\n"), HasSubstr("inside its anchor"));
  EXPECT_THAT(mistakes_in(std::string(5000, '[')), HasSubstr("nested deeper"));
  EXPECT_EQ(mistakes_in("---\na: 1\n---\n"), "");
}

TEST(Yaml, RefusesAliasesThatExpandWithoutBound) {
  std::string file = "a0: &a0 [x, x, x, x]\n";
  for (int i = 1; i < 25; ++i) {
    file += fmt::format("a{0}: &a{0} [*a{1}, *a{1}, *a{1}, *a{1}]\n", i, i - 1);
  }
  EXPECT_THAT(mistakes_in(file), HasSubstr("expands to more than"));
}

TEST(PipelineFile, AnyTextIsReadOrReportedWithinItsBounds) {
  const std::vector<std::string> pieces{
      "name: a", "sources:", "sinks:", "type: x", "\n", "\n  ", "a: ", "- ",  "|",     ">",
      "'",       "\"",       "\\",     "&x ",     "*x", "<<: ", "{",   "}",   "[",     "]",
      ",",       "#",        "---",    "é",       "${", "$",    "A:-", "```", "\u00a0"};
  test::for_all(
      [&] {
        const auto chosen =
            *rc::gen::container<std::vector<std::string>>(rc::gen::elementOf(pieces));
        const std::string text = fmt::to_string(fmt::join(chosen, ""));
        Diagnostics diagnostics;
        const PipelineFile file = parse_pipeline_file(text, {}, diagnostics);
        RC_ASSERT(diagnostics.has_errors() || !file.sinks.empty());
        for (const auto& each : diagnostics.all()) RC_ASSERT(each.span.offset <= text.size());
      },
      2000);
}

}  // namespace
}  // namespace penstock::config
