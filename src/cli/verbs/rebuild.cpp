#include "engine/rebuild/rebuild.h"

#include <cstdio>
#include <filesystem>
#include <memory>
#include <optional>
#include <string>
#include <thread>
#include <vector>

#include <CLI/CLI.hpp>

#include "base/retry.h"
#include "base/text/file.h"
#include "cli/load.h"
#include "cli/stop_signals.h"
#include "cli/verb.h"
#include "cli/verbs/lifecycle.h"
#include "config/pipeline_file.h"
#include "engine/monitor/monitor.h"
#include "engine/runner.h"
#include "ops/status_server.h"

namespace penstock::cli {
namespace {

struct RebuildArguments {
  std::string file;
  std::vector<std::string> sinks;
  std::optional<std::string> listen;
  bool cancels = false;
  bool allows_loss = false;
};

Log log_of_warnings() {
  return {Log::Format::kPlain, [](Log::Level level, std::string_view line) {
            if (level != Log::Level::kInfo) std::fwrite(line.data(), 1, line.size(), stderr);
          }};
}

Result<> drop_shadow_tables(const engine::Plan& plan, const RebuildArguments& arguments,
                            const ops::lifecycle::PipelineFolder* place) {
  const auto cancelled = TRY(engine::cancel_rebuild(plan, arguments.sinks, {}));
  for (const std::string& sink : cancelled)
    fmt::print("dropped the unfinished table of sink '{}'\n", sink);
  if (cancelled.empty()) fmt::print("pipeline '{}' has no unfinished rebuild\n", plan.name);
  return cancelled.empty() || place == nullptr ? Result<>() : place->set_successor(std::nullopt);
}

// The run that is replaced has the address until its next commit, so the page may come later.
Result<> go_on_in_foreground(const engine::Plan& plan, const std::optional<http::Address>& address,
                             const Log& log, std::stop_token stop) {
  engine::Monitor monitor(plan, log);
  std::unique_ptr<ops::StatusServer> page;
  const std::jthread listener([&](std::stop_token finished) {
    if (!address) return;
    auto served = retry({}, log.labelled("the status page"), finished, [&] {
      auto tried = ops::StatusServer::listen(monitor, *address);
      if (!tried) tried.error().retry = Retry::kBackoff;
      return tried;
    });
    if (!served) return;
    page = *std::move(served);
    log.info("status page at {}", page->url());
  });
  auto ran = engine::run(plan, {}, log, std::move(stop));
  monitor.end(ran);
  return ran;
}

Exit rebuild_and_go_on(const RebuildArguments& arguments, const Environment& environment) {
  using ops::lifecycle::Mark;
  using ops::lifecycle::PipelineFolder;
  std::optional<http::Address> address;
  if (arguments.listen) {
    const auto parsed = http::Address::parse(*arguments.listen);
    if (!parsed) return refuse(parsed.error());
    address = *parsed;
  }
  // It is read once, so that what runs afterwards is what the tables were filled with.
  const auto text = read_text_file(arguments.file, config::kMaxFileBytes);
  if (!text) return refuse(text.error());
  std::optional<StopSignals> signals;
  if (!arguments.cancels) signals.emplace();
  const Log log = Log::to_standard_error();
  auto plan = load_pipeline(arguments.file, environment, log, {.text = *text});
  if (!plan) return Exit::kInvalidInput;
  if (const auto can = engine::check_can_rebuild(*plan, arguments.sinks); !can)
    return refuse(can.error());

  // Without a home there are no background pipelines.
  const auto place = PipelineFolder::of(environment, plan->name);
  const auto is_in_background = [&] { return place && place->exists(); };
  const auto successor = [&]() -> Result<ops::lifecycle::Definition> {
    const std::string listen = TRY(place->order()).definition.listen;
    return definition_to_apply(arguments.file, *text, arguments.listen.value_or(listen),
                               environment);
  };
  const auto done = [&]() -> Result<> {
    if (arguments.cancels) return drop_shadow_tables(*plan, arguments, place ? &*place : nullptr);
    // If this process is killed just after the swap, the supervisor goes on by itself.
    if (is_in_background()) TRY(place->set_successor(TRY(successor())));
    TRY(engine::rebuild(*std::move(plan),
                        {arguments.sinks, log, log_of_warnings(), arguments.allows_loss},
                        signals->token()));
    if (is_in_background()) return go_on_in_background(*place, TRY(successor()), environment);
    const auto next =
        load_pipeline(arguments.file, environment, log, {.text = *text, .is_patient = true});
    if (!next) return fail("the tables are rebuilt, but the pipeline cannot start");
    // The positions are now this run's, and no longer those of a pipeline that was deleted.
    if (place && place->has(Mark::kDeleted)) TRY(place->set(Mark::kDeleted, false));
    return go_on_in_foreground(*next, address, log, signals->token());
  }();
  if (done) return Exit::kSuccess;
  if (done.error().retry != Retry::kStopped) return report(done.error());
  return report({"the rebuild was stopped before its end",
                 "run it again to go on, or with --cancel to drop what it has filled"});
}

}  // namespace

Verb add_rebuild(CLI::App& app) {
  const auto arguments = std::make_shared<RebuildArguments>();
  CLI::App* command = app.add_subcommand(
      "rebuild", "Fill a pipeline's tables anew under a changed file, and swap them in");
  command->add_option("file", arguments->file, "The changed pipeline file")->required();
  command->add_option("sink", arguments->sinks,
                      "The sinks to rebuild; by default, all that have a Postgres table");
  CLI::Option* listen =
      command
          ->add_option("--listen", arguments->listen,
                       "After the swap, serve a status page and /metrics at PORT or HOST:PORT")
          ->type_name("ADDRESS");
  command->add_flag("--allow-loss", arguments->allows_loss,
                    "Let rejected rows, those of removed keys, and edits to a constant go");
  command->add_flag("--cancel", arguments->cancels, "Drop the tables of an unfinished rebuild")
      ->excludes(listen);
  command->footer(examples(
      {"rebuild wallet.yaml", "rebuild wallet.yaml balances", "rebuild wallet.yaml --cancel"}));
  return {command, [arguments](const Environment& environment) {
            return rebuild_and_go_on(*arguments, environment);
          }};
}

}  // namespace penstock::cli
