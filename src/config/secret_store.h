#pragma once

#include <cstddef>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "base/environment.h"
#include "config/record_folder.h"

namespace penstock::config {

inline constexpr std::size_t kMaxSecretBytes = std::size_t{64} << 10U;

struct StoredSecret {
  std::string name;  // As it was first written.
  std::string type;  // Turbo's, such as jdbc.
  std::string description;
  std::string value;
};

// Names that differ only in case or punctuation are one secret, with this key.
std::string secret_key(std::string_view name);
// The error does not quote `name`, which may be a value in the wrong place.
Result<> check_secret_name(std::string_view name);

class SecretStore {
 public:
  static Result<SecretStore> open(const Environment& environment);

  Result<std::vector<std::string>> keys() const { return records_.keys(); }
  Result<std::optional<StoredSecret>> find(std::string_view name) const;

  // Hold it from a find() to the change that follows.
  Result<FileLock> lock() const { return records_.lock(); }
  Result<> write(const StoredSecret& secret) const;
  Result<bool> remove(std::string_view name) const { return records_.remove(secret_key(name)); }

 private:
  explicit SecretStore(RecordFolder records) : records_(std::move(records)) {}

  RecordFolder records_;
};

}  // namespace penstock::config
