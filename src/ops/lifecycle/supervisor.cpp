#include "ops/lifecycle/supervisor.h"

#include <algorithm>
#include <array>
#include <cerrno>
#include <chrono>
#include <csignal>
#include <optional>
#include <utility>

#include <fcntl.h>
#include <fmt/format.h>
#include <poll.h>
#include <sys/signalfd.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/log.h"
#include "base/private_file.h"
#include "config/variable_mask.h"
#include "ops/lifecycle/log_file.h"
#include "ops/lifecycle/spawn.h"
#include "ops/status_server.h"

namespace penstock::ops::lifecycle {
namespace {

using Clock = std::chrono::steady_clock;
using std::chrono::seconds;

constexpr seconds kFirstDelay{1};
constexpr seconds kLongestDelay{60};
constexpr seconds kStopPatience{30};
constexpr int kTickMilliseconds = 1000;

// False once the folder has been removed or replaced.
bool holds_lock_of(const PipelineFolder& place) {
  struct stat held{};
  struct stat named{};
  return ::fstat(kLockDescriptor, &held) == 0 &&
         ::stat(place.supervisor_lock().c_str(), &named) == 0 && held.st_dev == named.st_dev &&
         held.st_ino == named.st_ino;
}

Descriptor open_wake_pipe(const PipelineFolder& place) {
  // For writing too, so that it never reads as ended.
  return Descriptor(::open(place.wake_pipe().c_str(), O_RDWR | O_NONBLOCK | O_CLOEXEC));
}

Descriptor open_stop_signals() {
  sigset_t signals;
  sigemptyset(&signals);
  for (const int each : {SIGINT, SIGTERM, SIGHUP}) sigaddset(&signals, each);
  pthread_sigmask(SIG_BLOCK, &signals, nullptr);
  return Descriptor(::signalfd(-1, &signals, SFD_NONBLOCK | SFD_CLOEXEC));
}

bool drain(const Descriptor& descriptor) {
  std::array<char, 4096> bytes;
  return ::read(descriptor.get(), bytes.data(), bytes.size()) > 0;
}

// One of the worker's two outputs.
struct Stream {
  Descriptor pipe;
  LineReader lines;

  // Returns the end to write to.
  Result<Descriptor> open() {
    std::array<int, 2> ends{};
    if (::pipe2(ends.data(), O_CLOEXEC) != 0) return file_failure("make", "a pipe");
    pipe = Descriptor(ends[0]);
    return Descriptor(ends[1]);
  }

  void read(const TakeLine& take) {
    if (lines.read(pipe.get(), take)) return;
    lines.finish(take);
    pipe = Descriptor();
  }
};

struct Worker {
  pid_t id = 0;  // Safe to signal: no other process can get it until this child is reaped.
  Stream output;
  Stream errors;
  Clock::time_point started = Clock::now();
  std::optional<Clock::time_point> kill_at;  // Set once it has been asked to stop.
  std::string last_error;
  bool is_complete = false;
};

class Supervisor {
 public:
  Supervisor(const PipelineFolder& place, const Environment& environment,
             const CheckDefinition& check, const IsSwappedIn& is_swapped_in,
             std::filesystem::path program, TakeLine append)
      : place_(place),
        environment_(environment),
        check_(check),
        is_swapped_in_(is_swapped_in),
        program_(std::move(program)),
        append_(std::move(append)),
        log_(Log::Format::kJson, [this](Log::Level /*level*/, std::string_view line) {
          append_(line.substr(0, line.size() - 1));
        }) {}

  Result<> run() {
    if (!wake_pipe_ || !signals_) return file_failure("open", place_.wake_pipe());
    TRY(read_order());
    while (worker_ || !is_ending_) {
      if (!worker_) proceed();
      if (worker_ || !is_ending_) wait_for_events();
    }
    return {};
  }

 private:
  Result<> read_order() {
    DesiredState order = TRY(place_.order());
    if (order.number == order_.number) return {};
    report_.refusal.clear();
    if (worker_ && !worker_->kill_at && order.wish == Wish::kRun) {
      if (const auto usable = check_(order.definition, order.clear_state); !usable) {
        report_.order = order_.number = order.number;
        report_.refusal = usable.error().describe();
        return place_.store(report_);
      }
    }
    order_ = std::move(order);
    is_order_new_ = true;
    is_ending_ |= order_.wish == Wish::kEnd;
    stop_worker();
    return {};
  }

