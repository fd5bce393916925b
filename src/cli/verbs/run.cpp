#include <memory>
#include <optional>
#include <string>

#include <CLI/CLI.hpp>

#include "cli/load.h"
#include "cli/stop_signals.h"
#include "cli/verb.h"
#include "engine/monitor/monitor.h"
#include "engine/runner.h"
#include "engine/shards/slicing.h"
#include "ops/console.h"
#include "ops/lifecycle/pipeline_status.h"
#include "ops/status_server.h"

namespace penstock::cli {
namespace {

struct RunArguments {
  std::string file;
  LoadOptions load;
  std::optional<std::string> shard;
  std::optional<std::string> listen;
  std::optional<std::string> log_format;
  std::optional<std::string> control_socket;
};

// A run takes the stored positions over, which would end a background pipeline of its name for
// good.
Result<> claim_name(const std::string& name, const Environment& environment) {
  using namespace ops::lifecycle;
  const auto place = PipelineFolder::of(environment, name);
  if (!place) return {};
  if (place->exists() && TRY(status_of(*place)).is_active()) {
    return fail(fmt::format("pipeline '{}' is running in the background", name),
                fmt::format("`penstock pause {}` first, or `penstock apply` the file", name));
  }
  // The positions are now this run's, and no longer those of a pipeline that was deleted.
  return place->has(Mark::kDeleted) && !place->exists() ? place->set(Mark::kDeleted, false)
                                                        : Result<>();
}

// A supervisor, which alone gives --folder, has its worker run what was applied.
Result<> take_applied_definition(RunArguments& arguments, const Environment& environment) {
  if (!arguments.load.folder) return {};
  const std::string name = std::filesystem::path(arguments.file).parent_path().filename();
  const auto place = TRY(ops::lifecycle::PipelineFolder::of(environment, name));
  const auto definition = TRY(place.order()).definition;
  arguments.load.text = definition.source();
  arguments.load.variables = definition.values();
  return {};
}

Result<> watch_and_run(const engine::Plan& plan, const RunArguments& arguments,
                       const std::optional<http::Address>& address,
                       const std::optional<ops::Console>& console, const Log& log) {
  const StopSignals signals;
  engine::Monitor monitor(plan, log);
  std::unique_ptr<http::Server> control;
  std::unique_ptr<ops::StatusServer> page;  // Goes first, which may take a moment.
  if (address) {
    page = TRY(ops::StatusServer::listen(monitor, *address));
    const std::string url = page->url();
    log.write(Log::Level::kInfo, "status page at " + url, {Log::Event::kListening, url});
  }
  if (arguments.control_socket)
    control = TRY(ops::serve_control(monitor, *arguments.control_socket));
  const std::jthread progress = console ? console->show_progress(monitor) : std::jthread();
  auto ran = engine::run(plan, {.clear_state = arguments.load.clear_state}, log, signals.token());
  monitor.end(ran);
  return ran;
}

Exit run(RunArguments arguments, const Environment& environment) {
  std::optional<http::Address> address;
  if (arguments.listen) {
    const auto parsed = http::Address::parse(*arguments.listen);
    if (!parsed) return refuse(parsed.error());
    address = *parsed;
  }
  std::optional<ops::Console> console;
  if (!arguments.log_format && ops::Console::is_available(environment))
    console.emplace(environment);
  const bool is_json = arguments.log_format == "json";
  const Log log = console
                      ? console->log()
                      : Log::to_standard_error(is_json ? Log::Format::kJson : Log::Format::kPlain);

  arguments.load.logs_mistakes = is_json;
  arguments.load.is_patient = true;
  const auto fails = [&](const Error& error, Exit code) {
    if (!is_json) return report(error, code);
    log.write(Log::Level::kError, error.describe());
    return code;
  };
  if (arguments.shard && arguments.load.clear_state) {
    return fails({"one shard cannot start over, since its rows would stay and be written again",
                  "drop the sinks' tables, which has every shard start over, or use --clear-state "
                  "without --shard"},
                 Exit::kInvalidInput);
  }
  if (const auto taken = take_applied_definition(arguments, environment); !taken) {
    return fails(taken.error(), Exit::kInvalidInput);
  }
  auto plan = load_pipeline(arguments.file, environment, log, arguments.load);
  if (!plan) return Exit::kInvalidInput;
  if (arguments.shard) {
    const auto narrowed = engine::narrow_to_shard(*plan, *arguments.shard, environment);
    if (!narrowed) return fails(narrowed.error(), Exit::kInvalidInput);
    log.info("{}", engine::describe_shard(*narrowed));
  }
  auto ran = arguments.control_socket ? Result<>() : claim_name(plan->name, environment);
  if (ran) ran = watch_and_run(*plan, arguments, address, console, log);
  return ran ? Exit::kSuccess : fails(ran.error(), Exit::kFailure);
}

}  // namespace

Verb add_run(CLI::App& app) {
  const auto arguments = std::make_shared<RunArguments>();
  CLI::App* command = app.add_subcommand("run", "Run a pipeline in the foreground");
  command->add_option("file,-f,--file", arguments->file, "The pipeline file; - is standard input")
      ->required();
  command->add_flag("--clear-state", arguments->load.clear_state,
                    "Forget the stored positions, and the keys that it added to dynamic tables");
  command
      ->add_option("--shard", arguments->shard,
                   "Run slice I (from 0) of N of a job; N alone takes I from JOB_COMPLETION_INDEX")
      ->type_name("I/N");
  command
      ->add_option("--listen", arguments->listen,
                   "Serve a status page and /metrics at PORT (on loopback) or HOST:PORT")
      ->type_name("ADDRESS");
  command
      ->add_option("--log-format", arguments->log_format,
                   "Write log lines only, also on a terminal")
      ->check(CLI::IsMember({"plain", "json"}));
  command->footer(examples({"run wallet.yaml", "run wallet.yaml --listen 9090 --log-format json",
                            "run wallet.yaml --clear-state", "run history.yaml --shard 0/4"}));
  // For a pipeline in the background; an empty group hides them from the help.
  command->add_option("--control-socket", arguments->control_socket)->group("");
  command->add_option("--folder", arguments->load.folder)->group("");

  return {command,
          [arguments](const Environment& environment) { return run(*arguments, environment); }};
}

}  // namespace penstock::cli
