#include "base/text/file.h"

#include <algorithm>
#include <array>
#include <cerrno>
#include <cstdio>
#include <memory>
#include <system_error>

#include <fmt/format.h>

#include "base/text/decoder.h"

namespace penstock {
namespace {

std::unexpected<Error> cannot_read(const std::string& path) {
  return fail(fmt::format("cannot read '{}': {}", path, std::generic_category().message(errno)),
              "check the path, and that it is a file that you may read");
}

}  // namespace

Result<std::string> decode_text(std::string_view bytes, BadBytes policy) {
  TextDecoder decoder = TRY(TextDecoder::for_file(bytes, policy));
  std::string text;
  text.reserve(bytes.size());
  const bool is_valid = decoder.append(bytes, text) && !decoder.is_mid_character();
  std::size_t size = 0;
  for (std::size_t i = text.starts_with("\uFEFF") ? 3 : 0; i < text.size(); ++i) {
    if (text[i] != '\r') {
      text[size++] = text[i];
    } else if (text[i + 1] != '\n') {
      text[size++] = '\n';
    }
  }
  text.resize(size);
  TRY(check_has_no_nul(text, 1));
  if (!is_valid) return decoder.bad_bytes(1 + std::ranges::count(text, '\n'));
  return text;
}

Result<std::string> read_text_file(const std::string& path, std::size_t max_bytes,
                                   BadBytes policy) {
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
  return during(decode_text(bytes, policy), [&] { return path; });
}

}  // namespace penstock
