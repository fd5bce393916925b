#include "sources/file/key_list.h"

#include <gmock/gmock.h>

#include "base/text/text.h"
#include "support/check.h"

namespace penstock::sources::file {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;

const std::string kOne = "0x" + std::string(39, '0') + "a";
const std::string kTwo = "0x" + std::string(39, '0') + "b";

std::vector<std::string> keys_in(const std::string& text, const ListOptions& options = {}) {
  return test::must(parse_key_list(text, options)).keys;
}

std::string error_in(const std::string& text, const ListOptions& options = {}) {
  const auto list = parse_key_list(text, options);
  return list ? "no error" : list.error().describe();
}

TEST(KeyList, ReadsAddressesHoweverTheyAreSaved) {
  test::for_all([] {
    const std::string delimiter = *rc::gen::element<std::string>(",", ";", "\t");
    const bool has_labels = *rc::gen::arbitrary<bool>();
    const bool has_header = *rc::gen::arbitrary<bool>();
    const auto blank = [] { return *rc::gen::element<std::string>("", "", " ", "\u00a0"); };
    std::string text;
    if (has_header) text = (has_labels ? "Label" + delimiter : "") + "My Wallet\n";
    std::vector<std::string> expected;
    for (int i = *rc::gen::inRange(1, 9); i > 0; --i) {
      const auto& key = expected.emplace_back(fmt::format("0x{:040x}", 0xabcdef * i));
      const std::string quote = *rc::gen::element<std::string>("", "\"", "'");
      if (has_labels)
        text += *rc::gen::element<std::string>("x", "", "\"a,;\t\"\"\nb\"") + delimiter;
      const std::string before = blank();
      text += fmt::format("{0}{1}{2}{1}{3}", before, quote, i % 2 == 0 ? key : ascii_upper(key),
                          blank());
      text += *rc::gen::element<std::string>("\n", "\n\n", delimiter + "\n", "\n \n");
    }
    if (*rc::gen::arbitrary<bool>()) text.pop_back();
    RC_ASSERT(keys_in(text) == expected);
    RC_ASSERT(keys_in(text, {.column = !has_labels  ? ""
                                       : has_header ? "my wallet"
                                                    : "2"}) == expected);
  });
}

TEST(KeyList, AnyInputGivesKeysOrAnErrorWithItsLine) {
  test::for_all(
      [] {
        const auto pieces = *rc::gen::container<std::vector<std::string>>(
            rc::gen::element<std::string>("\"", "'", ",", "\t", "\n", " ", "=", "sep=", "id", "0x",
                                          "\xff", "[", "]", "{", "}", ":", "|", kOne));
        const auto list = parse_key_list(fmt::to_string(fmt::join(pieces, "")), {});
        if (!list) {
          const std::string error = list.error().describe();
          RC_ASSERT(error.starts_with("line ") || error.starts_with("item "));
        }
        for (const auto& key : list.value_or(KeyList{}).keys) RC_ASSERT(trim(key) == key);
      },
      1000);
}

TEST(KeyList, OtherKeysKeepTheirCaseAndTheirFirstLine) {
  EXPECT_THAT(keys_in("Abc\nDef"), ElementsAre("Abc", "Def"));
  EXPECT_THAT(keys_in("a|1\nb|2"), ElementsAre("a|1", "b|2"));
  EXPECT_THAT(keys_in("{a}\n[b]"), ElementsAre("{a}", "[b]"));
  EXPECT_THAT(keys_in("ID\nDef"), ElementsAre("Def"));
  EXPECT_THAT(keys_in("ID\nDef", {.has_header = false}), ElementsAre("ID", "Def"));
  EXPECT_THAT(keys_in("Abc\nDef", {.has_header = true}), ElementsAre("Def"));
}

// In the text, A and B stand for two addresses.
std::string with_addresses(std::string_view text) {
  std::string full;
  for (const char c : text) {
    full += c == 'A' ? ascii_upper(kOne) : c == 'B' ? kTwo : std::string(1, c);
  }
  return full;
}

TEST(KeyList, FindsTheOnlyColumnOfAddresses) {
  for (const char* text : {
           ",address\n0,A\n1,B\n",
           ",0\n0,A\n1,B\n",
           "0\nA\nB\n",
           "\"\",\"wallet\"\n\"1\",\"A\"\n\"2\",\"B\"\n",
           ",name,wallet,balance\n0,jo,A,1.5\n1,,B,\n",
           "jo;A\nal;B",
           "name|wallet\njo|A\nal|B\n",
           "our wallets\n\nname,wallet\njo,A\nal,B\n",
           "our wallets\nas of today\n\nwallet\nA\nB\n",
           "# ours\nwallet\nA\nB\n",
           "\t A\v\n\u00a0B\t\n",
           "\" A \"\n\"B\n\"\n",
           "'A',\n'B'\n",
       }) {
    EXPECT_THAT(keys_in(with_addresses(text)), ElementsAre(kOne, kTwo)) << text;
  }
}

TEST(KeyList, ChoosesNoColumnThatWouldLeaveOutARow) {
  for (const auto& [text, error] : std::map<std::string, std::string>{
           {"from,to\nA,B\n", "line 2 has 2 columns"},
           {"from,to\nA,\n,B\n", "line 3 has 2 columns"},
           {",address\n0,\n1,A\n", "line 2 has nothing in column 2"},
           {",address\n0,tbd\n1,A\n", "line 2: \"tbd\" is not an address"},
           {"wallet\n\ntbd\nA\n", "line 3: \"tbd\" is not an address"},
       }) {
    EXPECT_THAT(error_in(with_addresses(text)), HasSubstr(error)) << text;
  }
}

TEST(KeyList, ReadsJson) {
  for (const char* text : {
           R"(["A", "B"])",
           "\n[\n  \" A\\n\",\n  \"B\"\n]\n",
           R"([{"name": "jo", "wallet": "A"}, {"wallet": "B", "tags": ["x"]}])",
           R"({"count": 2, "next": null, "wallets": ["A", "B"]})",
           R"({"data": {"rows": [{"owner": {"id": "A"}}, {"owner": {"id": "B"}}]}})",
           R"({"name": {"0": "jo", "1": "al"}, "address": {"0": "A", "1": "B"}})",
           R"([["jo", "A"], ["al", "B"]])",
           "{\"wallet\": \"A\", \"n\": 1}\n\n{\"wallet\": \"B\"}\n",
           "\"A\"\n\"B\"\n",
       }) {
    EXPECT_THAT(keys_in(with_addresses(text)), ElementsAre(kOne, kTwo)) << text;
  }
  EXPECT_THAT(keys_in(with_addresses(R"([{"from": "A", "to": "B"}])"), {.column = "To"}),
              ElementsAre(kTwo));
  EXPECT_THAT(keys_in(R"(["Jo", 12345678901234567890123])"),
              ElementsAre("Jo", "12345678901234567890123"));
  EXPECT_THAT(keys_in("[]"), testing::IsEmpty());
}

TEST(KeyList, NamesWhatItCannotUseInJson) {
  for (const auto& [text, error] : std::map<std::string, std::string>{
           {R"([{"from": "A", "to": "B"}])", "both 'from' and 'to' could be the keys"},
           {R"([{"w": "A"}, {"x": 1}])", "item 2 has no text in 'w'"},
           {R"([{"w": "A"}, {}])", "item 2 has no text in 'w'"},
           {R"(["A", null])", "item 2 is not text"},
           {R"(["A", "tbd"])", "item 2: \"tbd\" is not an address"},
           {"{\"w\": \"A\"}\n\n{\"w\": null}\n", "line 3 has no text in 'w'"},
           {"{\"w\": \"A\"}\n{\"w\": \"B\n", "line 2 is not valid JSON"},
           {"[\n\"A\"\n\"B\"\n]", "line 3 is not valid JSON"},
           {R"({"error": "try later"})", "no field holds addresses"},
       }) {
    EXPECT_THAT(error_in(with_addresses(text)), HasSubstr(error)) << text;
  }
}

TEST(KeyList, SkipsWhatIsAboveANamedColumn) {
  EXPECT_THAT(keys_in("sep=|\nOur wallets\n\nn|wallet\n1|=\"" + kOne + "\"", {.column = "wallet"}),
              ElementsAre(kOne));
}

TEST(KeyList, NamesTheLineThatItCannotUse) {
  EXPECT_THAT(error_in(kOne + "\n\n" + kTwo.substr(0, 41)), HasSubstr("line 3: \"0x"));
  EXPECT_THAT(error_in(kOne + "\n1.23E+47\n"), HasSubstr("line 2: \"1.23E+47\" is not an address"));
  EXPECT_THAT(error_in("vitalik.eth\n" + kOne), HasSubstr("line 1: \"vitalik.eth\""));
  for (const std::string& damaged : {kOne.substr(2), kOne + " treasury", "treasury " + kOne,
                                     "base:" + kOne, std::string("0xd8dA...6045")}) {
    EXPECT_THAT(error_in(damaged), HasSubstr("line 1")) << damaged;
  }
  EXPECT_THAT(keys_in("Wallet Address"), testing::IsEmpty());
  EXPECT_THAT(error_in(kOne + "\n\"" + kTwo), HasSubstr("line 2: a quote is not closed"));
  EXPECT_THAT(error_in("a,b\n1,2"), HasSubstr("line 2 has 2 columns"));
  EXPECT_THAT(error_in("a,b\n\"x\ny\"," + kOne + "\n2,", {.column = "b"}),
              HasSubstr("line 4 has nothing"));
  EXPECT_THAT(error_in("name,wallet\n", {.column = "walet"}), HasSubstr("did you mean 'wallet'?"));
  EXPECT_THAT(error_in("a\n" + std::string(2001, 'x')), HasSubstr("limit of 2000 bytes"));
  EXPECT_THAT(keys_in(kOne + "\nvitalik.eth", {.any_text = true}),
              ElementsAre(kOne, "vitalik.eth"));
}

}  // namespace
}  // namespace penstock::sources::file
