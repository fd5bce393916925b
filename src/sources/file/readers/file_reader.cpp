#include "sources/file/readers/file_reader.h"

#include <algorithm>

#include <fmt/format.h>
#include <xxhash.h>

#include "base/text/text.h"

namespace penstock::sources::file {

std::optional<Format> format_of(std::string_view name) {
  const std::string lower = ascii_lower(name);
  std::string_view rest = lower;
  if (rest.ends_with(".gz") || rest.ends_with(".zst")) rest = rest.substr(0, rest.rfind('.'));
  const std::string_view ending = rest.substr(std::min(rest.rfind('.'), rest.size()));
  if (ending == ".csv" || ending == ".tsv") return Format::kCsv;
  if (ending == ".jsonl" || ending == ".ndjson" || ending == ".json") return Format::kJson;
  if (ending == ".parquet") return Format::kParquet;
  if (ending == ".avro") return Format::kAvro;
  return std::nullopt;
}

std::string Chunk::where(std::size_t row) const {
  return fmt::format("{} {}", line_name, lines.at(row));
}

Result<std::unique_ptr<FileReader>> open_file(const std::string& path, Format format) {
  if (format == Format::kParquet) return open_parquet(path);
  if (format == Format::kAvro) return open_avro(path);
  return format == Format::kCsv ? open_csv(path) : open_json_lines(path);
}

std::uint64_t hash_of(std::string_view bytes, std::uint64_t seed) {
  return XXH3_64bits_withSeed(bytes.data(), bytes.size(), seed);
}

std::uint64_t hash_of(std::uint64_t value, std::uint64_t seed) {
  return XXH3_64bits_withSeed(&value, sizeof value, seed);
}

void Chunk::add(std::int64_t line, std::string_view row, std::uint64_t seed) {
  lines.push_back(line);
  hashes.push_back(hash_of(row, seed));
  sizes.push_back(row.size() + 1);
  (text += row) += '\n';
}

}  // namespace penstock::sources::file
