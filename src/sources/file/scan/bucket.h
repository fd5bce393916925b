#pragma once

#include <functional>
#include <memory>
#include <mutex>
#include <string>

#include "s3/store.h"

namespace penstock::sources::file {

// The objects of a source. They are read from copies on disk, since readers go back and forth.
class Bucket {
 public:
  // `root` is a bucket and perhaps a key.
  Bucket(s3::Access access, std::string root) : store_(std::move(access)), root_(std::move(root)) {}

  // With each object's name, as a Location has it, and its stamp, until `visit` returns false.
  Result<> list(const std::function<bool(const std::string& name, std::string stamp)>& visit);
  // The file lasts as long as its descriptor.
  Result<std::shared_ptr<const Descriptor>> copy_of(const std::string& name);

 private:
  s3::Store store_;
  std::string root_;
  std::mutex mutex_;
  // The last copy, since an object is opened several times in a row. Only until the next listing.
  std::string name_;
  std::shared_ptr<const Descriptor> copy_;
};

}  // namespace penstock::sources::file