  // With no worker: does what is due.
  void proceed() {
    if (may_be_replaced_) warn_unless(turn_to_successor());
    if (std::exchange(is_order_new_, false)) {
      failure_page_.reset();
      report_.page.clear();
      report_.order = order_.number;
      delay_ = kFirstDelay;
      start_at_.reset();
      if (order_.wish == Wish::kPause) {
        log_.info("pipeline '{}' is paused", place_.name());
        return enter(State::kPaused);
      }
      start_at_ = Clock::now();
    }
    if (!start_at_ || Clock::now() < *start_at_) return;
    start_at_.reset();
    if (const auto started = start_worker(); !started) fail_with(started.error().describe());
  }

  // A swap ends the worker, and the rebuild may be killed before it has given its order.
  Result<> turn_to_successor() {
    may_be_replaced_ = false;
    const auto successor = place_.successor();
    if (!successor || is_order_new_) return {};
    const auto turn = TRY(FileLock::try_acquire(place_.verb_lock()));
    may_be_replaced_ = !turn;
    if (!turn || TRY(place_.order()).number != order_.number || !is_swapped_in_(*successor))
      return {};
    log_.info("pipeline '{}' goes on under the file with which it was rebuilt", place_.name());
    TRY(place_.store(DesiredState::to_run(*successor, order_.number + 1)));
    TRY(read_order());
    return place_.set_successor(std::nullopt);
  }

  Result<> start_worker() {
    if (order_.clear_state) TRY(place_.set(Mark::kClearState, true));
    order_.clear_state = false;
    const Definition& definition = order_.definition;
    TRY(write_private_file(place_.worker_file(), definition.text));
    std::vector<std::string> arguments{
        "run",           place_.worker_file(), "--log-format=json", "--control-socket",
        place_.socket(), "--folder",           definition.folder};
    if (!definition.listen.empty()) arguments.push_back("--listen=" + definition.listen);
    if (place_.has(Mark::kClearState)) arguments.emplace_back("--clear-state");

    Worker worker;
    const Descriptor output = TRY(worker.output.open());
    const Descriptor errors = TRY(worker.errors.open());
    worker.id = TRY(spawn_child({program_, std::move(arguments), environment_.all(), output.get(),
                                 errors.get(), kLockDescriptor}));
    worker_ = std::move(worker);
    enter(State::kStarting);
    return {};
  }

  void stop_worker() {
    if (!worker_ || worker_->kill_at) return;
    ::kill(worker_->id, SIGTERM);
    worker_->kill_at = Clock::now() + kStopPatience;
  }

  void wait_for_events() {
    std::array<pollfd, 4> watched{{{wake_pipe_.get(), POLLIN, 0},
                                   {signals_.get(), POLLIN, 0},
                                   {worker_ ? worker_->output.pipe.get() : -1, POLLIN, 0},
                                   {worker_ ? worker_->errors.pipe.get() : -1, POLLIN, 0}}};
    ::poll(watched.data(), watched.size(), kTickMilliseconds);
    const auto& [wake, signals, output, errors] = watched;
    if (output.revents != 0) {
      worker_->output.read([&](std::string_view line) { log_.write(Log::Level::kInfo, line); });
    }
    if (errors.revents != 0)
      worker_->errors.read([&](std::string_view line) { take_log_line(line); });
    if (worker_ && !worker_->output.pipe && !worker_->errors.pipe) reap_worker();
    if (worker_ && worker_->kill_at && Clock::now() > *worker_->kill_at) {
      log_.warn("the worker did not stop within {} s, and is killed", kStopPatience.count());
      ::kill(worker_->id, SIGKILL);
      worker_->kill_at = Clock::time_point::max();
    }
    if ((signals.revents != 0 && drain(signals_)) || !holds_lock_of(place_)) {
      is_ending_ = true;
      stop_worker();
    } else if (wake.revents != 0 && drain(wake_pipe_)) {
      warn_unless(read_order());
    }
  }

  // The worker's log is read to its end, so these lines are seen however soon after them it dies.
  void take_log_line(std::string_view line) {
    const auto entry = LogEntry::parse(line);
    if (!entry) {
      worker_->last_error = line;
      return log_.write(Log::Level::kError, line);
    }
    if (entry->level == "error") worker_->last_error = entry->message;
    if (entry->event == Log::Event::kListening) report_.page = entry->value;
    worker_->is_complete |= entry->event == Log::Event::kComplete;
    if (entry->event == Log::Event::kRunning) {
      warn_unless(place_.set(Mark::kDeleted, false));
      warn_unless(place_.set(Mark::kClearState, false));
      enter(State::kRunning);
    }
    append_(line);
  }

