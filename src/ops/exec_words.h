#pragma once

#include <string>
#include <utility>
#include <vector>

#include "base/environment.h"

namespace penstock::ops {

// Arguments or variables as execve takes them. Make it before fork, after which nothing may be
// allocated.
class ExecWords {
 public:
  explicit ExecWords(std::vector<std::string> words) : words_(std::move(words)) {
    for (std::string& word : words_) pointers_.push_back(word.data());
    pointers_.push_back(nullptr);
  }
  ExecWords(const ExecWords&) = delete;
  ExecWords& operator=(const ExecWords&) = delete;

  static ExecWords of_variables(const Environment::Variables& variables) {
    std::vector<std::string> words;
    words.reserve(variables.size());
    for (const auto& [name, value] : variables) words.emplace_back(name).append("=").append(value);
    return ExecWords(std::move(words));
  }

  char* const* get() const { return pointers_.data(); }

 private:
  std::vector<std::string> words_;
  std::vector<char*> pointers_;
};

}  // namespace penstock::ops
