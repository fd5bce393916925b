#include "transforms/script/program.h"

#include <algorithm>
#include <optional>
#include <vector>

#include <fmt/format.h>
#include <fmt/ranges.h>
#include <re2/re2.h>

#include "base/text/text.h"

namespace penstock::transforms::script {
namespace {

constexpr std::size_t kLineBytesShown = 200;

// NOLINTNEXTLINE(modernize-avoid-c-arrays): only an array takes its length from #embed.
constexpr unsigned char kSucrase[] = {
#embed "sucrase.js"
};
constexpr std::string_view kStripTypes = R"js(;(source) =>
  sucrase.transform(source, {transforms: ["typescript"], disableESTransforms: true}).code)js";
constexpr std::string_view kFindFunction =
    "typeof invoke === 'function' ? invoke : typeof process === 'function' ? process : null";

// Takes the types out of TypeScript, and leaves each line where it is.
class Stripper {
 public:
  Outcome<std::string> strip(const std::string& source) {
    if (!function_) return std::unexpected(function_.error());
    auto code = sandbox_.call(*function_, sandbox_.string(source));
    if (code) return code->text();
    Fault fault{code.error().message};
    if (RE2::PartialMatch(fault.message, R"( \((\d+):(\d+)\)$)", &fault.line, &fault.column))
      fault.message.erase(fault.message.rfind(" ("));
    return std::unexpected(std::move(fault));
  }

 private:
  Sandbox sandbox_;
  Outcome<Value> function_ =
      sandbox_.evaluate(std::string(std::begin(kSucrase), std::end(kSucrase)).append(kStripTypes));
};

std::string_view line_of(std::string_view text, int number) {
  const std::vector<std::string_view> lines = split(text, '\n');
  return lines[std::clamp<std::size_t>(number, 1, lines.size()) - 1];
}

std::string as_expression(std::string_view code) {
  return fmt::format("({}\n)", trim(code).ends_with(';') ? code.substr(0, code.rfind(';')) : code);
}

// Stripping would take it out whole, with its values.
std::optional<Fault> find_namespace(std::string_view source) {
  for (int number = 1; const std::string_view line : split(source, '\n')) {
    if (RE2::PartialMatch(line, R"(^\s*(export\s+)?(namespace|module)\s+[\w.$]+\s*\{)"))
      return Fault{"a namespace is not supported", "use an object", number};
    ++number;
  }
  return std::nullopt;
}

}  // namespace

Outcome<Program> Program::compile(std::string source, bool is_typescript) {
  std::optional<Stripper> stripper;
  if (is_typescript) {
    if (const auto fault = find_namespace(source)) return std::unexpected(*fault);
    stripper.emplace();
  }
  const auto strip = [&](const std::string& text) -> Outcome<std::string> {
    return stripper ? stripper->strip(text) : text;
  };
  const auto try_as = [&](const Outcome<std::string>& code) -> Outcome<Program> {
    if (!code) return std::unexpected(code.error());
    Program program(source, *code);
    Sandbox sandbox;
    auto function = program.load(sandbox);
    if (function) return program;
    Fault& fault = function.error();
    if (line_of(*code, fault.line) != line_of(source, fault.line)) fault.column = 0;
    if (RE2::PartialMatch(line_of(source, fault.line), R"(\b(import|export|require)\b)"))
      fault.hint = "a script stands alone, with no import, export or require";
    return std::unexpected(std::move(fault));
  };
  // A script that is nothing but a function may give it any name, or none.
  const Outcome<std::string> code = strip(source);
  auto whole = try_as(code);
  if (whole || whole.error().message.starts_with("it ")) return whole;
  auto bare = try_as(code ? as_expression(*code) : strip(as_expression(source)));
  return bare ? bare : whole;
}

Outcome<Value> Program::load(Sandbox& sandbox) const {
  const auto is_function = [&](const Outcome<Value>& value) {
    return value && JS_IsFunction(sandbox.context(), value->get()) != 0;
  };
  auto last = sandbox.evaluate(code_);
  if (!last) return last;
  auto named = sandbox.evaluate(std::string(kFindFunction));
  if (is_function(named)) return named;
  if (is_function(last)) return last;
  return std::unexpected(Fault{"the script has no function named invoke",
                               "write `function invoke(data) { return data; }`"});
}

Error Program::explain(const Fault& fault) const {
  std::vector<int> lines{fault.line};
  // Only an Error knows where it was made.
  if (fault.line == 0 && fault.message.starts_with("it threw")) {
    lines.clear();
    for (int number = 1; const std::string_view line : split(source_, '\n')) {
      if (RE2::PartialMatch(line, R"(\bthrow\b)") &&
          !RE2::PartialMatch(line, R"(throw new \w*Error)"))
        lines.push_back(number);
      ++number;
    }
  }
  Error error{fault.message, fault.hint.empty()
                                 ? "correct the script, or filter such rows out before it"
                                 : fault.hint};
  if (lines.empty() || lines.front() == 0) return error;
  std::string place = fmt::format("line {} of the script", fmt::join(lines, " or "));
  if (lines.size() == 1) {
    place += fmt::format(
        " (`{}`)", on_one_line(trim(line_of(source_, lines.front())).substr(0, kLineBytesShown)));
  }
  error.message = fmt::format("{}: {}", place, error.message);
  return error;
}

std::size_t offset_of(const Fault& fault, std::string_view source) {
  const std::string_view line = line_of(source, fault.line);
  std::size_t at = fault.column == 0 ? std::min(line.find_first_not_of(" \t"), line.size()) : 0;
  for (int column = 1; column < fault.column && at < line.size(); ++column) {
    for (++at; at < line.size() && is_utf8_continuation(line[at]);) ++at;
  }
  return std::min<std::size_t>(line.data() - source.data() + at, source.size() - 1);
}

}  // namespace penstock::transforms::script
