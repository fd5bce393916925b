#pragma once

#include <cstddef>
#include <memory>
#include <string>
#include <vector>

#include "s3/access.h"
#include "sinks/outbox/receiver.h"

namespace penstock::sinks {

struct BucketFolder {
  s3::Access access;
  std::string path;  // The bucket, and any prefix.
  std::vector<std::string> partition_columns;
  std::size_t most_uploads = 1;  // At once.
};

// A chunk becomes one object in each of its partitions. Its name comes from the chunk, so a repeat
// writes the same bytes over it.
std::unique_ptr<outbox::Receiver> receiver_in(BucketFolder folder);

}  // namespace penstock::sinks
