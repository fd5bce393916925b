#include "ops/lifecycle/control.h"

#include <algorithm>
#include <optional>
#include <thread>
#include <vector>

#include <fmt/format.h>

#include "config/home.h"
#include "config/pipeline_file.h"
#include "http/server.h"

namespace penstock::ops::lifecycle {
namespace {

using Clock = std::chrono::steady_clock;
using std::chrono::seconds;

constexpr std::chrono::milliseconds kPause{25};
// Longer than the supervisor gives a worker to stop.
constexpr seconds kOrderPatience{45};
constexpr seconds kFirstCommitPatience{2};

// A sink that would write a row twice if its position were forgotten.
std::optional<std::string> keyless_sink(const Definition& definition) {
  Diagnostics ignored;
  const auto file = config::parse_pipeline_file(definition.source(), definition.values(), ignored);
  for (const config::Node& sink : file.sinks) {
    // The other sinks that store or send rows take the upstream key, and deliver at least once.
    if (!sink.type || sink.type->value != "postgres") continue;
    const config::YamlEntry* key = sink.body.find("primary_key");
    if (key == nullptr || key->value.kind == config::Yaml::Kind::kNull) return sink.name.value;
  }
  return std::nullopt;
}

// Sinks keep theirs as they would in a database, so that starting over can still undo orphans.
Result<> remove_local_state(const std::filesystem::path& folder) {
  std::error_code ignored;
  if (!std::filesystem::exists(folder / config::kSinksFolder, ignored))
    return remove_folder(folder);
  for (const auto& entry : std::filesystem::directory_iterator(folder, ignored)) {
    if (entry.path().filename() != config::kSinksFolder) TRY(remove_folder(entry.path()));
  }
  return {};
}

std::string why_positions_stay(const std::string& sink, const std::string& pipeline) {
  return fmt::format(
      "sink '{}' has no primary_key, so starting over would double its rows\n"
      "  hint: to start over, empty its table, and once the pipeline is applied run `penstock "
      "restart {} --clear-state`",
      sink, pipeline);
}

std::optional<std::string> first_not_deleted(const std::set<std::string>& pipelines,
                                             const Environment& environment) {
  for (const std::string& name : pipelines) {
    const auto place = PipelineFolder::of(environment, name);
    if (!place || !place->has(Mark::kDeleted)) return name;
  }
  return std::nullopt;
}

bool has_committed(const PipelineStatus& status) {
  return std::ranges::all_of(
      status.nodes, [](const NodeStatus& node) { return node.role != "sink" || node.commits > 0; });
}

}  // namespace

Result<Control> Control::take(const PipelineFolder& place, const Environment& environment,
                              Tell tell) {
  TRY(make_private_folder(place.folder().parent_path()));
  auto lock = TRY(FileLock::try_acquire(place.verb_lock()));
  if (!lock) {
    tell(fmt::format("waiting for another command on pipeline '{}'", place.name()));
    lock = TRY(FileLock::acquire(place.verb_lock()));
  }
  return Control(place, environment, std::move(tell), *std::move(lock));
}

Result<> Control::apply(const Definition& definition, bool replaces_job,
                        const CheckDefinition& check, const FindAdopted& find_adopted) {
  std::optional<PipelineStatus> old;
  if (place_.exists()) old = TRY(status_of(place_));
  const bool is_job = old && old->order.definition.job;
  if (is_job && !replaces_job && (old->is_active() || old->state == State::kCompleted)) {
    return fail(fmt::format("the job '{}' exists, and is {}", place_.name(), name_of(old->state)),
                "delete it first, or add --reapply-on-job-conflict");
  }
  const bool deletes = is_job && replaces_job;
  // After a rename back, the positions are no longer the deleted pipeline's.
  const auto heir = place_.has(Mark::kDeleted)
                        ? first_not_deleted(TRY(find_adopted(definition)), *environment_)
                        : std::nullopt;
  const bool is_afresh =
      (place_.has(Mark::kDeleted) && !heir) || (deletes && !keyless_sink(old->order.definition));
  const auto keyless = keyless_sink(definition);
  const bool clears = is_afresh ? !keyless : place_.has(Mark::kClearState) && !deletes && !heir;
  TRY(check(definition, clears));
  TRY(check_address(definition.listen));

  // A new supervisor takes this process's variables, and this version of the program.
  const std::int64_t number = old ? TRY(give(Wish::kEnd)).number + 1 : 1;
  if (deletes) TRY(remove());
  TRY(make_private_folder(place_.folder()));
  TRY(place_.set(Mark::kClearState, clears));
  // Until a worker has started over, each new definition is judged again.
  TRY(place_.set(Mark::kDeleted, is_afresh && clears));
  if (clears) {
    tell_(fmt::format("pipeline '{}' starts over, since it was {}", place_.name(),
                      is_afresh ? "deleted" : "restarted with --clear-state"));
  } else if (is_afresh) {
    tell_("any positions of the deleted pipeline are kept: " +
          why_positions_stay(*keyless, place_.name()));
  } else if (heir) {
    tell_(
        fmt::format("pipeline '{0}' goes on from the positions of '{1}', which is not deleted\n"
                    "  hint: to start over, run `penstock restart {0} --clear-state`",
                    place_.name(), *heir));
  }
  return launch(DesiredState::to_run(definition, number));
}

Result<> Control::replace(const Definition& definition) {
  const std::int64_t number = TRY(give(Wish::kEnd)).number + 1;
  TRY(place_.set(Mark::kClearState, false));
  TRY(place_.set(Mark::kDeleted, false));
  TRY(launch(DesiredState::to_run(definition, number)));
  return place_.set_successor(std::nullopt);
}

Result<> Control::pause() {
  if (TRY(status_of(place_)).state == State::kCompleted) {
    return fail(
        fmt::format("the job '{}' has completed, so there is nothing to pause", place_.name()));
  }
  TRY(give(Wish::kPause));
  return {};
}

Result<> Control::resume(const CheckDefinition& check) {
  const PipelineStatus status = TRY(status_of(place_));
  if (status.is_active()) return {};
  if (status.state == State::kCompleted) {
    return fail(
        fmt::format("the job '{}' has completed", place_.name()),
        fmt::format("`penstock restart {}` runs it again, from its position", place_.name()));
  }
  return restart(/*clear_state=*/false, check);
}

Result<> Control::restart(bool clear_state, const CheckDefinition& check) {
  DesiredState order = TRY(place_.order());
  if (place_.has_supervisor()) {
    order = TRY(give(Wish::kRun, clear_state));
    if (const Report report = TRY(place_.report()); report.order == order.number) {
      if (report.refusal.empty()) return {};
      return fail(fmt::format("pipeline '{}' could not start again, so it was left running:\n{}",
                              place_.name(), report.refusal));
    }
  }
  if (const auto usable = check(order.definition, clear_state || place_.has(Mark::kClearState));
      !usable) {
    return fail(
        fmt::format("pipeline '{}' no longer has the variables that it was applied with, "
                    "and cannot start from this shell:\n{}",
                    place_.name(), usable.error().describe()));
  }
  ++order.number;
  order.wish = Wish::kRun;
  order.clear_state = clear_state;
  return launch(order);
}

Result<> Control::remove() {
  const auto keyless = keyless_sink(TRY(give(Wish::kEnd)).definition);
  if (!keyless) {
    TRY(place_.set(Mark::kDeleted, true));
    TRY(remove_local_state(TRY(config::state_folder(*environment_, place_.name()))));
  }
  TRY(place_.remove());
  const std::string_view kept = "its tables and their rows are kept";
  if (keyless) {
    tell_(fmt::format("pipeline '{}' and its logs are deleted; {}", place_.name(), kept));
    tell_("so are its positions and local state, and the next apply continues from them: " +
          why_positions_stay(*keyless, place_.name()));
  } else {
    tell_(fmt::format("pipeline '{}', its logs and its local state are deleted; {}", place_.name(),
                      kept));
    tell_("the next apply of this name forgets the positions stored beside them, and starts over");
  }
  return {};
}

Result<DesiredState> Control::give(Wish wish, bool clear_state) {
  DesiredState order = TRY(place_.order());
  ++order.number;
  order.wish = wish;
  order.clear_state = clear_state;
  TRY(place_.store(order));
  wake_supervisor(place_);
  const auto deadline = Clock::now() + kOrderPatience;
  while (place_.has_supervisor()) {
    if (wish != Wish::kEnd && TRY(place_.report()).order == order.number) break;
    if (Clock::now() > deadline) {
      return fail(fmt::format("the supervisor of '{}' has not answered for {} s", place_.name(),
                              kOrderPatience.count()),
                  fmt::format("end the process `penstock supervise --name={}`, and try again",
                              place_.name()));
    }
    std::this_thread::sleep_for(kPause);
  }
  return order;
}

Result<> Control::launch(const DesiredState& order) {
  TRY(place_.store(Report{}));
  TRY(place_.store(order));
  TRY(start_supervisor(place_, *environment_));
  // Another order must not replace this one before it is read.
  const auto deadline = Clock::now() + kOrderPatience;
  while (place_.has_supervisor() && TRY(place_.report()).order != order.number &&
         Clock::now() < deadline) {
    std::this_thread::sleep_for(kPause);
  }
  return {};
}

Result<> Control::check_address(const std::string& listen) const {
  if (listen.empty()) return {};
  const http::Address address = TRY(http::Address::parse(listen));
  // The worker that is about to be replaced may have the port.
  if (place_.has_supervisor() &&
      TRY(place_.report()).page.ends_with(fmt::format(":{}", address.port))) {
    return {};
  }
  const auto refuse = [](const http::Server::Question& /*question*/) {
    return http::Server::Answer{.status = 503};
  };
  TRY(http::Server::listen(address, {.answer = refuse, .threads = 1}));
  return {};
}

Result<PipelineStatus> await_running(const PipelineFolder& place, seconds patience,
                                     const Tell& tell) {
  const auto deadline = Clock::now() + patience;
  std::optional<Clock::time_point> running_since;
  for (bool has_told = false;; std::this_thread::sleep_for(2 * kPause)) {
    PipelineStatus status = TRY(status_of(place));
    // One that has only just stopped may be in the hands of another `apply`.
    if (status.state == State::kStopped) {
      const FileLock turn = TRY(FileLock::acquire(place.verb_lock()));
      status = TRY(status_of(place));
    }
    const auto now = Clock::now();
    const std::string because = status.cause.empty() ? "" : ": " + status.cause;
    if (status.state == State::kCompleted) return status;
    if (status.state == State::kRunning) {
      // A failure of the first write is worth waiting for, but there may be nothing to write.
      running_since = running_since.value_or(now);
      if (has_committed(status) || now - *running_since > kFirstCommitPatience) return status;
    } else if (!status.is_active()) {
      return fail(fmt::format("pipeline '{}' {}{}", place.name(),
                              status.state == State::kError
                                  ? "has failed"
                                  : fmt::format("is {}", name_of(status.state)),
                              because));
    } else if (now > deadline) {
      return fail(fmt::format("pipeline '{}' is still {} after {} s{}", place.name(),
                              name_of(status.state), patience.count(), because),
                  fmt::format("it keeps trying in the background; see `penstock logs {} --follow`",
                              place.name()));
    } else if (!because.empty() && !status.nodes.empty() && !std::exchange(has_told, true)) {
      tell(fmt::format("waiting up to {} s{}", patience.count(), because));
    }
  }
}

}  // namespace penstock::ops::lifecycle
