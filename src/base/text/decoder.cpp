#include "base/text/decoder.h"

#include <algorithm>
#include <array>
#include <utility>

#include <fmt/format.h>
#include <unicode/ucnv.h>
#include <unicode/unistr.h>

namespace penstock {

struct TextDecoder::Converters {
  std::string_view encoding;
  icu::LocalUConverterPointer from;
  icu::LocalUConverterPointer to;
  // ICU converts by way of UTF-16, and keeps here what it has yet to write.
  std::array<UChar, 1024> pivot{};
  UChar* pivot_read = pivot.data();
  UChar* pivot_written = pivot.data();
};

TextDecoder::TextDecoder(std::unique_ptr<Converters> converters)
    : converters_(std::move(converters)) {}
TextDecoder::TextDecoder(TextDecoder&& other) noexcept = default;
TextDecoder& TextDecoder::operator=(TextDecoder&& other) noexcept = default;
TextDecoder::~TextDecoder() = default;

Result<TextDecoder> TextDecoder::for_file(std::string_view start, BadBytes policy) {
  constexpr std::size_t kLongestMark = 5;
  const std::string mark(start.substr(0, kLongestMark));
  UErrorCode status = U_ZERO_ERROR;
  const char* named = ucnv_detectUnicodeSignature(
      mark.c_str(), static_cast<std::int32_t>(mark.size()), nullptr, &status);
  const char* encoding = named != nullptr ? named : "UTF-8";
  auto converters = std::make_unique<Converters>();
  converters->encoding = encoding;
  converters->from.adoptInstead(ucnv_open(encoding, &status));
  converters->to.adoptInstead(ucnv_open("UTF-8", &status));
  if (policy == BadBytes::kRefuse) {
    ucnv_setToUCallBack(converters->from.getAlias(), UCNV_TO_U_CALLBACK_STOP, nullptr, nullptr,
                        nullptr, &status);
  }
  if (U_FAILURE(status)) {
    return fail(fmt::format("it is marked as {}, which cannot be read", encoding),
                "save the file as UTF-8");
  }
  return TextDecoder(std::move(converters));
}

bool TextDecoder::append(std::string_view bytes, std::string& text) {
  constexpr std::size_t kMostAtOnce = std::size_t{64} << 10U;
  Converters& state = *converters_;
  std::array<char, kMostAtOnce> piece;
  UErrorCode status = U_ZERO_ERROR;
  while (!bytes.empty() || status == U_BUFFER_OVERFLOW_ERROR) {
    const char* read = bytes.data();
    char* written = piece.data();
    status = U_ZERO_ERROR;
    ucnv_convertEx(state.to.getAlias(), state.from.getAlias(), &written,
                   piece.data() + piece.size(), &read, read + std::min(bytes.size(), kMostAtOnce),
                   state.pivot.data(), &state.pivot_read, &state.pivot_written,
                   state.pivot.data() + state.pivot.size(),
                   /*reset=*/false, /*flush=*/false, &status);
    text.append(piece.data(), written);
    bytes.remove_prefix(read - bytes.data());
    if (U_FAILURE(status) && status != U_BUFFER_OVERFLOW_ERROR) {
      // The characters just before the bad bytes are still on their way.
      icu::UnicodeString(state.pivot_read, static_cast<int>(state.pivot_written - state.pivot_read))
          .toUTF8String(text);
      return false;
    }
  }
  return true;
}

bool TextDecoder::is_mid_character() const {
  UErrorCode status = U_ZERO_ERROR;
  return ucnv_toUCountPending(converters_->from.getAlias(), &status) > 0;
}

void TextDecoder::reset() {
  ucnv_reset(converters_->from.getAlias());
  ucnv_reset(converters_->to.getAlias());
  converters_->pivot_read = converters_->pivot_written = converters_->pivot.data();
}

bool TextDecoder::is_utf8() const { return converters_->encoding == "UTF-8"; }

std::unexpected<Error> TextDecoder::bad_bytes(std::int64_t line) const {
  return fail(fmt::format("line {} is not valid {}", line, converters_->encoding),
              is_utf8() ? "it may be Latin-1 or Windows-1252; save the file as UTF-8"
                        : "save the file as UTF-8");
}

Result<> check_has_no_nul(std::string_view text, std::int64_t line) {
  const std::size_t nul = text.find('\0');
  if (nul == std::string_view::npos) return {};
  return fail(fmt::format("line {} has a NUL byte, so it is not UTF-8 text",
                          line + std::ranges::count(text.substr(0, nul), '\n')),
              "it may be UTF-16 without a byte order mark, or a workbook; save it as UTF-8 text");
}

}  // namespace penstock
