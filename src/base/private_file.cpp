#include "base/private_file.h"

#include <cerrno>
#include <cstdio>
#include <cstdlib>
#include <string>
#include <system_error>

#include <fcntl.h>
#include <fmt/format.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

namespace penstock {
namespace {

using std::filesystem::path;

path folder_of(const path& file) { return file.has_parent_path() ? file.parent_path() : "."; }

// A new or removed name survives a power cut only once its folder is flushed.
Result<> flush_folder_of(const path& file) {
  const Descriptor folder(::open(folder_of(file).c_str(), O_RDONLY | O_DIRECTORY | O_CLOEXEC));
  // EINVAL: the file system has no such thing.
  if (!folder || (::fsync(folder.get()) != 0 && errno != EINVAL)) {
    return file_failure("flush", folder_of(file));
  }
  return {};
}

bool write_all(const Descriptor& file, std::string_view bytes) {
  while (!bytes.empty()) {
    const ssize_t count = ::write(file.get(), bytes.data(), bytes.size());
    if (count < 0 && errno != EINTR) return false;
    if (count > 0) bytes.remove_prefix(static_cast<std::size_t>(count));
  }
  return true;
}

// No descriptor if `operation` does not wait and another holds the lock.
Result<Descriptor> open_locked(const path& file, int operation) {
  Descriptor opened(::open(file.c_str(), O_RDWR | O_CREAT | O_CLOEXEC, S_IRUSR | S_IWUSR));
  if (!opened) return file_failure("open", file);
  while (::flock(opened.get(), operation) != 0) {
    if (errno == EWOULDBLOCK) return Descriptor();
    if (errno != EINTR) return file_failure("lock", file);
  }
  return opened;
}

}  // namespace

Descriptor::~Descriptor() {
  if (number_ >= 0) ::close(number_);
}

std::unexpected<Error> file_failure(std::string_view verb, const path& path) {
  const std::string cause = std::generic_category().message(errno);
  return fail(fmt::format("cannot {} '{}': {}", verb, path.string(), cause),
              "check the path, its owner and rights, and that the disk has room");
}

Result<> make_private_folder(const path& folder) {
  path reached;
  for (const path& part : folder) {
    reached /= part;
    if (::access(reached.c_str(), F_OK) == 0) continue;
    if (::mkdir(reached.c_str(), S_IRWXU) != 0 && errno != EEXIST) {
      return file_failure("make the folder", reached);
    }
    TRY(flush_folder_of(reached));
  }
  const Descriptor opened(::open(folder.c_str(), O_RDONLY | O_DIRECTORY | O_CLOEXEC));
  struct stat status{};
  if (!opened || ::fstat(opened.get(), &status) != 0) return file_failure("open", folder);
  if ((status.st_mode & (S_IRWXG | S_IRWXO)) != 0 && ::fchmod(opened.get(), S_IRWXU) != 0) {
    return file_failure("keep others out of", folder);
  }
  return {};
}

Result<> write_private_file(const path& file, std::string_view bytes) {
  std::string temporary = folder_of(file) / ".writing-XXXXXX";
  const Descriptor opened(::mkostemp(temporary.data(), O_CLOEXEC));
  if (!opened) return file_failure("write", file);
  if (!write_all(opened, bytes) || ::fsync(opened.get()) != 0 ||
      std::rename(temporary.c_str(), file.c_str()) != 0) {
    auto failure = file_failure("write", file);
    ::unlink(temporary.c_str());
    return failure;
  }
  return flush_folder_of(file);
}

Result<> rename_for_good(const path& from, const path& to) {
  if (::rename(from.c_str(), to.c_str()) != 0) return file_failure("make", to);
  return flush_folder_of(to);
}

Result<bool> remove_file(const path& file) {
  if (::unlink(file.c_str()) != 0) {
    if (errno == ENOENT) return false;
    return file_failure("remove", file);
  }
  TRY(flush_folder_of(file));
  return true;
}

Result<FileLock> FileLock::acquire(const path& file) {
  return FileLock(TRY(open_locked(file, LOCK_EX)));
}

Result<std::optional<FileLock>> FileLock::try_acquire(const path& file) {
  Descriptor opened = TRY(open_locked(file, LOCK_EX | LOCK_NB));
  if (!opened) return std::nullopt;
  return FileLock(std::move(opened));
}

}  // namespace penstock
