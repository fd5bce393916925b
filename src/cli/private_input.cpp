#include "cli/private_input.h"

#include <algorithm>
#include <cerrno>
#include <csignal>
#include <fstream>
#include <iterator>

#include <fmt/format.h>
#include <termios.h>
#include <unistd.h>

#include "base/text/text.h"

namespace penstock::cli {
namespace {

// Turns off the terminal's echo, line editing and signal keys while it lives. With the keys read
// as text, Ctrl-C cannot end the program before the echo is back, and a line may be of any length.
class RawTerminal {
 public:
  RawTerminal() {
    ::tcgetattr(STDIN_FILENO, &saved_);
    termios raw = saved_;
    raw.c_lflag &= ~static_cast<tcflag_t>(ECHO | ICANON | ISIG);
    raw.c_cc[VMIN] = 1;
    raw.c_cc[VTIME] = 0;
    ::tcsetattr(STDIN_FILENO, TCSANOW, &raw);
  }
  RawTerminal(const RawTerminal&) = delete;
  RawTerminal& operator=(const RawTerminal&) = delete;
  // Drops the rest of a paste, which the shell would otherwise run.
  ~RawTerminal() { ::tcsetattr(STDIN_FILENO, TCSAFLUSH, &saved_); }

  bool is(int control, char key) const { return saved_.c_cc[control] == static_cast<cc_t>(key); }

 private:
  termios saved_{};
};

bool read_byte(char& byte) { return ::read(STDIN_FILENO, &byte, 1) == 1; }

Result<std::string> read_unseen_line(std::string_view prompt, std::size_t max_bytes) {
  const RawTerminal terminal;
  fmt::print(stderr, "{} (hidden): ", prompt);
  std::string line;
  for (char key = 0; line.size() <= max_bytes;) {
    if (!read_byte(key) || terminal.is(VINTR, key) || terminal.is(VQUIT, key)) return stopped();
    if (key == '\n' || key == '\r' || terminal.is(VEOF, key)) break;
    if (terminal.is(VKILL, key)) {
      line.clear();
    } else if (terminal.is(VERASE, key) || key == '\b') {
      while (!line.empty() && is_utf8_continuation(line.back())) line.pop_back();
      if (!line.empty()) line.pop_back();
    } else if (!terminal.is(VSUSP, key)) {
      line += key;
    }
  }
  return line;
}

}  // namespace

bool input_is_terminal() { return ::isatty(STDIN_FILENO) == 1; }

Result<std::string> read_private_input(std::string_view prompt, std::size_t max_bytes) {
  std::string text;
  if (input_is_terminal()) {
    auto line = read_unseen_line(prompt, max_bytes);
    fmt::print(stderr, "\n");
    if (!line) std::raise(SIGINT);
    text = TRY(std::move(line));
  } else {
    text.resize(max_bytes + 1);
    text.resize(std::fread(text.data(), 1, text.size(), stdin));
    if (std::ferror(stdin) != 0) return fail("cannot read standard input");
  }
  if (text.size() > max_bytes) {
    return fail(fmt::format("the input is over the limit of {} KiB", max_bytes >> 10U));
  }
  return text;
}

bool confirm(std::string_view question) {
  fmt::print(stderr, "{} [y/N] ", question);
  std::string answer;
  for (char key = 0; read_byte(key) && key != '\n';) answer += key;
  answer = ascii_lower(trim(answer));
  return answer == "y" || answer == "yes";
}

void hide_argument(std::string_view text) {
  std::ifstream file("/proc/self/cmdline");
  const std::string line(std::istreambuf_iterator<char>(file), {});
  // The arguments lie one after another, from the program's name on.
  char* const original = program_invocation_name;
  if (text.empty() || std::string_view(original) != line.substr(0, line.find('\0'))) return;
  for (std::size_t at = line.find(text); at != std::string::npos; at = line.find(text, at + 1)) {
    std::fill_n(original + at, text.size(), '*');
  }
}

}  // namespace penstock::cli
