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

Encoding encoding_of(std::string_view start) {
  if (start.size() < 2) return Encoding::kUtf8;
  // Without a mark, UTF-16 shows itself by the zero half of a first ASCII character.
  if (start.starts_with("\xfe\xff") || (start[0] == 0 && start[1] != 0)) {
    return Encoding::kUtf16BigEndian;
  }
  const bool little_endian = start.starts_with("\xff\xfe") || (start[0] != 0 && start[1] == 0);
  return little_endian ? Encoding::kUtf16LittleEndian : Encoding::kUtf8;
}

Result<std::string> to_utf8(std::string bytes, Encoding encoding) {
  if (encoding == Encoding::kUtf8) return bytes;
  return from_utf16(bytes, encoding == Encoding::kUtf16BigEndian);
}

Result<std::string> decode_text(std::string bytes) {
  const Encoding encoding = encoding_of(bytes);
  bytes = TRY(to_utf8(std::move(bytes), encoding));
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
