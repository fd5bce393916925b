#include "cli/verbs/lifecycle.h"

#include <algorithm>
#include <array>
#include <chrono>
#include <cstdio>
#include <memory>
#include <thread>
#include <utility>

#include <CLI/CLI.hpp>
#include <fmt/chrono.h>
#include <fmt/format.h>

#include "base/duration.h"
#include "base/text/file.h"
#include "base/text/text.h"
#include "cli/load.h"
#include "config/pipeline_file.h"
#include "engine/rebuild/rebuild.h"
#include "engine/runner.h"
#include "http/server.h"
#include "ops/lifecycle/control.h"
#include "ops/lifecycle/inspect.h"
#include "ops/lifecycle/log_file.h"

namespace penstock::cli {
namespace {

using namespace ops::lifecycle;

constexpr int kMostSeconds = 1'000'000'000;
constexpr std::chrono::seconds kCheckPatience{10};
constexpr std::size_t kMostLinesOfStart = 500;

struct LifecycleArguments {
  std::string pipeline;  // A name or a file.
  std::string listen;
  bool json = false;
  bool clear_state = false;
  bool skip_validation = false;
  bool replaces_job = false;
  bool inspects = false;
  int timeout_seconds = 30;
  std::optional<int> since_seconds;
  std::optional<std::string> buffer_size;
  LogQuery logs;
  Inspection inspection;
  std::chrono::system_clock::time_point given_at = std::chrono::system_clock::now();
};

bool print(std::string_view line) {
  std::fwrite(line.data(), 1, line.size(), stdout);
  std::fputc('\n', stdout);
  return std::fflush(stdout) == 0;
}

Result<PipelineFolder> find(const std::string& word, const Environment& environment) {
  if (PipelineFolder::is_name(word) && word != "-") return PipelineFolder::of(environment, word);
  const auto text = read_text_file(word, config::kMaxFileBytes);
  Diagnostics ignored;
  const std::string name =
      text ? config::parse_pipeline_file(*text, environment, ignored).name : "";
  if (!name.empty()) return PipelineFolder::of(environment, name);
  if (text && text->contains("${")) {
    return fail(fmt::format("'{}' gives no pipeline's name with this shell's variables", word),
                "export them, or give the name; `penstock list` shows the names");
  }
  return fail(
      fmt::format("'{}' is neither a pipeline's name nor a pipeline file", mask_addresses(word)),
      "`penstock list` shows the names");
}

// A restart may be meant to end an outage or a hang, so those do not count.
Result<> check_for_lasting_failure(const engine::Plan& plan, bool clear_state) {
  std::stop_source patience;
  const std::jthread timer([&](std::stop_token finished) {
    if (sleep_for(kCheckPatience, finished)) patience.request_stop();
  });
  for (Error& failure :
       engine::check_connections(plan, patience.get_token(), clear_state).failures) {
    if (failure.retry == Retry::kNever) return std::unexpected(std::move(failure));
  }
  return {};
}

// Finds the secrets and endpoints of a stored definition, and may try them.
CheckDefinition secrets_check(const PipelineFolder& place, const Environment& environment,
                              bool connects = false) {
  return
      [&place, &environment, connects](const Definition& definition, bool clear_state) -> Result<> {
        std::string mistakes;
        const Log log(Log::Format::kJson, [&](Log::Level level, std::string_view line) {
          if (level == Log::Level::kError) mistakes += LogEntry::parse(line)->message + '\n';
        });
        const LoadOptions options{.clear_state = clear_state,
                                  .folder = definition.folder,
                                  .logs_mistakes = true,
                                  .text = definition.source(),
                                  .variables = definition.values()};
        const auto plan = load_pipeline(place.name(), environment, log, options);
        if (!plan) return fail(std::string(trim(mistakes)));
        return connects ? check_for_lasting_failure(*plan, clear_state) : Result<>();
      };
}

std::optional<engine::Plan> load_quietly(const std::string& path, const Definition& definition,
                                         const Environment& environment) {
  return load_pipeline(path, environment, Log(),
                       {.folder = definition.folder,
                        .logs_mistakes = true,
                        .text = definition.source(),
                        .variables = definition.values()});
}

IsSwappedIn swap_check(const PipelineFolder& place, const Environment& environment) {
  return [&place, &environment](const Definition& definition) {
    const auto plan = load_quietly(place.name(), definition, environment);
    return plan && engine::awaits_its_run(*plan, {}).value_or(false);
  };
}

FindAdopted adoption_check(const std::string& path, const Environment& environment, bool connects) {
  return [&path, &environment,
          connects](const Definition& definition) -> Result<std::set<std::string>> {
    if (!connects) return {};
    const auto plan = load_quietly(path, definition, environment);
    if (!plan) return {};
    engine::Findings found = engine::check_connections(*plan, {});
    // A refusal may not apply to starting over, but an outage leaves the answer open.
    for (Error& failure : found.failures) {
      if (failure.retry == Retry::kBackoff) return std::unexpected(std::move(failure));
    }
    return std::move(found.adopted);
  };
}

bool remark(std::string_view line) {
  fmt::print(stderr, "{}\n", line);
  return true;
}

// They may tell of rows that are skipped or written again, and nobody would look in the log.
Result<> repeat_warnings(const PipelineFolder& place, std::chrono::system_clock::time_point since) {
  const std::string earliest =
      fmt::format("{:%FT%TZ}", std::chrono::floor<std::chrono::milliseconds>(since));
  return print_log(place, {.tail = kMostLinesOfStart, .json = true}, [&](std::string_view line) {
    const auto entry = LogEntry::parse(line);
    const bool is_news = entry && entry->level == "warning" && entry->time >= earliest &&
                         entry->event != Log::Event::kRetry;
    return !is_news || remark("warning: " + entry->message);
  });
}

Result<State> await(const PipelineFolder& place, const LifecycleArguments& arguments,
                    bool (*tell)(std::string_view)) {
  const PipelineStatus status =
      TRY(await_running(place, std::chrono::seconds(arguments.timeout_seconds), tell));
  TRY(repeat_warnings(place, arguments.given_at));
  tell(fmt::format("pipeline '{}' {}", place.name(),
                   status.state == State::kCompleted ? "has completed" : "is running"));
  if (!status.report.page.empty()) tell("status page at " + status.report.page);
  return status.state;
}

Result<std::string> folder_of(const std::string& path) {
  std::error_code error;
  std::string folder = std::filesystem::absolute(path, error).parent_path();
  if (!error && find_invalid_utf8(folder) == std::string::npos) return folder;
  return fail("the file's folder is gone, or its path is not UTF-8", "apply it from another one");
}

Exit apply(const LifecycleArguments& arguments, const Environment& environment) {
  const std::string& path = arguments.pipeline;
  if (const auto address = http::Address::parse(arguments.listen);
      !address && !arguments.listen.empty()) {
    return refuse(address.error());
  }
  const auto text = read_text_file(path, config::kMaxFileBytes);
  if (!text) return refuse(text.error());
  Diagnostics outline;
  const auto file = config::parse_pipeline_file(*text, environment, outline);
  if (outline.has_errors()) {
    load_pipeline(path, environment, Log(), {.offline = true, .text = *text});
    return Exit::kInvalidInput;
  }

  Exit failure = Exit::kFailure;
  const auto validate = [&](const Definition& definition, bool clear_state) -> Result<> {
    const bool offline = arguments.skip_validation;
    const auto plan = load_pipeline(path, environment, Log::to_standard_error(),
                                    {.offline = offline,
                                     .clear_state = clear_state,
                                     .folder = definition.folder,
                                     .text = *text});
    if (!plan) failure = Exit::kInvalidInput;
    std::vector<Error> failures;
    if (plan && !offline) failures = engine::check_connections(*plan, {}, clear_state).failures;
    for (const Error& each : failures) report(each);
    if (plan && failures.empty()) return {};
    return fail(fmt::format("pipeline '{}' was not applied, and nothing has changed", file.name));
  };
  const auto applied = [&]() -> Result<> {
    const PipelineFolder place = TRY(PipelineFolder::of(environment, file.name));
    // With -i, standard output is for the rows.
    const auto tell = arguments.inspects ? remark : print;
    const Definition definition =
        TRY(definition_to_apply(path, *text, arguments.listen, environment));
    TRY(TRY(Control::take(place, environment, tell))
            .apply(definition, arguments.replaces_job, validate,
                   adoption_check(path, environment, !arguments.skip_validation)));
    if (TRY(await(place, arguments, tell)) == State::kCompleted || !arguments.inspects) return {};
    return inspect(place, arguments.inspection, print);
  }();
  return applied ? Exit::kSuccess : report(applied.error(), failure);
}

// Declares the verbs. They share one set of arguments, since only one of them runs.
class Declarations {
 public:
  explicit Declarations(CLI::App& app) : app_(app) {
    add_apply();
    add_views();
    add_logs();
    add_inspect();
    add_changes();
  }

