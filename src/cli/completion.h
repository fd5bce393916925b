#pragma once

#include <span>
#include <string>
#include <vector>

namespace penstock::cli {

// What can follow a verb on the command line.
struct Completions {
  struct Word {
    std::string text;
    std::string help;
  };
  struct Flag : Word {
    bool takes_value = false;
    std::vector<std::string> choices;  // Without any, files are offered.
  };

  std::string path;         // "/" for the program itself, and "/table/add/" for a sub-verb.
  std::vector<Word> words;  // Sub-verbs, or the choices of an argument.
  std::vector<Flag> flags;
  bool takes_files = false;
};

// Each script follows the typed words as far as they name one of `verbs`, and passes over the rest.
std::string bash_completion(std::span<const Completions> verbs);
std::string zsh_completion(std::span<const Completions> verbs);
std::string fish_completion(std::span<const Completions> verbs);

}  // namespace penstock::cli
