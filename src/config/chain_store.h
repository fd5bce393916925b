#pragma once

#include <cstddef>
#include <string>
#include <utility>
#include <vector>

#include "base/environment.h"
#include "config/record_folder.h"

namespace penstock::config {

inline constexpr std::size_t kMaxEndpoints = 16;

struct StoredEndpoint {
  std::string url;
  std::string headers;  // One "Name: value" on each line.
};

// Each chain's endpoints, the preferred one first, by dataset prefix in lower case.
class ChainStore {
 public:
  static Result<ChainStore> open(const Environment& environment);

  Result<std::vector<std::string>> prefixes() const { return records_.keys(); }
  // Empty if none is stored.
  Result<std::vector<StoredEndpoint>> find(const std::string& prefix) const;

  // Appends them, and returns how many the chain then has. A known address keeps its place and
  // takes the new headers.
  Result<std::size_t> add(const std::string& prefix, const std::vector<StoredEndpoint>& more) const;
  // False if there was no such chain.
  Result<bool> remove(const std::string& prefix) const;

 private:
  explicit ChainStore(RecordFolder records) : records_(std::move(records)) {}

  RecordFolder records_;
};

}  // namespace penstock::config
