#include <arrow/util/utf8.h>
#include <gmock/gmock.h>

#include "base/text/decoder.h"
#include "base/text/file.h"
#include "base/text/text.h"
#include "support/check.h"

namespace penstock {
namespace {

using namespace std::string_literals;
using test::must;
using testing::HasSubstr;

std::string error_in(const std::string& bytes) {
  const auto text = decode_text(bytes);
  return text ? "no error" : text.error().describe();
}

TEST(TextFile, ReadsWhatEditorsSave) {
  EXPECT_EQ(must(decode_text("")), "");
  EXPECT_EQ(must(decode_text("\uFEFFa\r\nb\rc\n")), "a\nb\nc\n");
  EXPECT_EQ(must(decode_text("\xff\xfeg\0\xe9\0\r\0\n\0"s)), "gé\n");
  EXPECT_EQ(must(decode_text("\xfe\xff\0g\0\n"s)), "g\n");
  EXPECT_EQ(must(decode_text("\xff\xfe\0\0g\0\0\0"s)), "g");
}

TEST(TextFile, NamesTheLineOfBadBytes) {
  EXPECT_THAT(error_in("a\r\nb\rcaf\xe9\nd"), HasSubstr("line 3 is not valid UTF-8"));
  EXPECT_THAT(error_in("a\ncaf\xc3"), HasSubstr("line 2 is not valid UTF-8"));
  EXPECT_THAT(error_in("\xff\xfeg\0\n\0\0\xdcg\0"s), HasSubstr("line 2 is not valid UTF-16"));
  EXPECT_THAT(error_in("\xff\xfeg\0x"s), HasSubstr("line 1 is not valid UTF-16"));
  for (const std::string& unmarked : {"\0g\0\n"s, "g\0\xe9\0"s}) {
    EXPECT_THAT(error_in(unmarked), HasSubstr("UTF-16 without a byte order mark"));
  }
}

TEST(TextDecoder, GivesTheSameTextHoweverTheBytesAreCut) {
  test::for_all([] {
    std::string text = "\uFEFF";
    const auto pieces = *rc::gen::container<std::vector<std::string>>(
        rc::gen::element<std::string>("a", "\n", "é", "€", "😀"));
    const std::string part = fmt::to_string(fmt::join(pieces, ""));
    for (int times = *rc::gen::element(1, 1, 1, 1500); times > 0; --times) text += part;
    std::string bytes = text;
    if (*rc::gen::arbitrary<bool>()) {
      const std::u16string units = must(arrow::util::UTF8StringToUTF16(text));
      bytes.assign(reinterpret_cast<const char*>(units.data()), units.size() * 2);
    }
    TextDecoder decoder = must(TextDecoder::for_file(bytes));
    const auto step = *rc::gen::element<std::size_t>(1, 3, 7, 100'001);
    std::string decoded;
    bool is_valid = true;
    for (std::size_t at = 0; at < bytes.size(); at += step) {
      is_valid = decoder.append(std::string_view(bytes).substr(at, step), decoded) && is_valid;
    }
    RC_ASSERT(is_valid && !decoder.is_mid_character() && decoded == text);
  });
}

TEST(TextDecoder, StopsWhereUtf8StopsBeingValid) {
  test::for_all(
      [] {
        const auto pieces =
            *rc::gen::container<std::vector<std::string>>(rc::gen::element<std::string>(
                "a", "é", "€", "😀", "abcdefgh", "\xe9", "\x80", "\xc0\xaf", "\xed\xa0\x80"));
        const std::string bytes = fmt::format("a{}", fmt::join(pieces, ""));
        TextDecoder decoder = must(TextDecoder::for_file(bytes));
        std::string decoded;
        const bool is_valid = decoder.append(bytes, decoded) && !decoder.is_mid_character();
        RC_ASSERT(decoded == bytes.substr(0, find_invalid_utf8(bytes)));
        RC_ASSERT(is_valid == (decoded == bytes));
      },
      1000);
}

}  // namespace
}  // namespace penstock
