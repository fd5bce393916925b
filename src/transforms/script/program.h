#pragma once

#include <string>
#include <string_view>

#include "transforms/script/sandbox.h"

namespace penstock::transforms::script {

// A script as JavaScript, with the lines that it was written on.
class Program {
 public:
  // This also runs what lies outside its function.
  static Outcome<Program> compile(std::string source, bool is_typescript);

  // Its function, in that sandbox.
  Outcome<Value> load(Sandbox& sandbox) const;
  // With the line's number and text.
  Error explain(const Fault& fault) const;

 private:
  Program(std::string source, std::string code)
      : source_(std::move(source)), code_(std::move(code)) {}

  std::string source_;
  std::string code_;
};

// Where in its source a fault of `compile` lies.
std::size_t offset_of(const Fault& fault, std::string_view source);

}  // namespace penstock::transforms::script
