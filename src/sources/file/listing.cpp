#include "sources/file/listing.h"

#include <algorithm>
#include <array>
#include <cerrno>
#include <set>
#include <system_error>

#include <fmt/format.h>
#include <sys/stat.h>

namespace penstock::sources::file {
namespace {

// What tools call their own files, and those that they have not finished.
bool is_hidden(std::string_view name) {
  constexpr auto kEndings = std::to_array<std::string_view>({".tmp", ".part", ".crdownload", "~"});
  return name.starts_with('.') || name.starts_with("~$") ||
         (name.starts_with('_') && !name.contains('=')) ||
         std::ranges::any_of(kEndings, [&](auto ending) { return name.ends_with(ending); });
}

std::string stamp_of(const struct stat& status) {
#ifdef __APPLE__
  const timespec changed = status.st_ctimespec;
#else
  const timespec changed = status.st_ctim;
#endif
  return fmt::format("{}:{} {} {} {}.{}", status.st_dev, status.st_ino, status.st_size,
                     status.st_mtime, changed.tv_sec, changed.tv_nsec);
}

class Lister {
 public:
  explicit Lister(const Location& location) : location_(location) {}

  Result<Listing> list() && {
    TRY(visit(""));
    return std::move(listing_);
  }

 private:
  Result<> visit(const std::string& name) {
    struct stat status{};
    if (stat(location_.path_of(name).c_str(), &status) != 0) {
      return unless_gone(name, {errno, std::generic_category()});
    }
    std::string stamp = stamp_of(status);
    if (S_ISDIR(status.st_mode)) {
      // Links can lead to a folder twice, or in a circle.
      return folders_.emplace(identity_in(stamp)).second ? visit_folder(name) : Result<>();
    }
    if (!S_ISREG(status.st_mode)) {
      if (!name.empty()) return {};
      return fail(fmt::format("'{}' is neither a file nor a folder", location_.path_of(name)),
                  "a pipe cannot be read again after a restart; write it to a file");
    }
    if (name.empty() || format_of(name) == location_.format) {
      listing_.stamps.emplace(name, std::move(stamp));
    } else {
      listing_.of_other_formats.push_back(name);
    }
    if (listing_.stamps.size() + listing_.of_other_formats.size() <= kMaxFiles) return {};
    return fail(fmt::format("'{}' holds over {} files", location_.root.string(), kMaxFiles),
                "move those that have been read elsewhere");
  }

  Result<> visit_folder(const std::string& name) {
    std::set<std::string> children;
    std::error_code error;
    for (std::filesystem::directory_iterator each(location_.path_of(name), error), end;
         !error && each != end; each.increment(error)) {
      children.insert(each->path().filename().string());
    }
    if (error) return unless_gone(name, error);
    const std::string prefix = name.empty() ? "" : name + '/';
    for (const std::string& child : children) {
      if (!is_hidden(child)) TRY(visit(prefix + child));
    }
    return {};
  }

  Result<> unless_gone(const std::string& name, std::error_code error) const {
    if (error == std::errc::no_such_file_or_directory) return {};
    return fail(fmt::format("cannot read '{}': {}", location_.path_of(name), error.message()),
                "check the path, and that you may read it");
  }

  const Location& location_;
  Listing listing_;
  std::set<std::string> folders_;
};

}  // namespace

Result<Listing> list_files(const Location& location) { return Lister(location).list(); }

std::string_view identity_in(std::string_view stamp) { return stamp.substr(0, stamp.find(' ')); }

}  // namespace penstock::sources::file
