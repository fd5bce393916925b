#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <mutex>
#include <optional>
#include <string>
#include <string_view>

#include "base/error.h"
#include "base/private_file.h"
#include "s3/access.h"

namespace arrow::fs {
class FileSystem;
}

namespace penstock::s3 {

// The code of the error for an object that is not there.
inline constexpr std::string_view kNoSuchObject = "no such object";

// Amazon's library starts when a store is first used. It must end before any of its statics does,
// so a program keeps one of these in `main`.
struct Library {
  Library() = default;
  Library(const Library&) = delete;
  Library& operator=(const Library&) = delete;
  ~Library();
};

struct Object {
  std::string path;
  std::int64_t size = 0;
  std::int64_t written_at = 0;  // In nanoseconds.
};

// An object store with S3's API. A path is a bucket and a key, with a slash between. Safe to call
// from several threads. A call is tried once, and waits up to 30 s for a silent store.
class Store {
 public:
  // Makes no connection yet.
  explicit Store(Access access) : access_(std::move(access)) {}

  // The objects below that path, until `visit` returns false.
  Result<> list(const std::string& path, const std::function<bool(const Object&)>& visit);
  Result<std::optional<Object>> find(const std::string& path);
  // Readers see all of it or none.
  Result<> put(const std::string& path, std::string_view bytes);
  // Into a temporary file that has no name.
  Result<Descriptor> download(const std::string& path);

 private:
  Result<std::shared_ptr<arrow::fs::FileSystem>> files();
  Result<> judge(const arrow::Status& status, std::string_view verb, const std::string& path) const;

  Access access_;
  std::mutex mutex_;
  std::shared_ptr<arrow::fs::FileSystem> files_;
};

}  // namespace penstock::s3
