#pragma once

#include <compare>
#include <filesystem>
#include <string>

namespace penstock::state {

// Names one of a pipeline's databases.
struct Address {
  std::string pipeline;
  std::string name;   // Its file in the pipeline's state folder, such as "sinks/HASH.sqlite".
  std::string shard;  // Empty for a pipeline that is not divided.

  Address of_shard(const std::string& other) const { return {pipeline, name, other}; }
  // `name`, with a folder for the shard before its last part.
  std::filesystem::path path() const;

  auto operator<=>(const Address&) const = default;
};

}  // namespace penstock::state
