#include "s3/store.h"

#include <algorithm>
#include <cerrno>
#include <filesystem>
#include <utility>

#include <arrow/buffer.h>
#include <arrow/filesystem/s3fs.h>
#include <arrow/io/interfaces.h>
#include <arrow/util/future.h>
#include <arrow/util/io_util.h>
#include <fcntl.h>
#include <fmt/format.h>
#include <re2/re2.h>
#include <unistd.h>

#include "base/text/text.h"

namespace penstock::s3 {
namespace {

constexpr double kConnectSeconds = 10;
constexpr double kSilentSeconds = 30;
constexpr std::int64_t kDownloadBytes = std::int64_t{16} << 20U;

// The engine does the waiting, and says so in the log.
class NoRetries final : public arrow::fs::S3RetryStrategy {
 public:
  bool ShouldRetry(const AWSErrorDetail& /*error*/, std::int64_t /*retries*/) override {
    return false;
  }
  std::int64_t CalculateDelayBeforeNextRetry(const AWSErrorDetail& /*error*/,
                                             std::int64_t /*retries*/) override {
    return 0;
  }
};

Object object_of(const arrow::fs::FileInfo& info) {
  return {info.path(), info.size(), info.mtime().time_since_epoch().count()};
}

}  // namespace

Library::~Library() {
  if (arrow::fs::IsS3Initialized()) std::ignore = arrow::fs::FinalizeS3();
}

Result<std::shared_ptr<arrow::fs::FileSystem>> Store::files() {
  static const auto started = arrow::fs::InitializeS3({.log_level = arrow::fs::S3LogLevel::Off});
  TRY(started);
  const std::scoped_lock lock(mutex_);
  if (files_) return files_;
  const Credentials& keys = access_.credentials;
  // Never the library's own search for keys, which would ask the machine's metadata service.
  auto options = keys.key_id.empty()
                     ? arrow::fs::S3Options::Anonymous()
                     : arrow::fs::S3Options::FromAccessKey(keys.key_id, keys.secret, keys.token);
  options.region = keys.region;
  options.scheme = access_.scheme;
  options.endpoint_override = access_.endpoint;
  options.connect_timeout = kConnectSeconds;
  options.request_timeout = kSilentSeconds;
  options.retry_strategy = std::make_shared<NoRetries>();
  options.background_writes = false;
  options.allow_delayed_open = true;
  options.tls_ca_file_path = access_.trust.file;
  options.tls_ca_dir_path = access_.trust.folder;
  return files_ = TRY(arrow::fs::S3FileSystem::Make(options));
}

// Arrow gives the store's error code only in its message.
Result<> Store::judge(const arrow::Status& status, std::string_view verb,
                      const std::string& path) const {
  if (status.ok()) return {};
  std::string words = status.message().substr(0, 2000);
  for (const std::string& secret :
       {access_.credentials.secret, access_.credentials.token, access_.credentials.key_id}) {
    if (!secret.empty()) words = without_secret(std::move(words), secret);
  }
  if (const std::size_t code = words.find("AWS Error "); code != std::string::npos)
    words.erase(0, code + 10);
  const auto says = [&](const char* pattern) { return RE2::PartialMatch(words, pattern); };
  Error error{fmt::format("cannot {} s3://{}: {}", verb, path, on_one_line(words))};
  if (says("curlCode: (60|77)")) {
    error.hint =
        "check `endpoint`; to trust a private authority, name its certificate in SSL_CERT_FILE";
  } else if (
      says(
          R"(^(NETWORK_CONNECTION|SLOW_DOWN|THROTTLING|SERVICE_UNAVAILABLE|INTERNAL_FAILURE|REQUEST_TIMEOUT|NO_SUCH_UPLOAD|UNKNOWN \(HTTP status (5|408|429)))")) {
    error.retry = Retry::kBackoff;
  } else if (says("^(NO_SUCH_KEY|RESOURCE_NOT_FOUND)") ||
             arrow::internal::ErrnoFromStatus(status) == ENOENT) {
    error.code = kNoSuchObject;
  } else if (says("^NO_SUCH_BUCKET")) {
    error.hint = "create the bucket, or correct its name";
  } else {
    error.hint = access_.credentials.key_id.empty()
                     ? "no keys were given: name an s3 secret in `secret_name`, or export "
                       "AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY"
                     : "check the keys and their rights, `region` and `endpoint`";
  }
  return std::unexpected(std::move(error));
}

Result<> Store::list(const std::string& path, const std::function<bool(const Object&)>& visit) {
  arrow::fs::FileSelector below;
  below.base_dir = path;
  below.recursive = true;
  const arrow::fs::FileInfoGenerator next_page = TRY(files())->GetFileInfoGenerator(below);
  for (;;) {
    const auto page = next_page().result();
    if (auto listed = judge(page.status(), "list", path); !listed)
      return listed.error().code == kNoSuchObject ? Result<>() : listed;
    if (page->empty()) return {};
    for (const arrow::fs::FileInfo& info : *page) {
      if (info.IsFile() && !visit(object_of(info))) return {};
    }
  }
}

Result<std::optional<Object>> Store::find(const std::string& path) {
  const auto info = TRY(files())->GetFileInfo(path);
  TRY(judge(info.status(), "read", path));
  return info->IsFile() ? std::optional(object_of(*info)) : std::nullopt;
}

Result<> Store::put(const std::string& path, std::string_view bytes) {
  const auto stream = TRY(files())->OpenOutputStream(path);
  TRY(judge(stream.status(), "write", path));
  arrow::Status written = (*stream)->Write(bytes);
  if (written.ok()) written = (*stream)->Close();
  // Its destructor would publish the parts that have arrived.
  if (!written.ok()) std::ignore = (*stream)->Abort();
  return judge(written, "write", path);
}

Result<Descriptor> Store::download(const std::string& path) {
  std::error_code ignored;
  const std::filesystem::path folder = std::filesystem::temp_directory_path(ignored);
  std::string name = folder / "penstock-XXXXXX";
  Descriptor file(mkostemp(name.data(), O_CLOEXEC));
  if (!file || unlink(name.c_str()) != 0) return file_failure("make a file in", folder);
  const auto input = TRY(files())->OpenInputStream(path);
  TRY(judge(input.status(), "read", path));
  for (;;) {
    const auto bytes = (*input)->Read(kDownloadBytes);
    TRY(judge(bytes.status(), "read", path));
    if ((*bytes)->size() == 0) return file;
    if (!arrow::internal::FileWrite(file.get(), (*bytes)->data(), (*bytes)->size()).ok())
      return file_failure("write a copy of an object to", folder);
  }
}

}  // namespace penstock::s3
