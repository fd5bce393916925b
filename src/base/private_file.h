#pragma once

#include <filesystem>
#include <optional>
#include <string_view>
#include <utility>

#include "base/error.h"

namespace penstock {

// Owns a file descriptor; negative is none.
class Descriptor {
 public:
  explicit Descriptor(int number = -1) : number_(number) {}
  Descriptor(Descriptor&& other) noexcept : number_(std::exchange(other.number_, -1)) {}
  Descriptor& operator=(Descriptor&& other) noexcept {
    std::swap(number_, other.number_);
    return *this;
  }
  Descriptor(const Descriptor&) = delete;
  Descriptor& operator=(const Descriptor&) = delete;
  ~Descriptor();

  int get() const { return number_; }
  explicit operator bool() const { return number_ >= 0; }

 private:
  int number_;
};

// "cannot VERB 'PATH': " and what errno says.
std::unexpected<Error> file_failure(std::string_view verb, const std::filesystem::path& path);

// Makes the folder, and any that are missing above it, for the owner only. If the folder itself
// exists, it is closed to others.
Result<> make_private_folder(const std::filesystem::path& folder);

// Replaces the file with one for the owner only. After a crash it holds the old bytes or the new.
Result<> write_private_file(const std::filesystem::path& file, std::string_view bytes);

// The new name survives a power cut.
Result<> rename_for_good(const std::filesystem::path& from, const std::filesystem::path& to);

// Removes the file for good. False if there was none.
Result<bool> remove_file(const std::filesystem::path& file);

// An exclusive flock on a file, which is made if missing and must never be removed. It ends with
// this object or its process, and programs that the process starts do not inherit it.
class FileLock {
 public:
  static Result<FileLock> acquire(const std::filesystem::path& file);
  // Empty if another holds it.
  static Result<std::optional<FileLock>> try_acquire(const std::filesystem::path& file);

  int descriptor() const { return file_.get(); }

 private:
  explicit FileLock(Descriptor file) : file_(std::move(file)) {}

  Descriptor file_;
};

}  // namespace penstock
