#include "ops/database/cluster.h"

#include <cerrno>
#include <chrono>
#include <csignal>
#include <fstream>
#include <system_error>
#include <thread>
#include <vector>

#include <fcntl.h>
#include <fmt/format.h>
#include <unistd.h>

#include "base/private_file.h"
#include "base/text/file.h"
#include "base/text/text.h"
#include "ops/database/programs.h"

namespace penstock::ops {
namespace {

using std::filesystem::path;
using Clock = std::chrono::steady_clock;

constexpr std::chrono::seconds kPatience{300};
constexpr std::chrono::seconds kPatienceWithOrphans{10};
constexpr std::chrono::milliseconds kPause{20};
constexpr std::size_t kMaxSmallFileBytes = 65536;
constexpr std::size_t kQuotedLogBytes = 2000;

// Empty if it cannot be read.
std::string contents(const path& file) {
  return read_text_file(file, kMaxSmallFileBytes).value_or("");
}

std::string end_of(const path& file) {
  std::ifstream stream(file);
  if (!stream.seekg(-static_cast<std::streamoff>(kQuotedLogBytes), std::ios::end)) stream.clear();
  std::string text(kQuotedLogBytes, '\0');
  stream.read(text.data(), std::ssize(text));
  text.resize(static_cast<std::size_t>(stream.gcount()));
  return std::string(trim(text));
}

// After a crash, the id in Postgres's own lock file may have passed to another process, or belong
// to a zombie, and Postgres would take either for a running server.
Result<> remove_stale_pid_file(const path& file) {
  const std::string text = contents(file);
  const auto pid = parse_int64(split(text, '\n').front());
  const std::string status = pid ? contents(fmt::format("/proc/{}/stat", *pid)) : "";
  if (!status.contains("(postgres) ") || status.contains("(postgres) Z")) TRY(remove_file(file));
  return {};
}

}  // namespace

bool Cluster::exists() const { return ::access(data().c_str(), F_OK) == 0; }

Result<> Cluster::create(const path& postgres, const std::string& password) const {
  const path draft = folder_ / "postgres.new";
  std::error_code ignored;
  std::filesystem::remove_all(draft, ignored);
  TRY(make_private_folder(draft));
  TRY(hand_to_server_user(draft));
  auto made = run_to_end({postgres.parent_path() / "initdb", "--pgdata=" + name_from_within(draft),
                          fmt::format("--username={}", kUser), "--pwfile=/proc/self/fd/0",
                          "--auth=scram-sha-256", "--encoding=UTF8", "--locale=C"},
                         draft, password);
  if (!made) {
    // It quotes a statement that fails.
    made.error().message = without_secret(made.error().message, password);
    return std::unexpected(made.error());
  }
  return rename_for_good(draft, data());
}

Result<std::optional<pid_t>> Cluster::server() const {
  const Descriptor file(::open(lock_file().c_str(), O_RDONLY | O_CLOEXEC));
  if (!file && errno == ENOENT) return std::nullopt;
  struct flock whole{.l_type = F_WRLCK, .l_whence = SEEK_SET};
  if (!file || ::fcntl(file.get(), F_GETLK, &whole) != 0) return file_failure("read", lock_file());
  if (whole.l_type == F_UNLCK) return std::nullopt;
  return whole.l_pid > 0 ? whole.l_pid : 0;
}

Result<> Cluster::check_version(const path& postgres) const {
  const std::string stored(trim(TRY(read_text_file(data() / "PG_VERSION", kMaxSmallFileBytes))));
  // As in "postgres (PostgreSQL) 18.1 (Debian)".
  const std::string banner = TRY(run_to_end({postgres, "--version"}, "/"));
  const std::size_t digits = std::min(banner.find_first_of("0123456789"), banner.size());
  const std::string major =
      banner.substr(digits, banner.find_first_not_of("0123456789", digits) - digits);
  if (major == stored) return {};
  return fail(fmt::format("'{}' holds the data of Postgres {}, but '{}' is Postgres {}",
                          data().string(), stored, postgres.string(), major),
              fmt::format("set PENSTOCK_POSTGRES_BIN to the programs of Postgres {}; to upgrade, "
                          "dump the data with those and restore it into a new database",
                          stored));
}

Result<> Cluster::launch(const path& postgres, const std::string& port) const {
  TRY(remove_stale_pid_file(data() / "postmaster.pid"));
  std::error_code ignored;
  std::filesystem::rename(log(), path(log()) += ".1", ignored);
  const Descriptor input(::open("/dev/null", O_RDONLY | O_CLOEXEC));
  const Descriptor output(
      ::open(log().c_str(), O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC, S_IRUSR | S_IWUSR));
  if (!input || !output) return file_failure("write", log());
  TRY(spawn_postgres(
      {.command = {postgres, "-D", name_from_within(data()), "--listen_addresses=127.0.0.1",
                   "--port=" + port, "--unix_socket_directories=", "--log_checkpoints=off"},
       .folder = data(),
       .input = input.get(),
       .output = output.get(),
       .lock_file = lock_file()}));
  return {};
}

Result<> Cluster::wait_until_ready() const {
  constexpr std::size_t kStatusLine = 7;
  const std::string hint = fmt::format("its log is '{}'", log().string());
  for (const auto deadline = Clock::now() + kPatience; Clock::now() < deadline;) {
    const auto pid = TRY(server());
    if (!pid) return fail(fmt::format("Postgres did not start:\n{}", end_of(log())), hint);
    const std::string text = contents(data() / "postmaster.pid");
    const auto lines = split(text, '\n');
    if (lines.size() > kStatusLine && trim(lines[kStatusLine]) == "ready" &&
        (*pid == 0 || parse_int64(lines.front()) == *pid)) {
      return {};
    }
    std::this_thread::sleep_for(kPause);
  }
  return fail("Postgres is not ready yet, and goes on trying", hint);
}

Result<> Cluster::start(const path& postgres, const std::string& port) const {
  if (TRY(server())) return wait_until_ready();
  TRY(check_version(postgres));
  // The processes of a server that has just crashed take a moment to notice and leave.
  for (const auto deadline = Clock::now() + kPatienceWithOrphans;;) {
    TRY(launch(postgres, port));
    auto ready = wait_until_ready();
    if (ready || !end_of(log()).contains("pre-existing shared memory") || Clock::now() > deadline) {
      return ready;
    }
    std::this_thread::sleep_for(10 * kPause);
  }
}

Result<bool> Cluster::stop() const {
  const auto pid = TRY(server());
  if (!pid) return false;
  // SIGINT ends the sessions, then writes a checkpoint.
  if (*pid == 0 || (::kill(*pid, SIGINT) != 0 && errno != ESRCH)) {
    return fail("the local database runs in another container, or as another user",
                "stop it where it was started");
  }
  for (const auto deadline = Clock::now() + kPatience; Clock::now() < deadline;) {
    if (!TRY(server())) return true;
    std::this_thread::sleep_for(kPause);
  }
  return fail("Postgres has not stopped yet", fmt::format("its log is '{}'", log().string()));
}

}  // namespace penstock::ops
