#pragma once

#include <filesystem>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "base/sqlite.h"
#include "state/address.h"

namespace penstock::state {

// The state on this machine: a folder for each pipeline, and a SQLite file for each database.
class Folder {
 public:
  explicit Folder(std::filesystem::path root) : root_(std::move(root)) {}

  std::filesystem::path of(const std::string& pipeline) const { return root_ / pipeline; }
  std::filesystem::path file(const Address& address) const;
  bool has(const Address& address) const;
  Result<Sqlite> open(const Address& address, std::string_view if_damaged) const;
  Result<> remove(const Address& address) const;

  std::vector<std::string> pipelines() const;
  // Without caches, which no result depends on.
  Result<std::vector<Address>> databases_of(const std::string& pipeline) const;

  // A pipeline whose state is in Postgres leaves a mark here, with that database's id.
  std::filesystem::path mark_file(const std::string& pipeline) const;
  Result<std::optional<std::string>> mark(const std::string& pipeline) const;
  Result<> set_mark(const std::string& pipeline, const std::string& id) const;

 private:
  std::filesystem::path root_;
};

}  // namespace penstock::state
