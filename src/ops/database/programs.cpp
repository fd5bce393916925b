#include "ops/database/programs.h"

#include <array>
#include <cerrno>
#include <csignal>
#include <optional>
#include <system_error>

#include <dlfcn.h>
#include <fcntl.h>
#include <fmt/format.h>
#include <grp.h>
#include <pwd.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/private_file.h"
#include "base/text/text.h"
#include "ops/exec_words.h"

namespace penstock::ops {
namespace {

using std::filesystem::path;

constexpr std::size_t kMaxOutputBytes = 8192;

struct User {
  uid_t id;
  gid_t group;
};

// Empty if it is the present user.
std::optional<User> server_user() {
  if (::geteuid() != 0) return std::nullopt;
  passwd entry{};
  passwd* found = nullptr;
  std::array<char, 4096> texts{};
  ::getpwnam_r("nobody", &entry, texts.data(), texts.size(), &found);
  return found != nullptr ? User{entry.pw_uid, entry.pw_gid} : User{65534, 65534};
}

std::vector<path> program_folders(const Environment& environment) {
  if (const auto folder = environment.get("PENSTOCK_POSTGRES_BIN")) return {*folder};
  std::vector<path> folders;
  std::error_code error;
  if (const path self = std::filesystem::read_symlink("/proc/self/exe", error); !error) {
    folders.push_back(self.parent_path().parent_path() / "libexec/penstock/bin");
  }
  if (Dl_info libpq{}; ::dladdr(::dlsym(RTLD_DEFAULT, "PQlibVersion"), &libpq) != 0) {
    folders.push_back(path(libpq.dli_fname).parent_path().parent_path() / "bin");
  }
  const std::string search_path = environment.get("PATH").value_or("");
  for (const std::string_view folder : split(search_path, ':')) {
    if (!folder.empty()) folders.emplace_back(folder);
  }
  return folders;
}

// A server that inherited a pipe would keep its reader waiting for good.
void keep_descriptors_from_children() {
  std::error_code error;
  for (const auto& entry : std::filesystem::directory_iterator("/proc/self/fd", error)) {
    const auto number = parse_int64(entry.path().filename().string()).value_or(0);
    if (number > STDERR_FILENO) ::fcntl(static_cast<int>(number), F_SETFD, FD_CLOEXEC);
  }
}

// Runs between fork and exec, so it makes system calls only.
bool prepare_child(const PostgresLaunch& launch, const std::optional<User>& user) {
  sigset_t none;
  sigemptyset(&none);
  ::pthread_sigmask(SIG_SETMASK, &none, nullptr);
  std::signal(SIGPIPE, SIG_DFL);
  if (::dup2(launch.input, STDIN_FILENO) < 0 || ::dup2(launch.output, STDOUT_FILENO) < 0 ||
      ::dup2(launch.output, STDERR_FILENO) < 0) {
    return false;
  }
  if (!launch.lock_file.empty()) {
    const int file = ::open(launch.lock_file.c_str(), O_RDWR | O_CREAT, S_IRUSR | S_IWUSR);
    struct flock whole{.l_type = F_WRLCK, .l_whence = SEEK_SET};
    if (file < 0 || ::fcntl(file, F_SETLK, &whole) != 0 || ::setsid() < 0) return false;
  }
  if (::chdir(launch.folder.c_str()) != 0) return false;
  return !user ||
         (::setgroups(0, nullptr) == 0 && ::setgid(user->group) == 0 && ::setuid(user->id) == 0);
}

}  // namespace

Result<path> find_postgres_program(const Environment& environment, std::string_view name) {
  for (const path& folder : program_folders(environment)) {
    const path program = folder / name;
    if (::access(program.c_str(), X_OK) == 0) return std::filesystem::absolute(program);
  }
  return fail(fmt::format("cannot find Postgres's program '{}'", name),
              "install the Postgres server, and set PENSTOCK_POSTGRES_BIN to the folder of its "
              "programs, such as /usr/lib/postgresql/18/bin");
}

Result<> hand_to_server_user(const path& folder) {
  const auto user = server_user();
  if (user && ::chown(folder.c_str(), user->id, user->group) != 0) {
    return file_failure("give the user 'nobody'", folder);
  }
  return {};
}

std::string name_from_within(const path& folder) {
  return server_user() ? "/proc/self/cwd" : folder.string();
}

Result<pid_t> spawn_postgres(const PostgresLaunch& launch) {
  const std::vector<std::string>& command = launch.command;
  const ExecWords arguments(command);
  const ExecWords variables({"PATH=/usr/bin:/bin", "LC_ALL=C", "TZ=UTC"});
  const auto user = server_user();
  keep_descriptors_from_children();

  // The child sends errno if it fails. A successful exec closes the pipe.
  std::array<int, 2> ends{};
  if (::pipe2(ends.data(), O_CLOEXEC) != 0) return file_failure("run", command.front());
  const Descriptor reader(ends[0]);
  pid_t child = 0;
  {
    const Descriptor writer(ends[1]);
    child = ::fork();
    if (child < 0) return file_failure("run", command.front());
    if (child == 0) {
      if (prepare_child(launch, user))
        ::execve(command.front().c_str(), arguments.get(), variables.get());
      const int cause = errno;
      ::_exit(::write(writer.get(), &cause, sizeof cause) < 0 ? 126 : 127);
    }
  }
  int cause = 0;
  if (::read(reader.get(), &cause, sizeof cause) <= 0) return child;
  ::waitpid(child, nullptr, 0);
  return fail(
      fmt::format("cannot run '{}': {}", command.front(), std::generic_category().message(cause)),
      user ? "under root, Postgres runs as 'nobody': install it where every user may run it, such "
             "as under /opt, or run Penstock as an ordinary user"
           : "check that it is a program that you may run");
}

Result<std::string> run_to_end(std::vector<std::string> command, const path& folder,
                               std::string_view input) {
  const path program = command.front();
  // Files in memory: neither side can block on them, and a password leaves no trace on a disk.
  const Descriptor in(::memfd_create("input", MFD_CLOEXEC));
  const Descriptor out(::memfd_create("output", MFD_CLOEXEC));
  if (!in || !out || ::pwrite(in.get(), input.data(), input.size(), 0) != std::ssize(input)) {
    return file_failure("run", program);
  }
  const pid_t child = TRY(spawn_postgres({std::move(command), folder, in.get(), out.get()}));
  int status = 0;
  if (::waitpid(child, &status, 0) < 0) return file_failure("wait for", program);
  std::string output(kMaxOutputBytes, '\0');
  const ssize_t count = ::pread(out.get(), output.data(), output.size(), 0);
  output.resize(count > 0 ? static_cast<std::size_t>(count) : 0);
  if (status != 0) return fail(fmt::format("'{}' failed:\n{}", program.string(), trim(output)));
  return output;
}

Error become(const std::vector<std::string>& command, const Environment::Variables& variables) {
  std::signal(SIGPIPE, SIG_DFL);
  ::execve(command.front().c_str(), ExecWords(command).get(),
           ExecWords::of_variables(variables).get());
  return file_failure("run", command.front()).error();
}

}  // namespace penstock::ops
