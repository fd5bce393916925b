#include "ops/lifecycle/pipeline_folder.h"

#include <algorithm>
#include <array>
#include <cerrno>
#include <system_error>
#include <utility>

#include <fcntl.h>
#include <fmt/chrono.h>
#include <fmt/format.h>
#include <sys/file.h>
#include <unistd.h>

#include "base/private_file.h"
#include "base/text/file.h"
#include "base/text/json_object.h"
#include "base/text/text.h"
#include "config/home.h"
#include "config/variables.h"
#include "config/yaml.h"
#include "ops/lifecycle/json_fields.h"

namespace penstock::ops::lifecycle {
namespace {

using std::filesystem::path;

constexpr std::int64_t kVersion = 2;  // It added the variables of an order.
constexpr std::size_t kMaxNameBytes = 200;
// For a file and its variables, in which an escape takes up to six bytes.
constexpr std::size_t kMaxRecordBytes = 16 * config::kMaxFileBytes;
constexpr auto kWishes = std::to_array<std::string_view>({"run", "pause", "end"});
constexpr auto kStates = std::to_array<std::string_view>(
    {"starting", "running", "degraded", "paused", "stopped", "error", "completed"});

// Whatever cannot be known to be missing counts as there, so that reading it says what is wrong.
bool is_there(const path& file) {
  return ::access(file.c_str(), F_OK) == 0 || (errno != ENOENT && errno != ENOTDIR);
}

std::unexpected<Error> damaged(const path& file) {
  return fail(fmt::format("'{}' is damaged", file.string()),
              "remove its folder, which also ends the pipeline, and apply the pipeline again; its "
              "positions are not kept there");
}

// Each record has the oldest format that holds it, since an older supervisor may still be running.
JsonObject new_record(std::int64_t version = 1) { return JsonObject().add("version", version); }

std::optional<Environment::Variables> variables_of(Json order) {
  const auto stored = member<simdjson::dom::object>(order, "variables");
  if (!stored) return std::nullopt;
  Environment::Variables variables;
  for (const auto [name, value] : *stored) {
    std::string_view text;
    if (value.get(text) == simdjson::SUCCESS) variables.emplace(name, text);
  }
  return variables;
}

Result<Json> read_record(const path& file, simdjson::dom::parser& parser) {
  const std::string text = TRY(read_text_file(file, kMaxRecordBytes));
  Json record;
  if (parser.parse(text).get(record) != simdjson::SUCCESS) return damaged(file);
  const std::int64_t version = number_of(record, "version");
  if (version < 1) return damaged(file);
  if (version > kVersion) {
    return fail(
        fmt::format("'{}' was written by a newer Penstock, in format {}", file.string(), version),
        "use that version, or a later one");
  }
  return record;
}

template <class Enum, std::size_t kCount>
Result<Enum> choice(const std::array<std::string_view, kCount>& names, const std::string& name,
                    const path& file) {
  const auto* const found = std::ranges::find(names, name);
  if (found == names.end()) return damaged(file);
  return static_cast<Enum>(found - names.begin());
}

Result<path> root_of(const Environment& environment) {
  std::error_code error;
  path root = std::filesystem::absolute(TRY(config::background_folder(environment)), error);
  if (error) return fail(fmt::format("cannot find the current folder: {}", error.message()));
  return root;
}

std::vector<std::string> applied_names(const path& root) {
  std::vector<std::string> names;
  std::error_code error;
  for (std::filesystem::directory_iterator entry(root, error), end; !error && entry != end;
       entry.increment(error)) {
    std::string name = entry->path().filename();
    if (PipelineFolder::is_name(name) && is_there(entry->path() / "order.json")) {
      names.push_back(std::move(name));
    }
  }
  std::ranges::sort(names);
  return names;
}

Result<DesiredState> read_desired_state(const path& file) {
  simdjson::dom::parser parser;
  const Json record = TRY(read_record(file, parser));
  return DesiredState{.number = number_of(record, "number"),
                      .wish = TRY(choice<Wish>(kWishes, text_of(record, "wish"), file)),
                      .clear_state = member<bool>(record, "clear_state").value_or(false),
                      .definition = {.text = text_of(record, "definition"),
                                     .folder = text_of(record, "folder"),
                                     .listen = text_of(record, "listen"),
                                     .job = member<bool>(record, "job").value_or(false),
                                     .variables = variables_of(record)},
                      .applied_at = text_of(record, "applied_at")};
}

Result<> write_desired_state(const path& file, const DesiredState& order) {
  const Definition& definition = order.definition;
  JsonObject record = new_record(definition.variables ? kVersion : 1);
  record.add("number", order.number)
      .add("wish", kWishes.at(std::to_underlying(order.wish)))
      .add("clear_state", order.clear_state)
      .add("applied_at", order.applied_at)
      .add("folder", definition.folder)
      .add("listen", definition.listen)
      .add("job", definition.job)
      .add("definition", definition.text);
  if (definition.variables) {
    JsonObject variables;
    for (const auto& [name, value] : *definition.variables) variables.add(name, value);
    record.add("variables", variables);
  }
  return write_private_file(file, record.text());
}

}  // namespace

std::string Definition::source() const { return variables ? text : config::escape_variables(text); }

DesiredState DesiredState::to_run(Definition definition, std::int64_t number) {
  const auto now = std::chrono::floor<std::chrono::seconds>(std::chrono::system_clock::now());
  return {.number = number,
          .definition = std::move(definition),
          .applied_at = fmt::format("{:%FT%TZ}", now)};
}

std::string_view name_of(State state) { return kStates.at(std::to_underlying(state)); }

bool PipelineFolder::is_name(std::string_view text) {
  return !text.empty() && text.size() <= kMaxNameBytes &&
         text.find_first_not_of("abcdefghijklmnopqrstuvwxyz0123456789-") == std::string_view::npos;
}

Result<PipelineFolder> PipelineFolder::of(const Environment& environment, const std::string& name) {
  if (!is_name(name)) {
    return fail(fmt::format("'{}' is not a valid pipeline name", mask_addresses(name)),
                "`penstock list` shows the names");
  }
  return PipelineFolder(TRY(root_of(environment)), name);
}

Result<std::vector<PipelineFolder>> PipelineFolder::all(const Environment& environment) {
  const path root = TRY(root_of(environment));
  if (is_there(root) && ::access(root.c_str(), R_OK | X_OK) != 0) return file_failure("read", root);
  std::vector<PipelineFolder> places;
  for (const std::string& name : applied_names(root)) places.push_back(PipelineFolder(root, name));
  return places;
}

bool PipelineFolder::exists() const { return is_there(order_file()); }

bool PipelineFolder::has_supervisor() const {
  // Shared, so that two who ask at once do not take each other for the supervisor.
  const Descriptor file(::open(supervisor_lock().c_str(), O_RDONLY | O_CLOEXEC));
  return file && ::flock(file.get(), LOCK_SH | LOCK_NB) != 0 && errno == EWOULDBLOCK;
}

Result<DesiredState> PipelineFolder::order() const {
  if (!exists()) {
    const std::string hint = suggest(name_, applied_names(folder_.parent_path()));
    return fail(fmt::format("there is no pipeline '{}'", name_),
                hint.empty() ? "start one with `penstock apply FILE`" : hint);
  }
  return read_desired_state(order_file());
}

Result<Report> PipelineFolder::report() const {
  if (!is_there(report_file())) return Report{};
  simdjson::dom::parser parser;
  const Json record = TRY(read_record(report_file(), parser));
  return Report{.order = number_of(record, "order"),
                .refusal = text_of(record, "refusal"),
                .state = TRY(choice<State>(kStates, text_of(record, "state"), report_file())),
                .cause = text_of(record, "cause"),
                .crashes = number_of(record, "crashes"),
                .page = text_of(record, "page")};
}

Result<> PipelineFolder::store(const DesiredState& order) const {
  return write_desired_state(order_file(), order);
}

Result<> PipelineFolder::store(const Report& report) const {
  return write_private_file(report_file(), new_record()
                                               .add("order", report.order)
                                               .add("refusal", report.refusal)
                                               .add("state", name_of(report.state))
                                               .add("cause", report.cause)
                                               .add("crashes", report.crashes)
                                               .add("page", report.page)
                                               .text());
}

std::optional<Definition> PipelineFolder::successor() const {
  auto order = read_desired_state(successor_file());
  return order ? std::optional(std::move(order->definition)) : std::nullopt;
}

Result<> PipelineFolder::set_successor(const std::optional<Definition>& definition) const {
  if (definition) return write_desired_state(successor_file(), {.definition = *definition});
  TRY(remove_file(successor_file()));
  return {};
}

path PipelineFolder::file_of(Mark mark) const {
  return mark == Mark::kClearState ? folder_ / "clear-state" : path(folder_.string() + ".deleted");
}

bool PipelineFolder::has(Mark mark) const { return ::access(file_of(mark).c_str(), F_OK) == 0; }

Result<> PipelineFolder::set(Mark mark, bool is_set) const {
  if (is_set) return write_private_file(file_of(mark), new_record().text());
  TRY(remove_file(file_of(mark)));
  return {};
}

Result<> PipelineFolder::remove() const {
  // If this is cut short, what is left must not act on the next pipeline of this name.
  TRY(set(Mark::kClearState, false));
  TRY(remove_file(order_file()));
  return remove_folder(folder_);
}

Result<> remove_folder(const path& folder) {
  std::error_code error;
  std::filesystem::remove_all(folder, error);
  if (error) return fail(fmt::format("cannot remove '{}': {}", folder.string(), error.message()));
  return {};
}

}  // namespace penstock::ops::lifecycle
