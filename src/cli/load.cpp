#include "cli/load.h"

#include <fmt/format.h>

#include "base/text/file.h"
#include "base/text/text.h"
#include "cli/verb.h"
#include "engine/plan/planner.h"
#include "sinks/blackhole/blackhole_sink.h"
#include "sinks/clickhouse/clickhouse_sink.h"
#include "sinks/kafka/kafka_sink.h"
#include "sinks/postgres/postgres_sink.h"
#include "sinks/print/print_sink.h"
#include "sinks/s3/s3_sink.h"
#include "sinks/webhook/webhook_sink.h"
#include "sources/dataset/dataset_source.h"
#include "sources/file/file_source.h"
#include "sources/kafka/kafka_source.h"
#include "transforms/handler/handler_transform.h"
#include "transforms/script/script_transform.h"
#include "transforms/sql/sql_transform.h"
#include "transforms/throttle/throttle_transform.h"

namespace penstock::cli {
namespace {

void log_each(const Diagnostics& diagnostics, std::string_view name, std::string_view text,
              const Log& log) {
  for (const Diagnostic& each : diagnostics.all()) {
    Diagnostics alone;
    alone.add(each);
    log.write(each.severity == Severity::kError ? Log::Level::kError : Log::Level::kWarning,
              trim(alone.render(name, text)));
  }
}

// Links are left as they are: the one to a release or a mounted file outlasts its target.
std::string absolute_path(const std::string& path) {
  std::error_code ignored;
  return repair_utf8(std::filesystem::absolute(path, ignored).lexically_normal().string());
}

// `build` takes the file's text, the options and the diagnostics.
template <class Built, class Build>
Built load(const std::string& path, const Environment& environment, const Log& log,
           const LoadOptions& how, Build build) {
  const auto text = how.text ? *how.text : read_text_file(path, config::kMaxFileBytes);
  if (!text && how.logs_mistakes) log.write(Log::Level::kError, text.error().describe());
  if (!text && !how.logs_mistakes) refuse(text.error());
  if (!text) return {};
  const connector::Connectors connectors = all_connectors();
  const bool is_applied = how.folder.has_value();
  engine::PlanOptions options{connectors,
                              environment,
                              log,
                              how.offline,
                              how.folder.value_or(std::filesystem::path(path).parent_path()),
                              how.clear_state,
                              how.variables,
                              path == "-" ? "" : absolute_path(path),
                              is_applied};
  options.read_only = how.read_only;
  options.is_patient = how.is_patient;
  Diagnostics diagnostics;
  Built built = build(*text, options, diagnostics);
  const std::string name = path == "-" ? "<stdin>" : path;
  if (how.logs_mistakes) {
    log_each(diagnostics, name, *text, log);
    return built;
  }
  fmt::print(stderr, "{}", diagnostics.render(name, *text));
  if (const std::size_t count = diagnostics.error_count(); count > 0) {
    fmt::print(stderr, "{} error{}\n", count, count > 1 ? "s" : "");
  }
  return built;
}

}  // namespace

connector::Connectors all_connectors() {
  const auto routes = std::make_shared<kafka::Routes>();
  const auto [rows, totals] = sinks::postgres_sinks();
  return {
      .sources = {sources::dataset_source(), sources::file_source(), sources::kafka_source(routes)},
      .transforms = {transforms::sql_transform(), transforms::script_transform(),
                     transforms::handler_transform(), transforms::throttle_transform()},
      .sinks = {rows, totals, sinks::clickhouse_sink(), sinks::webhook_sink(),
                sinks::kafka_sink(routes), sinks::s3_sink(), sinks::print_sink(),
                sinks::blackhole_sink()}};
}

std::optional<engine::Plan> load_pipeline(const std::string& path, const Environment& environment,
                                          const Log& log, const LoadOptions& options) {
  return load<std::optional<engine::Plan>>(path, environment, log, options, engine::make_plan);
}

std::shared_ptr<lookup::DynamicTable> load_table(const std::string& path, const std::string& name,
                                                 const Environment& environment, const Log& log) {
  return load<std::shared_ptr<lookup::DynamicTable>>(
      path, environment, log, {},
      [&](std::string_view text, const engine::PlanOptions& options, Diagnostics& diagnostics) {
        return engine::plan_table(text, name, options, diagnostics);
      });
}

}  // namespace penstock::cli
