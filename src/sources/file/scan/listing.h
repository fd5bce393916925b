#pragma once

#include <cstddef>
#include <filesystem>
#include <map>
#include <memory>
#include <string>
#include <vector>

#include "base/error.h"
#include "sources/file/readers/file_reader.h"

namespace penstock::sources::file {

inline constexpr std::size_t kMaxFiles = 1'000'000;

class Bucket;

// What a source reads: one file, or a folder and those in it.
struct Location {
  std::filesystem::path root;
  Format format = Format::kCsv;
  std::shared_ptr<Bucket> bucket;  // If the root is such as s3://bucket/folder.

  // A file's name is its path from the root: empty if the root is the file.
  std::string path_of(const std::string& name) const {
    return (name.empty() ? root : root / name).string();
  }
};

struct Listing {
  // By name, a stamp that changes whenever the file does. It starts with the file's identity.
  std::map<std::string, std::string> stamps;
  std::vector<std::string> of_other_formats;
};

// Leaves out hidden and temporary files. A root that does not exist is empty.
Result<Listing> list_files(const Location& location);
// Equal for the names of one file.
std::string_view identity_in(std::string_view stamp);
std::string_view size_in(std::string_view stamp);
std::string_view time_written_in(std::string_view stamp);
// With the same identity and time of writing, but equal to no file's stamp.
std::string unconfirmed(std::string_view stamp);

}  // namespace penstock::sources::file