  std::vector<Verb> verbs() && { return std::move(verbs_); }

 private:
  using Action = Result<> (*)(const PipelineFolder&, const LifecycleArguments&, const Environment&);

  CLI::App* add_command(const std::string& name, const std::string& summary,
                        std::vector<std::string> endings) {
    for (std::string& ending : endings) ending.insert(0, name);
    return app_.add_subcommand(name, summary)->footer(examples(endings));
  }

  // For a verb that acts on one applied pipeline.
  void add_action(CLI::App* command, Action action, const std::string& option = "name") {
    command->add_option(option, arguments_->pipeline, "The pipeline's name, or its file")
        ->required();
    verbs_.push_back({command, [action, arguments = arguments_](const Environment& environment) {
                        const auto place = find(arguments->pipeline, environment);
                        if (!place) return refuse(place.error());
                        if (const auto order = place->order(); !order) return report(order.error());
                        const auto done = action(*place, *arguments, environment);
                        return done ? Exit::kSuccess : report(done.error());
                      }});
  }

  void add_timeout(CLI::App* command) {
    command->add_option("--timeout", arguments_->timeout_seconds, "How long to wait for it to run")
        ->type_name("SECONDS")
        ->check(CLI::Range(0, kMostSeconds).description(""))
        ->capture_default_str();
  }

