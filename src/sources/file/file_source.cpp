#include "sources/file/file_source.h"

#include <algorithm>
#include <array>
#include <utility>

#include <arrow/type.h>
#include <arrow/util/uri.h>
#include <fmt/format.h>

#include "base/retry.h"
#include "base/text/text.h"
#include "connector/source.h"
#include "formats/column_types.h"
#include "formats/declared_schema.h"
#include "sources/file/row_stream.h"
#include "sources/file/scan/bucket.h"
#include "sources/file/scan/catalogue.h"

namespace penstock::sources {
namespace {

using config::Key;
using config::Kind;
using config::Use;
using connector::NodeContext;
using file::Catalogue;

constexpr std::chrono::seconds kUsualPollInterval{5};
constexpr std::int64_t kMaxParallelism = 64;

constexpr std::array kKeys{
    Key{"path", Kind::kText, Use::kRequired,
        "a file or a folder of files, here or at s3://, s3a:// or gs://"},
    Key{"format", Kind::kChoice, Use::kRequired, "how the files are written",
        "csv json ndjson jsonl parquet avro"},
    Key{"mode", Kind::kMap, Use::kOptional,
        "{type: bounded} or {type: continuous}; continuous by default"},
    Key{"schema", Kind::kMap, Use::kOptional, "the types of columns, in place of inferred ones"},
    Key{"parallelism", Kind::kInteger, Use::kOptional,
        "the number of threads that parse; set by resource_size by default", "", 1,
        kMaxParallelism},
};

constexpr std::array kModeKeys{
    Key{"type", Kind::kChoice, Use::kRequired, "whether it ends, or waits for more rows",
        "bounded continuous"},
    Key{"poll_interval", Kind::kDuration, Use::kOptional,
        "how often it looks for more rows; 5s by default"},
};

class FileSource final : public connector::Source {
 public:
  FileSource(std::unique_ptr<Catalogue> catalogue, const std::filesystem::path& root,
             std::string stream, std::size_t parallelism)
      : catalogue_(std::move(catalogue)),
        stream_(std::move(stream)),
        parallelism_(parallelism),
        shape_{.schema = catalogue_->columns().schema,
               .unit_name = "row",
               .definition = "file",
               .location = root.string()} {
    // They are stored, and so change only if the ledger is lost; the sinks then report it.
    for (const auto& column : catalogue_->inferred()) {
      shape_.definition += fmt::format(" {}:{}", column->name(), name_of_type(column->type()));
    }
  }

  const connector::SourceShape& shape() const override { return shape_; }

  std::optional<std::int64_t> newest_unit_seen(connector::Emit /*emit*/) const override {
    return catalogue_->rows();
  }

  Result<connector::SourceBounds> locate(const connector::ScanFilter& /*filter*/,
                                         std::stop_token /*stop*/) override {
    connector::SourceBounds bounds{file::Mark().cursor(), catalogue_->rows()};
    bounds.start.identity = "files";
    return bounds;
  }

  Result<> adopt(const std::vector<connector::Cursor>& stored, std::stop_token stop) override {
    return catalogue_->adopt(stored, stop);
  }

  Result<connector::Cursor> surviving(const connector::Cursor& cursor,
                                      std::stop_token /*stop*/) override {
    return cursor;
  }

  std::unique_ptr<connector::Reader> read(connector::ReadRequest request) override {
    return file::make_row_stream(*catalogue_, stream_, request, parallelism_);
  }

