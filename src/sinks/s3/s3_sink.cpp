#include "sinks/s3/s3_sink.h"

#include <algorithm>
#include <utility>

#include <arrow/type.h>
#include <fmt/format.h>
#include <fmt/ranges.h>
#include <re2/re2.h>

#include "base/text/text.h"
#include "sinks/outbox/outbox_sink.h"
#include "sinks/s3/folder.h"

namespace penstock::sinks {
namespace {

using connector::NodeContext;

constexpr connector::Batching kBatching{.max_rows = 1'000'000,
                                        .max_bytes = std::size_t{128} << 20U,
                                        .max_delay = std::chrono::minutes(5),
                                        .flush_when_caught_up = false};

// The bucket may also be given as s3://NAME/PREFIX.
std::string read_folder_path(const NodeContext& node) {
  const config::Settings& settings = node.settings;
  std::string written = settings.text_or("bucket", "") + '/' + settings.text_or("prefix", "");
  if (written.starts_with("s3://")) written.erase(0, 5);
  std::vector<std::string_view> parts = split(written, '/');
  if (settings.text("bucket") != nullptr &&
      !RE2::FullMatch(parts.front(), "[A-Za-z0-9._-]{1,255}")) {
    node.diagnostics.error(settings.span("bucket"), "this cannot be the name of a bucket",
                           "use letters, digits, dots and hyphens");
  }
  std::erase(parts, "");
  if (std::ranges::contains(parts, "..") || std::ranges::contains(parts, ".")) {
    node.diagnostics.error(settings.span("prefix"), "a prefix cannot have . or .. as a folder",
                           "write the folders from the bucket down, such as chains/base");
  }
  return fmt::to_string(fmt::join(parts, "/"));
}

std::vector<std::string> read_partition_columns(const NodeContext& node,
                                                const arrow::Schema& schema) {
  std::vector<std::string> names;
  for (const auto& [name, span] : node.settings.list("partition_columns")) {
    const auto field = schema.GetFieldByName(name);
    if (!field) {
      node.diagnostics.error(span,
                             fmt::format("{} has no column '{}'", node.settings.owner(), name),
                             suggest(name, schema.field_names()));
    } else if (std::ranges::contains(names, name) || name == kOperationColumn ||
               arrow::is_nested(field->type()->id())) {
      node.diagnostics.error(span, fmt::format("'{}' cannot name a folder", name),
                             "name each column once, and no list, struct or _gs_op");
    }
    names.push_back(name);
  }
  return names;
}

std::unique_ptr<connector::Sink> make_s3_sink(const NodeContext& node,
                                              const connector::SinkInput& input) {
  auto access = s3::read_access(node);
  std::string path = read_folder_path(node);
  if (!access || !input.schema) return nullptr;
  BucketFolder folder{*std::move(access), std::move(path),
                      read_partition_columns(node, *input.schema),
                      static_cast<std::size_t>(
                          node.settings.integer("max_concurrent_partition_uploads").value_or(16))};
  // With other partitions, a repeat would not land on its first attempt.
  std::string target = "s3://" + folder.path;
  for (const std::string& column : folder.partition_columns) target += fmt::format("/{}=*", column);
  // These limits never change, and leave a commit whole.
  outbox::Options options{.target = std::move(target),
                          .address = folder.access.endpoint,
                          .chunk_rows = 10'000'000,
                          .chunk_bytes = std::size_t{512} << 20U,
                          .only_appends = true};
  return outbox::make_sink(node, input, std::move(options), receiver_in(std::move(folder)));
}

}  // namespace

connector::SinkType s3_sink() {
  using config::Kind;
  using config::Use;
  std::vector<config::Key> keys{
      {"bucket", Kind::kText, Use::kRequired, "the bucket, which must exist"},
      {"prefix", Kind::kText, Use::kOptional, "the folder in it"},
      {"partition_columns", Kind::kText, Use::kOptional,
       "the columns that become folders, as column=value, separated by commas"},
      {"max_concurrent_partition_uploads", Kind::kInteger, Use::kOptional,
       "how many partitions are written at once; 16 by default", "", 1, 256}};
  keys.append_range(s3::kAccessKeys);
  keys.append_range(std::vector<config::Key>{
      {"access_key_id", Kind::kText, Use::kOptional, "the access key's id, in place of a secret"},
      {"secret_access_key", Kind::kText, Use::kOptional, "its secret"},
      {"session_token", Kind::kText, Use::kOptional, "its token, if it is temporary"}});
  return {.name = "s3_sink",
          .keys = std::move(keys),
          .make = make_s3_sink,
          .batching = kBatching,
          .emit = {.is_finalized = true}};
}

}  // namespace penstock::sinks
