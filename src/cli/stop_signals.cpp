#include "cli/stop_signals.h"

#include <csignal>
#include <cstdlib>

#include <pthread.h>

namespace penstock::cli {

StopSignals::StopSignals() {
  sigset_t signals;
  sigemptyset(&signals);
  sigaddset(&signals, SIGINT);
  sigaddset(&signals, SIGTERM);
  pthread_sigmask(SIG_BLOCK, &signals, nullptr);
  // A shell starts background jobs with SIGINT ignored.
  std::signal(SIGINT, SIG_DFL);

  listener_ = std::jthread([this, signals](std::stop_token finished) {
    const std::stop_callback wake(finished,
                                  [self = pthread_self()] { pthread_kill(self, SIGINT); });
    for (int received = 0; sigwait(&signals, &received) == 0 && !finished.stop_requested();) {
      if (!stop_.request_stop()) std::_Exit(128 + received);
    }
  });
}

}  // namespace penstock::cli