 private:
  std::unique_ptr<Catalogue> catalogue_;
  std::string stream_;
  std::size_t parallelism_;
  connector::SourceShape shape_;
};

void report(const NodeContext& context, Span span, Error error) {
  std::string hint = std::exchange(error.hint, {});
  context.diagnostics.error(span, error.describe(), std::move(hint));
}

std::optional<file::Format> read_format(const NodeContext& context) {
  const std::string format = context.settings.text_or("format", "");
  if (format.empty()) return std::nullopt;
  if (format == "avro") return file::Format::kAvro;
  if (format == "parquet") return file::Format::kParquet;
  return format == "csv" ? file::Format::kCsv : file::Format::kJson;
}

std::optional<file::Location> read_location(const NodeContext& context) {
  const config::Text* text = context.settings.text("path");
  if (text == nullptr) return std::nullopt;
  std::string_view path = text->value;
  std::string_view scheme = "file";
  if (const std::size_t end = path.find("://"); end != std::string_view::npos) {
    scheme = path.substr(0, end);
    path.remove_prefix(end + 3);
  }
  if (scheme != "file" && scheme != "s3" && scheme != "s3a" && scheme != "gs") {
    context.diagnostics.error(text->span, fmt::format("`{}://` paths are not supported", scheme),
                              "give a folder of this machine, or an s3:// or gs:// address");
    return std::nullopt;
  }
  while (scheme != "file" && path.ends_with('/')) path.remove_suffix(1);
  if (path.empty()) {
    context.diagnostics.error(text->span, "the path is empty", "give a file or a folder");
    return std::nullopt;
  }
  if (scheme == "file")
    return file::Location{(std::filesystem::path(context.folder) / path).lexically_normal()};
  if (path.contains('*')) {
    context.diagnostics.error(text->span, "patterns are not supported", "give the folder");
    return std::nullopt;
  }
  // Google's store has S3's API too.
  auto access = s3::read_access(context, scheme == "gs" ? "https://storage.googleapis.com" : "");
  if (!access) return std::nullopt;
  return file::Location{
      .root = fmt::format("{}://{}", scheme, path),
      .bucket = std::make_shared<file::Bucket>(*std::move(access), std::string(path))};
}

void read_mode(const NodeContext& context, Catalogue::Options& options) {
  const Span span = context.settings.span("mode");
  options.files.is_continuous = true;
  options.poll_interval = kUsualPollInterval;
  if (const config::Yaml* map = context.settings.yaml("mode")) {
    const auto mode = config::Settings::read(
        *map, kModeKeys, "the mode of " + context.settings.owner(), span, context.diagnostics);
    options.files.is_continuous = mode.text_or("type", "") == "continuous";
    options.poll_interval = mode.duration("poll_interval").value_or(kUsualPollInterval);
    if (options.poll_interval.count() <= 0) {
      context.diagnostics.error(mode.span("poll_interval"), "poll_interval must be at least 1ms");
    }
  }
  if (context.job && options.files.is_continuous) {
    context.diagnostics.error(
        span, fmt::format("a job must end, and source '{}' is continuous", context.name),
        "give it `mode: {type: bounded}`, or remove `job: true`");
  }
}

void warn_of_unseen_columns(const NodeContext& context, const arrow::FieldVector& inferred) {
  const config::Yaml* map = context.settings.yaml("schema");
  if (map == nullptr) return;
  const std::vector<std::string> names = arrow::Schema(inferred).field_names();
  for (const auto& [name, value] : map->entries) {
    if (std::ranges::contains(names, name.value) || !nearest(name.value, names)) continue;
    context.diagnostics.warning(name.span,
                                fmt::format("the first files had no column '{}'", name.value),
                                suggest(name.value, names));
  }
}

// False unless the files can be looked for. A pipeline may be checked where its data is not.
bool check_exists(const NodeContext& context, file::Location& location, bool has_schema) {
  const std::filesystem::path& root = location.root;
  std::error_code error;
  if (location.bucket ? !context.offline : std::filesystem::exists(root, error) || error)
    return true;
  const Span span = context.settings.span("path");
  const std::string problem = fmt::format(
      "'{}' {}", root.string(), location.bucket ? "is not read offline" : "does not exist");
  location.bucket.reset();
  if (!context.offline) {
    context.diagnostics.error(span, problem,
                              root.string().contains('*')
                                  ? "patterns are not supported; give the folder"
                                  : "a relative path starts from the pipeline file's folder");
    return false;
  }
  context.diagnostics.warning(span, problem,
                              has_schema ? "its columns are taken to be those of `schema`"
                                         : "without a `schema`, what reads it is not checked");
  return has_schema;
}

std::unique_ptr<connector::Source> make_source(const NodeContext& context) {
  Catalogue::Options options{.files = {.source = context.name, .log = context.log},
                             .starts_over = context.clear_state};
  read_mode(context, options);
  const auto format = read_format(context);
  auto location = read_location(context);
  const auto declared = read_schema(context);
  if (!format || !location || !declared || !check_exists(context, *location, !declared->empty())) {
    return nullptr;
  }
  location->format = *format;
  options.files.location = *location;
  const std::filesystem::path& root = location->root;
  options.declared = *declared;
  options.declared.push_back(arrow::field(std::string(kOperationColumn), arrow::utf8()));
  const Span span = context.settings.span("path");
  options.home = state::home_of(context);
  if (!options.home && !context.offline) return nullptr;
  options.ledger = {context.pipeline,
                    fmt::format("files-{}.sqlite", arrow::util::UriEscape(context.name))};

  auto catalogue = std::make_unique<Catalogue>(std::move(options));
  const auto open = [&] { return catalogue->open(); };
  if (const auto opened =
          context.is_patient ? retry(context.settings.owner(), context.log, {}, open) : open();
      !opened) {
    report(context, span, opened.error());
    return nullptr;
  }
  if (catalogue->columns().schema->num_fields() == 1) {
    context.diagnostics.error(
        span, fmt::format("'{}' has no rows yet, so its columns are unknown", root.string()),
        "add a file, or list the columns and their types under `schema`");
    return nullptr;
  }
  warn_of_unseen_columns(context, catalogue->inferred());
  const auto parallelism =
      context.settings.integer("parallelism").value_or(context.resources.cores());
  return std::make_unique<FileSource>(std::move(catalogue), root, context.name, parallelism);
}

}  // namespace

std::span<const config::Key> file_mode_keys() { return kModeKeys; }

connector::SourceType file_source() {
  std::vector<Key> keys(std::from_range, kKeys);
  keys.append_range(s3::kAccessKeys);
  return {.name = "file", .keys = std::move(keys), .make = make_source};
}

}  // namespace penstock::sources
