#include "ops/lifecycle/spawn.h"

#include <array>
#include <cerrno>
#include <csignal>
#include <system_error>

#include <fcntl.h>
#include <fmt/format.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/private_file.h"
#include "ops/exec_words.h"

namespace penstock::ops::lifecycle {
namespace {

// Older C libraries lack the name. The number is the same on every architecture.
constexpr long kCloseRangeCall = 436;

// Runs between fork and exec, where nothing may be allocated.
[[noreturn]] void become(std::array<int, 4> descriptors, char* const* arguments,
                         char* const* variables) {
  // Each is first moved out of the way, since it may have the number that another is to get.
  for (int& each : descriptors) each = ::fcntl(each, F_DUPFD, kLockDescriptor + 1);
  for (int number = 0; const int each : descriptors) {
    if (::dup2(each, number++) < 0) ::_exit(kCannotExecute);
  }
  if (::syscall(kCloseRangeCall, kLockDescriptor + 1, ~0U, 0) != 0) {
    const long limit = ::sysconf(_SC_OPEN_MAX);
    for (int number = kLockDescriptor + 1; number < limit; ++number) ::close(number);
  }
  for (int number = 1; number < NSIG; ++number) std::signal(number, SIG_DFL);
  sigset_t none;
  sigemptyset(&none);
  pthread_sigmask(SIG_SETMASK, &none, nullptr);
  ::umask(S_IRWXG | S_IRWXO);
  if (::chdir("/") == 0) ::execve(arguments[0], arguments, variables);
  ::_exit(kCannotExecute);
}

template <class Prepare>
Result<pid_t> spawn(const Launch& launch, Prepare prepare_child) {
  std::vector<std::string> words{launch.program};
  words.append_range(launch.arguments);
  const ExecWords arguments(std::move(words));
  const auto variables = ExecWords::of_variables(launch.variables);
  const Descriptor null(::open("/dev/null", O_RDWR | O_CLOEXEC));
  if (!null) return file_failure("open", "/dev/null");
  const auto or_null = [&](int descriptor) { return descriptor < 0 ? null.get() : descriptor; };

  const pid_t child = ::fork();
  if (child < 0) return file_failure("start", launch.program);
  if (child > 0) return child;
  prepare_child();
  become({null.get(), or_null(launch.output), or_null(launch.errors), or_null(launch.lock)},
         arguments.get(), variables.get());
}

}  // namespace

Result<std::filesystem::path> own_program() {
  std::error_code error;
  auto program = std::filesystem::read_symlink("/proc/self/exe", error);
  if (error) return fail(fmt::format("cannot find this program's file: {}", error.message()));
  return program;
}

Result<pid_t> spawn_child(const Launch& launch) {
  return spawn(launch, [parent = ::getpid()] {
    if (::prctl(PR_SET_PDEATHSIG, SIGKILL) != 0 || ::getppid() != parent) ::_exit(kCannotExecute);
  });
}

Result<> spawn_detached(const Launch& launch) {
  const pid_t go_between = TRY(spawn(launch, [] {
    ::setsid();
    if (const pid_t detached = ::fork(); detached != 0) ::_exit(detached < 0 ? 1 : 0);
  }));
  if (reap(go_between) != 0) return fail("cannot start a background process");
  return {};
}

int reap(pid_t child) {
  int status = 0;
  while (::waitpid(child, &status, 0) < 0 && errno == EINTR) {
  }
  return status;
}

}  // namespace penstock::ops::lifecycle
