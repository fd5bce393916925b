#pragma once

#include <map>
#include <memory>
#include <stop_token>
#include <typeindex>
#include <utility>

namespace penstock::sql {

// What functions share while one source batch passes through the transforms. Used by one thread.
class EvalContext {
 public:
  EvalContext() = default;
  explicit EvalContext(std::stop_token stop) : stop_(std::move(stop)) {}

  const std::stop_token& stop() const { return stop_; }

  // `owner`'s T: value-initialised on first use, and destroyed with this context.
  template <class T>
  T& scratch(const void* owner) {
    auto& slot = slots_[{owner, typeid(T)}];
    if (!slot) slot = std::make_shared<T>();
    return *static_cast<T*>(slot.get());
  }

 private:
  std::stop_token stop_;
  std::map<std::pair<const void*, std::type_index>, std::shared_ptr<void>> slots_;
};

}  // namespace penstock::sql
