#include "base/text_file.h"

#include <array>
#include <cerrno>
#include <cstdio>
#include <memory>
#include <system_error>

#include <arrow/util/utf8.h>
#include <fmt/format.h>

namespace penstock {
namespace {

Result<std::string> from_utf16(std::string_view bytes, bool big_endian) {
  std::u16string units;
  for (std::size_t i = 0; i + 1 < bytes.size(); i += 2) {
    const unsigned high = static_cast<unsigned char>(bytes[i + (big_endian ? 0 : 1)]);
    const unsigned low = static_cast<unsigned char>(bytes[i + (big_endian ? 1 : 0)]);
    units += static_cast<char16_t>((high << 8U) | low);
  }
  auto text = arrow::util::UTF16StringToUTF8(units);
  if (!text.ok() || bytes.size() % 2 != 0) {
    return fail("the file starts as UTF-16 but is not valid UTF-16", "save it as UTF-8");
  }
  return *std::move(text);
}

std::unexpected<Error> cannot_read(const std::string& path) {
  return fail(fmt::format("cannot read '{}': {}", path, std::generic_category().message(errno)),
              "check the path, and that it is a file that you may read");
}

}  // namespace

Result<std::string> decode_text(std::string bytes) {
  // Without a mark, UTF-16 shows itself by the zero half of a first ASCII character.
  if (bytes.size() >= 2) {
    const bool big_endian = bytes.starts_with("\xfe\xff") || (bytes[0] == 0 && bytes[1] != 0);
    const bool little_endian = bytes.starts_with("\xff\xfe") || (bytes[0] != 0 && bytes[1] == 0);
    if (big_endian || little_endian) bytes = TRY(from_utf16(bytes, big_endian));
  }
  std::string text;
  text.reserve(bytes.size());
  for (std::size_t i = bytes.starts_with("\uFEFF") ? 3 : 0; i < bytes.size(); ++i) {
    if (bytes[i] != '\r') {
      text += bytes[i];
    } else if (bytes[i + 1] != '\n') {
      text += '\n';
    }
  }
  return text;
}

Result<std::string> read_text_file(const std::string& path, std::size_t max_bytes) {
  const auto close = [](std::FILE* file) { return file == stdin ? 0 : std::fclose(file); };
  const std::unique_ptr<std::FILE, decltype(close)> file(
      path == "-" ? stdin : std::fopen(path.c_str(), "rb"), close);
  if (!file) return cannot_read(path);
  std::string bytes;
  std::array<char, 65536> chunk{};
  while (const std::size_t count = std::fread(chunk.data(), 1, chunk.size(), file.get())) {
    bytes.append(chunk.data(), count);
    if (bytes.size() > max_bytes) {
      return fail(fmt::format("'{}' is over the limit of {} MiB", path, max_bytes >> 20U),
                  "make it smaller");
    }
  }
  if (std::ferror(file.get()) != 0) return cannot_read(path);
  return during(decode_text(std::move(bytes)), [&] { return path; });
}

}  // namespace penstock
