#include <fmt/format.h>
#include <gmock/gmock.h>
#include <rapidcheck.h>

#include "evm/abi/parse.h"
#include "support/check.h"

namespace penstock::evm::abi {
namespace {

using testing::AllOf;
using testing::HasSubstr;

std::string abi_of(std::string_view event) {
  return fmt::format(R"([{{"type":"function","name":"f","inputs":[]}},{{"type":"event",)"
                     R"("name":"{}","inputs":[{{"name":"a","type":"uint8"}}]}}])",
                     event);
}

std::string in_string(std::string_view text) {
  std::string result = "\"";
  for (const char c : text) {
    if (c == '"' || c == '\\') result += '\\';
    result += c;
  }
  return result + '"';
}

// In the pattern, @ is an ABI, # the same as a string, and ~ another ABI.
std::string filled(std::string_view pattern) {
  std::string text;
  for (const char c : pattern) {
    if (c == '@' || c == '~') {
      text += abi_of(c == '@' ? "Paid" : "Other");
    } else {
      text += c == '#' ? in_string(abi_of("Paid")) : std::string(1, c);
    }
  }
  return text;
}

// The events' signatures, or the refusal.
std::string outcome(const std::string& text) {
  const auto events = parse_events(text);
  if (!events) return events.error().message;
  std::string signatures;
  for (const Event& event : *events) signatures += event.signature();
  return signatures;
}

TEST(AbiWrappers, TheAbiIsFoundInEach) {
  const std::string metadata = in_string(filled(R"({"output":{"abi":@}})"));
  for (const std::string& pattern : std::vector<std::string>{
           "export const abi = @ as const;", "// Pool\n@", "```json\n@\n```", "#",
           R"({"status":"1","message":"OK","result":#})", R"({"jsonrpc":"2.0","result":@})",
           R"({"status":"1","result":[{"SourceCode":"{{ not JSON }}","ABI":#,"Proxy":"0"}]})",
           R"({"is_verified":true,"name":"C","abi":@})", R"({"contractName":"C","abi":#})",
           R"({"abi":@,"metadata":{"output":{"abi":@}},"ast":{"nodes":[]}})",
           R"({"compiler":{},"output":{"abi":@,"devdoc":{}}})",
           R"({"status":"full","files":[{"name":"metadata.json","content":)" + metadata + "}]}",
           R"([{"name":"C.sol","content":"contract C { event Not(); }"},{"content":#}])",
           R"({"contracts":{"c.sol":{"C":{"abi":@},"Math":{"abi":[]}}}})",
           R"({"contracts":{"a.sol:Math":{"abi":"[]"},"c.sol:C":{"abi":#},"c.sol:I":{"abi":@}}})",
           R"json({"C":["function f()","event Paid(uint8 a)"]})json",
           R"json({"abi":"event Paid(uint8 a)"})json",
           "\n======= c.sol:C =======\nContract JSON ABI\n@\n"}) {
    EXPECT_EQ(outcome(filled(pattern)), "Paid(uint8)") << pattern;
    EXPECT_EQ(refusal_in(filled(pattern)), std::nullopt) << pattern;
  }
}

TEST(AbiWrappers, ARefusalIsQuoted) {
  for (const char* reply :
       {R"({"status":"0","message":"NOTOK","result":"Source not verified"})",
        R"({"status":"1","message":"OK","result":[{"SourceCode":"","ABI":"Source not verified"}]})",
        R"({"status":"0","message":"Source not verified","result":null})",
        R"({"error":"Source not verified","message":"sorry"})",
        R"({"error":{"code":1,"message":"Source not verified"}})", "Source not verified"}) {
    EXPECT_THAT(outcome(reply), HasSubstr("it says 'Source not verified'")) << reply;
  }
  EXPECT_THAT(outcome(R"({"is_verified":false,"abi":null})"), HasSubstr("is_verified: false"));
  EXPECT_EQ(outcome(R"({"message":"OK","result":[{"Address":"0x"}]})"), "it holds no ABI");
  EXPECT_THAT(outcome(R"({"abi":"[{\"type\":"})"), HasSubstr("not valid JSON"));
}

TEST(AbiWrappers, SeveralAreNamedAndNoneIsChosen) {
  EXPECT_THAT(outcome(filled(R"({"contracts":{"c.sol":{"A":{"abi":@},"B":{"abi":~}}}})")),
              HasSubstr("at $.contracts['c.sol'].A.abi, $.contracts['c.sol'].B.abi"));
  EXPECT_THAT(outcome(filled("[@,~]")), HasSubstr("at $[0], $[1]"));
  EXPECT_THAT(outcome(filled("======= c:A =======\nContract JSON ABI\n@\n\n"
                             "======= c:B =======\nContract JSON ABI\n~\n")),
              AllOf(HasSubstr("several"), HasSubstr("c:A"), HasSubstr("c:B")));
  EXPECT_THAT(outcome(R"json({"a":["event T(uint x)"],"b":["event T(uint indexed x)"]})json"),
              HasSubstr("several"));
}

TEST(AbiWrappers, AnyNestingOfThemGivesTheSameEvents) {
  test::for_all([] {
    std::string text = abi_of("Paid");
    for (int level = 0; level < 4; ++level) {
      const std::vector<std::string> wrapped{
          text, in_string(text), "[1," + text + "]", R"({"abi":)" + text + "}",
          R"({"message":"fine","data":)" + text + R"(,"more":[{"type":"t"}]})"};
      text = *rc::gen::elementOf(wrapped);
    }
    RC_ASSERT(outcome(text) == "Paid(uint8)");
  });
}

}  // namespace
}  // namespace penstock::evm::abi
