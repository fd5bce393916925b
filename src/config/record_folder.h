#pragma once

#include <cstddef>
#include <filesystem>
#include <map>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "base/error.h"
#include "base/private_file.h"

namespace penstock::config {

// Named fields, of any bytes.
using Record = std::map<std::string, std::string>;

// A private folder with one file for each record. A key is letters, digits and underscores; no
// record has any other. Readers need no lock, since a file is replaced whole.
class RecordFolder {
 public:
  static constexpr std::size_t kMaxKeyBytes = 200;
  static constexpr std::size_t kMaxRecordBytes = std::size_t{1} << 20U;

  explicit RecordFolder(std::filesystem::path folder) : folder_(std::move(folder)) {}

  // In order.
  Result<std::vector<std::string>> keys() const;
  // Fails if the file is damaged, lacks the field `required`, or has a newer format.
  Result<std::optional<Record>> read(const std::string& key, const std::string& required) const;

  // Makes the folder, and waits for other writers. Hold it from a read to the write that follows.
  Result<FileLock> lock() const;
  Result<> write(const std::string& key, const Record& record) const;
  // False if there was none.
  Result<bool> remove(const std::string& key) const;

 private:
  std::filesystem::path folder_;
};

}  // namespace penstock::config