  void reap_worker() {
    const Worker worker = *std::exchange(worker_, std::nullopt);
    const int status = reap(worker.id);
    const std::string page = std::exchange(report_.page, {});
    if (worker.kill_at) return;
    const int code = WIFEXITED(status) ? WEXITSTATUS(status) : -1;
    if (worker.is_complete) {
      is_ending_ = true;
      return enter(State::kCompleted);
    }
    if (code == 0) return enter(State::kStopped, "another program told its worker to stop");
    may_be_replaced_ = code == 1;
    if (code == 1 || code == 2) return enter_error(worker.last_error, page);
    if (code == kCannotExecute) return fail_with(fmt::format("cannot run {}", program_.string()));

    if (Clock::now() - worker.started > kLongestDelay) delay_ = kFirstDelay;
    const std::string cause = fmt::format(
        "the worker crashed with {} {}, and starts again after {} s",
        code < 0 ? "signal" : "status", code < 0 ? WTERMSIG(status) : code, delay_.count());
    log_.write(Log::Level::kWarning, cause);
    start_at_ = Clock::now() + delay_;
    delay_ = std::min(2 * delay_, kLongestDelay);
    ++report_.crashes;
    enter(State::kStarting, cause);
  }

  void fail_with(const std::string& cause) {
    log_.write(Log::Level::kError, cause);
    enter_error(cause);
  }

  // `page` is the address that the worker had, if it came so far.
  void enter_error(const std::string& cause, std::string_view page = {}) {
    if (!order_.definition.listen.empty()) warn_unless(serve_error(cause, page));
    enter(State::kError, cause);
  }

  // Until the next order, so that a monitor sees the state and not just a closed port.
  Result<> serve_error(const std::string& cause, std::string_view page) {
    const Definition& definition = order_.definition;
    const config::VariableMask mask(definition.source(), definition.values());
    const http::Address address = TRY(
        http::Address::parse(page.empty() ? definition.listen : page.substr(page.rfind('/') + 1)));
    failure_page_ = TRY(serve_failure({place_.name(), definition.job, mask(cause)}, address));
    report_.page = failure_page_->url();
    return {};
  }

  void enter(State state, std::string cause = {}) {
    report_.state = state;
    report_.cause = std::move(cause);
    warn_unless(place_.store(report_));
  }

  void warn_unless(const Result<>& done) const {
    if (!done) log_.write(Log::Level::kWarning, done.error().describe());
  }

  const PipelineFolder& place_;
  const Environment& environment_;
  const CheckDefinition& check_;
  const IsSwappedIn& is_swapped_in_;
  std::filesystem::path program_;
  TakeLine append_;
  Log log_;
  Descriptor wake_pipe_ = open_wake_pipe(place_);
  Descriptor signals_ = open_stop_signals();
  DesiredState order_{.number = 0};
  Report report_;
  bool is_order_new_ = false;
  bool is_ending_ = false;
  bool may_be_replaced_ = false;  // Its worker has failed, perhaps because of a swap.
  std::optional<Worker> worker_;
  std::unique_ptr<http::Server> failure_page_;
  std::optional<Clock::time_point> start_at_;
  seconds delay_ = kFirstDelay;
};

}  // namespace

Result<> start_supervisor(const PipelineFolder& place, const Environment& environment) {
  if (::mkfifo(place.wake_pipe().c_str(), S_IRUSR | S_IWUSR) != 0 && errno != EEXIST) {
    return file_failure("make", place.wake_pipe());
  }
  Environment::Variables variables = environment.all();
  // It does not stay in this folder.
  for (const char* name : {"PENSTOCK_HOME", "SSL_CERT_FILE"}) {
    std::error_code ignored;
    if (const auto value = environment.get(name)) {
      variables[name] = std::filesystem::absolute(*value, ignored);
    }
  }
  const FileLock lock = TRY(FileLock::acquire(place.supervisor_lock()));
  return spawn_detached({.program = TRY(own_program()),
                         .arguments = {"supervise", "--name=" + place.name()},
                         .variables = std::move(variables),
                         .lock = lock.descriptor()});
}

void wake_supervisor(const PipelineFolder& place) {
  // A full pipe will wake it anyway.
  [[maybe_unused]] const ssize_t written = ::write(open_wake_pipe(place).get(), "!", 1);
}

Result<> supervise(const PipelineFolder& place, const Environment& environment,
                   const CheckDefinition& check, const IsSwappedIn& is_swapped_in) {
  if (!holds_lock_of(place)) {
    return fail("this verb is for Penstock's own use", "use `penstock apply FILE`");
  }
  const auto ran = [&]() -> Result<> {
    return Supervisor(place, environment, check, is_swapped_in, TRY(own_program()),
                      TRY(open_log(place)))
        .run();
  }();
  if (ran) return {};
  // It has no standard error.
  return place.store(Report{
      .order = TRY(place.order()).number, .state = State::kError, .cause = ran.error().describe()});
}

}  // namespace penstock::ops::lifecycle
