#include "config/record_folder.h"

#include <algorithm>
#include <cerrno>
#include <fstream>
#include <string_view>
#include <system_error>

#include <fmt/format.h>

#include "base/text/text.h"

// A file is the line "penstock VERSION"; for each field the line "NAME SIZE", that many bytes and a
// line end; and the line "end".
namespace penstock::config {
namespace {

constexpr std::int64_t kVersion = 1;

bool is_key(std::string_view key) {
  return !key.empty() && key.size() <= RecordFolder::kMaxKeyBytes &&
         ascii_lower(key).find_first_not_of("abcdefghijklmnopqrstuvwxyz0123456789_") ==
             std::string::npos;
}

struct Heading {
  std::string_view word;
  std::int64_t number;
};

std::optional<Heading> take_heading(std::string_view& rest) {
  const std::size_t end = rest.find('\n');
  const auto words = split(rest.substr(0, end), ' ');
  if (end == std::string_view::npos || words.size() != 2) return std::nullopt;
  const auto number = parse_int64(words[1]);
  if (!number || *number < 0) return std::nullopt;
  rest.remove_prefix(end + 1);
  return Heading{words[0], *number};
}

std::optional<Record> parse_fields(std::string_view rest) {
  Record record;
  while (const auto field = take_heading(rest)) {
    const auto size = static_cast<std::size_t>(field->number);
    if (size >= rest.size() || rest[size] != '\n') return std::nullopt;
    record[std::string(field->word)] = rest.substr(0, size);
    rest.remove_prefix(size + 1);
  }
  if (rest != "end\n") return std::nullopt;
  return record;
}

}  // namespace

Result<std::vector<std::string>> RecordFolder::keys() const {
  std::vector<std::string> keys;
  std::error_code error;
  for (std::filesystem::directory_iterator entry(folder_, error), end; !error && entry != end;
       entry.increment(error)) {
    if (std::string key = entry->path().filename(); is_key(key)) keys.push_back(std::move(key));
  }
  if (error && error != std::errc::no_such_file_or_directory) {
    errno = error.value();
    return file_failure("list", folder_);
  }
  std::ranges::sort(keys);
  return keys;
}

Result<std::optional<Record>> RecordFolder::read(const std::string& key,
                                                 const std::string& required) const {
  if (!is_key(key)) return std::nullopt;
  const std::filesystem::path file = folder_ / key;
  std::ifstream stream(file, std::ios::binary);
  if (!stream && (errno == ENOENT || errno == ENOTDIR)) return std::nullopt;
  if (!stream) return file_failure("read", file);
  std::string bytes(kMaxRecordBytes + 1, '\0');
  stream.read(bytes.data(), std::ssize(bytes));
  if (stream.bad()) return file_failure("read", file);

  std::string_view rest(bytes.data(), static_cast<std::size_t>(stream.gcount()));
  if (const auto format = take_heading(rest); format && format->word == "penstock") {
    if (format->number > kVersion) {
      return fail(fmt::format("'{}' was written by a newer Penstock, in format {}", file.string(),
                              format->number),
                  "upgrade Penstock");
    }
    auto record = parse_fields(rest);
    if (format->number == kVersion && record && record->contains(required)) return record;
  }
  return fail(fmt::format("'{}' is damaged", file.string()),
              "restore it from a backup, or remove it and store it again");
}

Result<FileLock> RecordFolder::lock() const {
  TRY(make_private_folder(folder_));
  return FileLock::acquire(folder_ / ".lock");
}

Result<> RecordFolder::write(const std::string& key, const Record& record) const {
  std::string bytes = fmt::format("penstock {}\n", kVersion);
  for (const auto& [name, value] : record) {
    bytes += fmt::format("{} {}\n{}\n", name, value.size(), value);
  }
  bytes += "end\n";
  if (!is_key(key) || bytes.size() > kMaxRecordBytes) {
    return fail("its name or its contents are too long to store", "make them shorter");
  }
  return write_private_file(folder_ / key, bytes);
}

Result<bool> RecordFolder::remove(const std::string& key) const {
  if (!is_key(key)) return false;
  return remove_file(folder_ / key);
}

}  // namespace penstock::config
