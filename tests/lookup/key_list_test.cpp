#include "lookup/key_list.h"

#include <gmock/gmock.h>

#include "base/text.h"
#include "support/check.h"

namespace penstock::lookup {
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
    RC_ASSERT(keys_in(text, {.column = !has_labels  ? ""
                                       : has_header ? "my wallet"
                                                    : "2"}) == expected);
  });
}

TEST(KeyList, AnyInputGivesKeysOrAnErrorWithItsLine) {
  test::for_all(
      [] {
        const auto pieces =
            *rc::gen::container<std::vector<std::string>>(rc::gen::element<std::string>(
                "\"", "'", ",", "\t", "\n", " ", "=", "sep=", "id", "0x", "\xff", kOne));
        const auto list = parse_key_list(fmt::to_string(fmt::join(pieces, "")), {});
        if (!list) RC_ASSERT(list.error().describe().starts_with("line "));
        for (const auto& key : list.value_or(KeyList{}).keys) RC_ASSERT(trim(key) == key);
      },
      1000);
}

TEST(KeyList, OtherKeysKeepTheirCaseAndTheirFirstLine) {
  EXPECT_THAT(keys_in("Abc\nDef"), ElementsAre("Abc", "Def"));
  EXPECT_THAT(keys_in("ID\nDef"), ElementsAre("Def"));
  EXPECT_THAT(keys_in("ID\nDef", {.has_header = false}), ElementsAre("ID", "Def"));
  EXPECT_THAT(keys_in("Abc\nDef", {.has_header = true}), ElementsAre("Def"));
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
  EXPECT_THAT(error_in("a,b\n1," + kOne), HasSubstr("line 1 has 2 columns"));
  EXPECT_THAT(error_in("a,b\n\"x\ny\"," + kOne + "\n2,", {.column = "b"}),
              HasSubstr("line 4 has nothing"));
  EXPECT_THAT(error_in("name,wallet\n", {.column = "walet"}), HasSubstr("did you mean 'wallet'?"));
  EXPECT_THAT(error_in("a\n" + std::string(2001, 'x')), HasSubstr("limit of 2000 bytes"));
  EXPECT_THAT(keys_in(kOne + "\nvitalik.eth", {.any_text = true}),
              ElementsAre(kOne, "vitalik.eth"));
}

}  // namespace
}  // namespace penstock::lookup
