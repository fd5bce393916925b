#pragma once

// Turns a C++ function of one row's values into a kernel.
//
// Parameters are of the types that Reader takes. A NULL argument gives NULL without a call. The
// function returns a value (for text, std::string_view or std::string), a std::optional of one if
// it can be NULL, or a Result of either if it can fail. To build text without allocating, it takes
// `std::string& out` first, appends to that and returns nothing.

#include <cstddef>
#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <string_view>
#include <type_traits>
#include <utility>

#include "sql/expr.h"
#include "sql/function.h"

namespace penstock::sql {
namespace detail {

template <class T>
struct Stored : std::type_identity<T> {};
template <>
struct Stored<void> : std::type_identity<std::string_view> {};
template <>
struct Stored<std::string> : std::type_identity<std::string_view> {};
template <class T>
struct Stored<std::optional<T>> : Stored<T> {};
template <class T>
struct Stored<Result<T>> : Stored<T> {};

template <class T>
Type type_of() {
  if constexpr (std::is_same_v<T, bool>) {
    return arrow::boolean();
  } else if constexpr (std::is_same_v<T, std::int32_t>) {
    return arrow::int32();
  } else if constexpr (std::is_same_v<T, std::int64_t>) {
    return arrow::int64();
  } else if constexpr (std::is_same_v<T, double>) {
    return arrow::float64();
  } else {
    static_assert(std::is_same_v<T, std::string_view>, "state the SQL types and use row_kernel");
    return arrow::utf8();
  }
}

template <class T, class Value>
void put(Writer<T>& writer, const Value& value) {
  if constexpr (requires { value.has_value(); }) {
    if (value) {
      writer.append(*value);
    } else {
      writer.append_null();
    }
  } else {
    writer.append(value);
  }
}

template <class Returned, class... Parameters>
struct RowLoop {
  using Output = Stored<Returned>::type;

  static bool expect(Call& call) { return call.expect({type_of<Parameters>()...}); }

  template <class Fn>
  static Result<Vector> run(const Fn& function, const Invocation& call) {
    return [&]<std::size_t... Index>(std::index_sequence<Index...>) {
      return loop(function, call, Reader<Parameters>(call.arguments[Index])...);
    }(std::index_sequence_for<Parameters...>{});
  }

  template <class Fn>
  static Result<Vector> loop(const Fn& function, const Invocation& call,
                             const Reader<Parameters>... readers) {
    const std::int64_t size = call.size();
    Writer<Output> writer(call.type, size);
    for (std::int64_t row = 0; row < size; ++row) {
      if ((readers.is_null(row) || ...)) {
        writer.append_null();
      } else if constexpr (std::is_void_v<Returned>) {
        function(writer.text(), readers[row]...);
        writer.end_text();
      } else if constexpr (requires(Returned result) { result.error(); }) {
        auto result = function(readers[row]...);
        if (!result) return call.fail_at(row, std::move(result).error());
        put(writer, *result);
      } else {
        put(writer, function(readers[row]...));
      }
    }
    return writer.finish();
  }
};

template <class Returned, class... Parameters>
RowLoop<Returned, std::remove_cvref_t<Parameters>...> loop_for(
    std::function<Returned(Parameters...)>);
template <class... Parameters>
RowLoop<void, std::remove_cvref_t<Parameters>...> loop_for(
    std::function<void(std::string&, Parameters...)>);

template <class Fn>
using LoopFor = decltype(loop_for(std::function(std::declval<Fn>())));

}  // namespace detail

// The value, if it is known before any row is, and is not NULL. T is as for Reader.
template <class T>
std::optional<T> constant_of(const Expr& expr) {
  if (!expr.is_constant() || expr.value.is_null(0)) return std::nullopt;
  return Reader<T>(expr.value)[0];
}

// For a kernel that reads its arguments itself. `value_at` is given each row's number, and returns
// a T, a std::optional of one or a Result of either.
template <class T, class ValueAt>
Result<Vector> write_rows(const Invocation& call, ValueAt value_at) {
  Writer<T> writer(call.type, call.size());
  for (std::int64_t row = 0; row < call.size(); ++row) {
    auto result = value_at(row);
    if constexpr (requires { result.error(); }) {
      if (!result) return call.fail_at(row, std::move(result).error());
      detail::put(writer, *result);
    } else {
      detail::put(writer, result);
    }
  }
  return writer.finish();
}

// For a binder that has settled the types itself, or has compiled something for `function`.
template <class Fn>
Kernel row_kernel(Fn function) {
  return [function = std::move(function)](const Invocation& call) {
    return detail::LoopFor<Fn>::run(function, call);
  };
}

// Binds `call` to `function`, whose C++ types give the SQL types.
template <class Fn>
std::optional<Binding> bind_scalar(Call& call, Fn function) {
  using Loop = detail::LoopFor<Fn>;
  if (!Loop::expect(call)) return std::nullopt;
  return Binding{detail::type_of<typename Loop::Output>(), row_kernel(std::move(function))};
}

// The whole binder of a function that has one signature.
template <class Fn>
BindFunction scalar(Fn function) {
  return [function = std::move(function)](Call& call) { return bind_scalar(call, function); };
}

}  // namespace penstock::sql