  void add_apply() {
    CLI::App* command = add_command(
        "apply", "Start a pipeline in the background, or update it and keep its position",
        {" wallet.yaml", " wallet.yaml --listen 9090", " backfill.yaml --reapply-on-job-conflict"});
    LifecycleArguments& to = *arguments_;
    command->add_option("file,-f,--file", to.pipeline, "The pipeline file; - is standard input")
        ->required();
    command->add_flag("-i,--inspect", to.inspects, "Then print live rows, as `inspect` does");
    command->add_flag("--skip-validation", to.skip_validation,
                      "Check only the file, not its secrets and connections");
    command->add_flag("--reapply-on-job-conflict", to.replaces_job,
                      "First delete a job of this name");
    command
        ->add_option("--listen", to.listen,
                     "Serve a status page and /metrics at PORT (on loopback) or HOST:PORT")
        ->type_name("ADDRESS");
    add_timeout(command);
    verbs_.push_back({command, [arguments = arguments_](const Environment& environment) {
                        return cli::apply(*arguments, environment);
                      }});
  }

  void add_views() {
    CLI::App* list =
        add_command("list", "List the background pipelines and their states", {"", " --json"});
    list->add_flag("--json", arguments_->json, "Print a JSON array");
    verbs_.push_back({list, [arguments = arguments_](const Environment& environment) {
                        const auto statuses = all_statuses(environment);
                        if (!statuses) return report(statuses.error());
                        print(list_text(*statuses, arguments->json));
                        return Exit::kSuccess;
                      }});

    CLI::App* get = add_command("get", "Show a pipeline's state, progress and definition",
                                {" wallet-tracker", " wallet-tracker --json"});
    get->add_flag("--json", arguments_->json, "Print a JSON object");
    add_action(get,
               [](const PipelineFolder& place, const LifecycleArguments& given,
                  const Environment&) -> Result<> {
                 print(details_text(TRY(status_of(place)), given.json));
                 return {};
               });
  }

  void add_logs() {
    CLI::App* command = add_command(
        "logs", "Print a pipeline's log",
        {" wallet-tracker --tail 20 --follow", " wallet.yaml --since 600 --timestamps"});
    LogQuery& to = arguments_->logs;
    const auto count = CLI::Range(0, kMostSeconds).description("");
    command->add_flag("-f,--follow", to.follow, "Keep printing new entries");
    command->add_option("--tail", to.tail, "Only the last N entries")->type_name("N")->check(count);
    command->add_option("--since", arguments_->since_seconds, "Only entries at most this old")
        ->type_name("SECONDS")
        ->check(count);
    command->add_flag("--timestamps", to.timestamps, "Begin each entry with its time");
    command->add_flag("--json", to.json, "Print JSON lines");
    add_action(command, [](const PipelineFolder& place, const LifecycleArguments& given,
                           const Environment&) {
      LogQuery query = given.logs;
      if (given.since_seconds) query.since = std::chrono::seconds(*given.since_seconds);
      return print_log(place, query, print);
    });
  }

  void add_inspect() {
    CLI::App* command =
        add_command("inspect", "Print a live sample of a running pipeline's rows, as JSON lines",
                    {" wallet-tracker", " wallet.yaml -n transfers,archive --limit 10"});
    Inspection& to = arguments_->inspection;
    command->add_option("-n,--topology-node-keys", to.nodes, "Only these nodes")
        ->type_name("A,B")
        ->delimiter(',')
        ->allow_extra_args(false);
    command->add_option("--limit", to.limit, "End after N rows")
        ->type_name("N")
        ->check(CLI::Range(1, kMostSeconds).description(""));
    command->add_flag("-p,--print,--json", "Print the rows, as it does anyway");
    command->add_option("-b,--buffer-size", arguments_->buffer_size)
        ->group("")
        ->each([](const std::string& /*size*/) {
          throw CLI::ArgumentMismatch(
              "--buffer-size is not supported, since rows are printed and not kept; --limit N ends "
              "after N rows");
        });
    add_action(command, [](const PipelineFolder& place, const LifecycleArguments& given,
                           const Environment&) { return inspect(place, given.inspection, print); });
  }

