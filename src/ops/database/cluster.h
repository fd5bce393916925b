#pragma once

#include <filesystem>
#include <optional>
#include <string>
#include <string_view>
#include <utility>

#include <sys/types.h>

#include "base/error.h"

namespace penstock::ops {

// A Postgres data folder and its server. Callers that change it take turns by a lock of their own.
class Cluster {
 public:
  static constexpr std::string_view kUser = "penstock";

  // `folder` is private and absolute. It holds the data folder, the server's log and its lock.
  explicit Cluster(std::filesystem::path folder) : folder_(std::move(folder)) {}

  std::filesystem::path data() const { return folder_ / "postgres"; }
  std::filesystem::path log() const { return folder_ / "postgres.log"; }
  bool exists() const;

  // `postgres` is the server's program. An interrupted call leaves no data folder.
  Result<> create(const std::filesystem::path& postgres, const std::string& password) const;

  // The kernel names the holder of the server's lock, so the answer is never a stale process id.
  // Zero is a server that this process cannot see, as in another container.
  Result<std::optional<pid_t>> server() const;

  // Starts a server unless one runs, and returns once it takes connections.
  Result<> start(const std::filesystem::path& postgres, const std::string& port) const;
  // Returns once the server has ended. False if none ran.
  Result<bool> stop() const;

 private:
  std::filesystem::path lock_file() const { return folder_ / "postgres.lock"; }
  Result<> check_version(const std::filesystem::path& postgres) const;
  Result<> launch(const std::filesystem::path& postgres, const std::string& port) const;
  Result<> wait_until_ready() const;

  std::filesystem::path folder_;
};

}  // namespace penstock::ops
