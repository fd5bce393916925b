#pragma once

#include <chrono>
#include <cstddef>
#include <functional>
#include <memory>
#include <span>
#include <stop_token>
#include <string>
#include <string_view>
#include <utility>

#include <quickjs/quickjs.h>

#include "base/error.h"

namespace penstock::transforms::script {

inline constexpr std::chrono::seconds kLongestCall{5};
inline constexpr std::size_t kMostMemory = std::size_t{128} << 20U;

// Owns one reference to a value. It must not outlive its sandbox.
class Value {
 public:
  Value(JSContext* context, JSValue value) : context_(context), value_(value) {}
  Value(Value&& other) noexcept : context_(other.context_), value_(other.release()) {}
  Value& operator=(Value&& other) noexcept {
    std::swap(context_, other.context_);
    std::swap(value_, other.value_);
    return *this;
  }
  ~Value() { JS_FreeValue(context_, value_); }

  JSValue get() const { return value_; }
  JSValue release() { return std::exchange(value_, JS_UNDEFINED); }
  Value operator[](const char* name) const {
    return {context_, JS_GetPropertyStr(context_, value_, name)};
  }
  // As String() gives it. False if that throws.
  bool append_text(std::string& out) const;
  // Empty if that throws.
  std::string text() const;

 private:
  JSContext* context_;
  JSValue value_;
};

// What ended some JavaScript. Its line and column count from 1, and are 0 if they are not known.
struct Fault {
  std::string message;
  std::string hint;
  int line = 0;
  int column = 0;
};

template <class T = void>
using Outcome = std::expected<T, Fault>;

// A QuickJS runtime with the language's own objects and `console`, and no way out. For one thread
// at a time, which calls `enter` first.
class Sandbox {
 public:
  using Print = std::function<void(std::string_view)>;

  explicit Sandbox(Print print = {});
  Sandbox(const Sandbox&) = delete;
  Sandbox& operator=(const Sandbox&) = delete;

  void enter(std::stop_token stop);
  JSContext* context() const { return context_.get(); }
  Value own(JSValue value) const { return {context_.get(), value}; }
  Value string(std::string_view text) const;

  // Each of these three gets the whole time limit, which runs on until the next.
  Outcome<Value> compile(const std::string& code);
  Outcome<Value> run(Value compiled);
  Outcome<Value> call(const Value& function, const Value& argument);
  Outcome<Value> evaluate(const std::string& code);
  Outcome<Value> to_json(const Value& value);

  // The value, unless it stands for an exception.
  Outcome<Value> check(JSValue value);
  std::unexpected<Fault> take_exception();

 private:
  using Clock = std::chrono::steady_clock;

  static int should_interrupt(JSRuntime* runtime, void* sandbox);
  static JSValue print(JSContext* context, JSValue self, int count, JSValue* arguments);

  std::unique_ptr<JSRuntime, decltype(&JS_FreeRuntime)> runtime_{JS_NewRuntime(), JS_FreeRuntime};
  std::unique_ptr<JSContext, decltype(&JS_FreeContext)> context_{JS_NewContext(runtime_.get()),
                                                                 JS_FreeContext};
  Value replacer_ = own(JS_UNDEFINED);
  Print print_;
  std::stop_token stop_;
  Clock::time_point deadline_;
  std::chrono::nanoseconds busy_at_entry_{};
  bool is_out_of_time_ = false;
};

}  // namespace penstock::transforms::script
