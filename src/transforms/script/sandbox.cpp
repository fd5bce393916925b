#include "transforms/script/sandbox.h"

#include <ctime>

#include <fmt/format.h>
#include <re2/re2.h>

#include "base/text/text.h"

// QuickJS takes its time zone from here. With UTC, a script's dates are the same on every machine.
// NOLINTNEXTLINE(bugprone-reserved-identifier,readability-identifier-naming): the linker's name.
extern "C" std::tm* __wrap_localtime_r(const std::time_t* time, std::tm* parts) {
  return gmtime_r(time, parts);
}

namespace penstock::transforms::script {
namespace {

constexpr std::size_t kMessageBytesShown = 1000;

// Defines `console`, and has JSON take what a row may hold. It returns a replacer for
// JSON.stringify, which refuses what that would turn into {} or null.
constexpr std::string_view kPrelude = R"js((print) => {
  const hidden = (value) => ({value, writable: true, configurable: true});
  Object.defineProperty(BigInt.prototype, "toJSON", hidden(function () { return String(this); }));
  Object.defineProperty(Uint8Array.prototype, "toJSON", hidden(function () {
    return Array.from(this, (byte) => byte.toString(16).padStart(2, "0")).join("");
  }));
  const show = (each) =>
    typeof each === "object" && !(each instanceof Error) ? JSON.stringify(each) : String(each);
  const log = (...all) => print(all.map(show).join(" "));
  globalThis.console = {log, info: log, warn: log, error: log, debug: log};
  const kindOf = (value) => Object.prototype.toString.call(value).slice(8, -1);
  return function (key, value) {
    if (value === null && kindOf(this[key]) === "Date") throw new TypeError("an invalid Date");
    if (value === null || typeof value !== "object") return value;
    if (Array.isArray(value) || kindOf(value) === "Object") return value;
    throw new TypeError(`no column takes this ${kindOf(value)}`);
  };
})js";

std::chrono::nanoseconds time_busy() {
  timespec busy{};
  clock_gettime(CLOCK_THREAD_CPUTIME_ID, &busy);
  return std::chrono::seconds(busy.tv_sec) + std::chrono::nanoseconds(busy.tv_nsec);
}

}  // namespace

bool Value::append_text(std::string& out) const {
  std::size_t size = 0;
  const char* characters = JS_ToCStringLen(context_, &size, value_);
  if (characters == nullptr) return false;
  out.append(characters, size);
  JS_FreeCString(context_, characters);
  return true;
}

std::string Value::text() const {
  std::string text;
  if (!append_text(text)) JS_FreeValue(context_, JS_GetException(context_));
  return text;
}

Sandbox::Sandbox(Print print) : print_(std::move(print)) {
  JS_SetContextOpaque(context(), this);
  enter({});
  const std::string prelude(kPrelude);
  const Value set_up = own(JS_Eval(context(), prelude.c_str(), prelude.size(), "<prelude>", 0));
  if (auto replacer = call(set_up, own(JS_NewCFunction(context(), &Sandbox::print, "print", 1))))
    replacer_ = *std::move(replacer);
  JS_SetMemoryLimit(runtime_.get(), kMostMemory);
  JS_SetInterruptHandler(runtime_.get(), should_interrupt, this);
}

void Sandbox::enter(std::stop_token stop) {
  stop_ = std::move(stop);
  busy_at_entry_ = time_busy();
  JS_UpdateStackTop(runtime_.get());
}

Value Sandbox::string(std::string_view text) const {
  return own(JS_NewStringLen(context(), text.empty() ? "" : text.data(), text.size()));
}

Outcome<Value> Sandbox::compile(const std::string& code) {
  deadline_ = Clock::now() + kLongestCall;
  return check(JS_Eval(context(), code.c_str(), code.size(), "script", JS_EVAL_FLAG_COMPILE_ONLY));
}

Outcome<Value> Sandbox::run(Value compiled) {
  deadline_ = Clock::now() + kLongestCall;
  return check(JS_EvalFunction(context(), compiled.release()));
}

Outcome<Value> Sandbox::call(const Value& function, const Value& argument) {
  deadline_ = Clock::now() + kLongestCall;
  JSValue borrowed = argument.get();
  auto result = check(JS_Call(context(), function.get(), JS_UNDEFINED, 1, &borrowed));
  // A Promise swallows the interruption of its function.
  if (result && (is_out_of_time_ || stop_.stop_requested()))
    return check(JS_ThrowInternalError(context(), "interrupted"));
  return result;
}

Outcome<Value> Sandbox::to_json(const Value& value) {
  return check(JS_JSONStringify(context(), value.get(), replacer_.get(), JS_UNDEFINED));
}

Outcome<Value> Sandbox::evaluate(const std::string& code) {
  return compile(code).and_then([this](Value&& compiled) { return run(std::move(compiled)); });
}

Outcome<Value> Sandbox::check(JSValue value) {
  if (JS_IsException(value) != 0) return take_exception();
  return own(value);
}

std::unexpected<Fault> Sandbox::take_exception() {
  const Value thrown = own(JS_GetException(context()));
  // Describing it takes memory too.
  JS_SetMemoryLimit(runtime_.get(), 2 * kMostMemory);
  const bool is_error = JS_IsError(context(), thrown.get()) != 0;
  Fault fault{
      .message =
          is_error || JS_IsObject(thrown.get()) == 0
              ? thrown.text()
              : own(JS_JSONStringify(context(), thrown.get(), JS_UNDEFINED, JS_UNDEFINED)).text()};
  if (is_error)
    RE2::PartialMatch(thrown["stack"].text(), R"([( ]script:(\d+):(\d+))", &fault.line,
                      &fault.column);
  JS_SetMemoryLimit(runtime_.get(), kMostMemory);
  fault.message = on_one_line(fault.message.substr(0, kMessageBytesShown));
  if (std::exchange(is_out_of_time_, false)) {
    fault.message = fmt::format("it ran for over {} s", kLongestCall.count());
    fault.hint = "look for a loop that does not end";
  } else if (JS_IsNull(thrown.get()) != 0 || fault.message == "InternalError: out of memory") {
    // Without memory even for an Error, QuickJS throws null.
    fault.message = fmt::format("it needs over {} MiB of memory", kMostMemory >> 20U);
    fault.hint = "keep nothing from one row to the next, and look for a loop that does not end";
  } else if (!is_error) {
    fault.message = "it threw " + fault.message;
  }
  return std::unexpected(std::move(fault));
}

// A process that was frozen, or kept waiting by others, has not used its time.
int Sandbox::should_interrupt(JSRuntime* /*runtime*/, void* sandbox) {
  auto& self = *static_cast<Sandbox*>(sandbox);
  self.is_out_of_time_ =
      Clock::now() > self.deadline_ && time_busy() - self.busy_at_entry_ > kLongestCall;
  return static_cast<int>(self.is_out_of_time_ || self.stop_.stop_requested());
}

JSValue Sandbox::print(JSContext* context, JSValue /*self*/, int /*count*/, JSValue* arguments) {
  const auto& sandbox = *static_cast<const Sandbox*>(JS_GetContextOpaque(context));
  const std::string line = sandbox.own(JS_DupValue(context, *arguments)).text();
  if (sandbox.print_) sandbox.print_(on_one_line(line.substr(0, kMessageBytesShown)));
  return JS_UNDEFINED;
}

}  // namespace penstock::transforms::script
