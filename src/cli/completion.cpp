#include "cli/completion.h"

#include <ranges>
#include <string_view>

#include <fmt/format.h>
#include <fmt/ranges.h>

namespace penstock::cli {
namespace {

// Reads the same in all three shells, whose single quotes differ over backslashes.
std::string shell_word(std::string_view text) {
  std::string word = "'";
  for (const char c : text) {
    word += c == '\'' || c == '\\' ? fmt::format("'\\{}'", c) : std::string(1, c);
  }
  return word + '\'';
}

std::string paths_of(std::span<const Completions> verbs, std::string_view separator) {
  return fmt::to_string(fmt::join(verbs | std::views::transform(&Completions::path), separator));
}

template <class Words>
std::string texts_of(const Words& words) {
  return fmt::to_string(fmt::join(words | std::views::transform(&Completions::Word::text), " "));
}

// The elements of an array for zsh's _describe.
template <class Words>
std::string described(const Words& words) {
  std::string elements;
  for (const Completions::Word& word : words)
    elements += shell_word(word.text + ':' + word.help) + ' ';
  return elements;
}

// For bash and zsh: follows the `typed` words to a verb, and sets what may come after it, or after
// the flag before the cursor. `list` writes words as the elements of an array.
template <class List>
std::string choose_offers(std::span<const Completions> verbs, std::string_view typed, List list) {
  std::string after_verb;
  std::string after_flag;
  for (const Completions& verb : verbs) {
    after_verb += fmt::format("    {}) offered=({}) flags=({}) files={} ;;\n", verb.path,
                              list(verb.words), list(verb.flags), verb.takes_files ? "yes" : "");
    for (const Completions::Flag& flag : verb.flags) {
      if (!flag.takes_value) continue;
      after_flag +=
          fmt::format("    {}{}) offered=({}) flags=() files={} ;;\n", verb.path, flag.text,
                      fmt::join(flag.choices, " "), flag.choices.empty() ? "yes" : "");
    }
  }
  return fmt::format(R"sh(  for word in "{}"; do
    case $at$word/ in {}) at=$at$word/ ;; esac
  done
  case $at in
{}  esac
  case $at$previous in
{}  esac)sh",
                     typed, paths_of(verbs, "|"), after_verb, after_flag);
}

}  // namespace

std::string bash_completion(std::span<const Completions> verbs) {
  return fmt::format(R"sh(_penstock() {{
  local current=${{COMP_WORDS[COMP_CWORD]}} previous=${{COMP_WORDS[COMP_CWORD-1]}}
  local at=/ word files offered flags
  # Bash makes three words of --flag=value.
  if [[ $current == = ]]; then current=; fi
  if [[ $previous == = ]]; then previous=${{COMP_WORDS[COMP_CWORD-2]}}; fi
{}
  if [[ $current == -* ]]; then offered=("${{flags[@]}}") files=; fi
  mapfile -t COMPREPLY < <(compgen -W "${{offered[*]}}" -- "$current")
  if [[ $files ]]; then compopt -o default; fi
}}
complete -F _penstock penstock
)sh",
                     choose_offers(verbs, "${COMP_WORDS[@]:1:COMP_CWORD-1}",
                                   [](const auto& words) { return texts_of(words); }));
}

std::string zsh_completion(std::span<const Completions> verbs) {
  return fmt::format(R"sh(#compdef penstock
_penstock() {{
  local at=/ previous=$words[CURRENT-1] word files
  local -a offered flags
  if compset -P 1 '--*='; then previous=${{IPREFIX%=}}; fi
{}
  if [[ $PREFIX == -* ]]; then
    _describe flag flags
  elif [[ -n $files ]]; then
    _files
  else
    _describe argument offered
  fi
}}
if [[ $funcstack[1] == _penstock ]]; then _penstock "$@"; else compdef _penstock penstock; fi
)sh",
                     choose_offers(verbs, "${(@)words[2,CURRENT-1]}",
                                   [](const auto& words) { return described(words); }));
}

std::string fish_completion(std::span<const Completions> verbs) {
  std::string script = fmt::format(R"sh(function __penstock_is_at
  set -l at /
  for word in (commandline -opc)[2..]
    contains -- $at$word/ {}; and set at $at$word/
  end
  test $at = $argv[1]
end
complete -c penstock -f
)sh",
                                   paths_of(verbs, " "));
  for (const Completions& verb : verbs) {
    const std::string start =
        fmt::format("complete -c penstock -n '__penstock_is_at {}'", verb.path);
    if (verb.takes_files) script += start + " -F\n";
    for (const auto& [text, help] : verb.words) {
      script += fmt::format("{} -a {} -d {}\n", start, text, shell_word(help));
    }
    for (const Completions::Flag& flag : verb.flags) {
      const bool is_long = flag.text.starts_with("--");
      script += fmt::format("{} {} {} -d {}", start, is_long ? "-l" : "-s",
                            flag.text.substr(is_long ? 2 : 1), shell_word(flag.help));
      if (!flag.choices.empty()) {
        script += fmt::format(" -x -a '{}'", fmt::join(flag.choices, " "));
      } else if (flag.takes_value) {
        script += " -r -F";
      }
      script += '\n';
    }
  }
  return script;
}

}  // namespace penstock::cli