  void add_changes() {
    add_action(add_command("pause", "Stop a pipeline, keeping its position", {" wallet-tracker"}),
               [](const PipelineFolder& place, const LifecycleArguments&,
                  const Environment& variables) -> Result<> {
                 TRY(TRY(Control::take(place, variables, print)).pause());
                 print(fmt::format("pipeline '{}' is paused", place.name()));
                 return {};
               });

    CLI::App* resume =
        add_command("resume", "Continue a paused, stopped or failed pipeline", {" wallet-tracker"});
    add_timeout(resume);
    add_action(
        resume,
        [](const PipelineFolder& place, const LifecycleArguments& given,
           const Environment& variables) -> Result<> {
          TRY(TRY(Control::take(place, variables, print)).resume(secrets_check(place, variables)));
          TRY(await(place, given, print));
          return {};
        });

    CLI::App* restart = add_command("restart", "Stop a pipeline and start it again",
                                    {" wallet-tracker", " wallet-tracker --clear-state"});
    restart->add_flag("--clear-state", arguments_->clear_state,
                      "Forget the stored positions, and the keys that it added to dynamic tables");
    add_timeout(restart);
    add_action(restart,
               [](const PipelineFolder& place, const LifecycleArguments& given,
                  const Environment& variables) -> Result<> {
                 TRY(TRY(Control::take(place, variables, print))
                         .restart(given.clear_state, secrets_check(place, variables)));
                 TRY(await(place, given, print));
                 return {};
               });

    add_action(
        add_command("delete", "Stop a pipeline and remove it; its tables stay",
                    {" wallet-tracker", " -f wallet.yaml"}),
        [](const PipelineFolder& place, const LifecycleArguments&, const Environment& variables)
            -> Result<> { return TRY(Control::take(place, variables, print)).remove(); },
        "name,-f,--file");

    // An empty group hides it from the help.
    CLI::App* supervisor = app_.add_subcommand("supervise")->group("");
    supervisor->add_option("--name", arguments_->pipeline)->required();
    verbs_.push_back({supervisor, [arguments = arguments_](const Environment& environment) {
                        const auto place = PipelineFolder::of(environment, arguments->pipeline);
                        if (!place) return refuse(place.error());
                        const auto done =
                            supervise(*place, environment,
                                      secrets_check(*place, environment, /*connects=*/true),
                                      swap_check(*place, environment));
                        return done ? Exit::kSuccess : report(done.error());
                      }});
  }

  CLI::App& app_;
  std::shared_ptr<LifecycleArguments> arguments_ = std::make_shared<LifecycleArguments>();
  std::vector<Verb> verbs_;
};

}  // namespace

std::vector<Verb> add_lifecycle(CLI::App& app) { return Declarations(app).verbs(); }

Result<Definition> definition_to_apply(const std::string& path, const std::string& text,
                                       const std::string& listen, const Environment& environment) {
  Diagnostics ignored;
  const auto file = config::parse_pipeline_file(text, environment, ignored);
  Definition definition{text, TRY(folder_of(path)), listen, file.job};
  if (text.contains("${")) definition.variables = file.variables;
  return definition;
}

Result<> go_on_in_background(const PipelineFolder& place, const Definition& definition,
                             const Environment& environment) {
  const LifecycleArguments defaults;
  TRY(TRY(Control::take(place, environment, print)).replace(definition));
  TRY(await(place, defaults, print));
  return {};
}

std::optional<std::string> verb_meant_by(std::string_view word) {
  constexpr auto kMeanings = std::to_array<std::pair<std::string_view, std::string_view>>({
      {"start", "`penstock apply FILE`, or `penstock resume NAME`"},
      {"deploy", "`penstock apply FILE`"},
      {"update", "`penstock apply FILE`, which keeps the pipeline's position"},
      {"stop", "`penstock pause NAME`, or `penstock delete NAME`"},
      {"status", "`penstock list`, or `penstock get NAME`"},
      {"state", "`penstock get NAME` to see it, or `penstock restart NAME --clear-state`"},
  });
  for (const auto& [other, meaning] : kMeanings) {
    if (other == word) return fmt::format("use {}", meaning);
  }
  return std::nullopt;
}

}  // namespace penstock::cli
