#include "sources/file/scan/listing.h"

#include <algorithm>
#include <array>
#include <cerrno>
#include <set>
#include <system_error>

#include <fcntl.h>
#include <fmt/format.h>
#include <sys/stat.h>

#include "base/text/text.h"
#include "sources/file/scan/bucket.h"

namespace penstock::sources::file {
namespace {

// What tools call their own files, and those that they have not finished.
bool is_hidden(std::string_view name) {
  constexpr auto kEndings = std::to_array<std::string_view>({".tmp", ".part", ".crdownload", "~"});
  return name.starts_with('.') || name.starts_with("~$") ||
         (name.starts_with('_') && !name.contains('=')) ||
         std::ranges::any_of(kEndings, [&](auto ending) { return name.ends_with(ending); });
}

// The time of birth tells a file from an earlier one that had its inode.
std::string stamp_of(const struct statx& status) {
  const auto text = [](statx_timestamp time) {
    return fmt::format("{}.{}", time.tv_sec, time.tv_nsec);
  };
  return fmt::format("{}:{}:{}:{} {} {} {}", status.stx_dev_major, status.stx_dev_minor,
                     status.stx_ino,
                     (status.stx_mask & STATX_BTIME) != 0 ? text(status.stx_btime) : "",
                     status.stx_size, text(status.stx_ctime), text(status.stx_mtime));
}

class Lister {
 public:
  explicit Lister(const Location& location) : location_(location) {}

  Result<Listing> list() && {
    TRY(location_.bucket ? visit_bucket() : visit(""));
    return std::move(listing_);
  }

 private:
  Result<> visit(const std::string& name) {
    struct statx status{};
    if (statx(AT_FDCWD, location_.path_of(name).c_str(), 0, STATX_BASIC_STATS | STATX_BTIME,
              &status) != 0) {
      return unless_gone(name, {errno, std::generic_category()});
    }
    std::string stamp = stamp_of(status);
    if (S_ISDIR(status.stx_mode)) {
      // Links can lead to a folder twice, or in a circle.
      return folders_.emplace(identity_in(stamp)).second ? visit_folder(name) : Result<>();
    }
    if (!S_ISREG(status.stx_mode)) {
      if (!name.empty()) return {};
      return fail(fmt::format("'{}' is neither a file nor a folder", location_.path_of(name)),
                  "a pipe cannot be read again after a restart; write it to a file");
    }
    return add(name, std::move(stamp));
  }

  Result<> visit_bucket() {
    Result<> added;
    TRY(location_.bucket->list([&](const std::string& name, std::string stamp) {
      if (std::ranges::none_of(split(name, '/'), is_hidden)) added = add(name, std::move(stamp));
      return added.has_value();
    }));
    return added;
  }

  Result<> add(const std::string& name, std::string stamp) {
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

std::string_view size_in(std::string_view stamp) {
  stamp.remove_prefix(stamp.find(' ') + 1);
  return stamp.substr(0, stamp.find(' '));
}

std::string_view time_written_in(std::string_view stamp) {
  return stamp.substr(stamp.rfind(' ') + 1);
}

std::string unconfirmed(std::string_view stamp) {
  return fmt::format("{} ? {}", identity_in(stamp), time_written_in(stamp));
}

}  // namespace penstock::sources::file
