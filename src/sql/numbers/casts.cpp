#include <cmath>
#include <string>
#include <string_view>

#include <arrow/type.h>
#include <fmt/format.h>

#include "base/text/text.h"
#include "sql/exec/scalar.h"
#include "sql/exec/text_forms.h"
#include "sql/numbers/columns.h"
#include "sql/numbers/exact.h"
#include "sql/numbers/rules.h"

namespace penstock::sql::numbers {
namespace {

std::unexpected<Error> bad_value(const Invocation& call, std::int64_t row) {
  const NumberReader reader(call.arguments[0]);
  std::string shown;
  if (is_text(call.arguments[0].type())) {
    shown = fmt::format("'{:.100}'", reader.text(row));
  } else {
    reader.append_text(shown, row);
  }
  const char* hint = is_wide(call.type)
                         ? "it takes whole numbers within its range, in decimal digits; "
                           "TRY_CAST(... AS DECIMAL(78, 0)) gives NULL for bad text"
                         : "TRY_CAST gives NULL for a value that does not convert";
  return call.fail_at(row,
                      {fmt::format("cannot convert {} to {}", shown, type_name(call.type)), hint});
}

// `convert` appends the row's value, or returns false.
template <class Convert>
Result<Vector> convert_rows(const Invocation& call, OnBadValue policy, Convert convert) {
  const NumberReader in(call.arguments[0]);
  NumberWriter out(call.type, call.size());
  for (std::int64_t row = 0; row < call.size(); ++row) {
    if (!in.is_null(row)) {
      if (convert(in, row, out)) continue;
      if (policy == OnBadValue::kFail) return bad_value(call, row);
    }
    out.append_null();
  }
  return out.finish();
}

bool append_written(std::string_view text, int scale, NumberWriter& out) {
  const auto written = WrittenDecimal::parse(text);
  const auto value = written ? written->at_scale(scale) : std::nullopt;
  return value && out.append_exact(*value);
}

Result<Vector> from_text(const Invocation& call, OnBadValue policy) {
  const Type& to = call.type;
  if (is_floating(to)) {
    const bool narrow = !is_double(to);
    return convert_rows(call, policy,
                        [narrow](const NumberReader& in, std::int64_t row, NumberWriter& out) {
                          const std::optional<double> value =
                              narrow ? std::optional<double>(float_from_text(in.text(row)))
                                     : double_from_text(in.text(row));
                          if (value) out.append_real(*value);
                          return value.has_value();
                        });
  }
  if (is_integer(to) || is_wide(to)) {
    const bool small = is_integer(to);
    return convert_rows(call, policy,
                        [small](const NumberReader& in, std::int64_t row, NumberWriter& out) {
                          const std::string_view text = in.text(row);
                          if (const auto value = small ? integer_from_text(text) : std::nullopt)
                            return out.append_integer(*value);
                          return text.find_first_of(".eE") == std::string_view::npos &&
                                 append_written(text, 0, out);
                        });
  }
  const int scale = size_of(to).scale;
  const bool takes_exponent = is_big(to);
  return convert_rows(
      call, policy, [=](const NumberReader& in, std::int64_t row, NumberWriter& out) {
        const std::string_view text = trim(in.text(row));
        return (takes_exponent || text.find_first_of("eE") == std::string_view::npos) &&
               append_written(text, scale, out);
      });
}

Result<Vector> from_floating(const Invocation& call, OnBadValue policy) {
  const int scale = size_of(call.type).scale;
  if (is_big(call.type)) {
    return convert_rows(call, policy,
                        [scale](const NumberReader& in, std::int64_t row, NumberWriter& out) {
                          std::string shortest;
                          in.append_text(shortest, row);
                          return append_written(shortest, scale, out);
                        });
  }
  const bool whole = is_integer(call.type);
  const auto factor = real_power_of_ten<double>(scale);
  mpz_class exact;
  return convert_rows(
      call, policy, [&](const NumberReader& in, std::int64_t row, NumberWriter& out) {
        const double value = whole ? std::trunc(in.real(row)) : std::round(in.real(row) * factor);
        if (!std::isfinite(value)) return false;
        exact = value;
        return out.append_exact(exact);
      });
}

Result<Vector> to_number(const Invocation& call, OnBadValue policy) {
  const Type& from = call.arguments[0].type();
  const Type& to = call.type;
  if (is_text(from)) return from_text(call, policy);
  if (is_floating(to)) {
    // By way of DOUBLE, a large integer would be rounded twice.
    const bool direct = is_integer(from) && !is_double(to);
    return convert_rows(
        call, policy, [direct](const NumberReader& in, std::int64_t row, NumberWriter& out) {
          out.append_real(direct ? static_cast<float>(in.integer(row)) : in.real(row));
          return true;
        });
  }
  if (is_floating(from)) return from_floating(call, policy);
  if (is_integer(to) && (is_integer(from) || is_boolean(from))) {
    return convert_rows(call, policy,
                        [](const NumberReader& in, std::int64_t row, NumberWriter& out) {
                          return out.append_integer(in.integer(row));
                        });
  }
  ScaledReader values(call.arguments[0], size_of(to).scale,
                      is_integer(to) ? Rounding::kTowardZero : Rounding::kHalfAway);
  return convert_rows(call, policy, [&](const NumberReader&, std::int64_t row, NumberWriter& out) {
    return out.append_exact(values[row]);
  });
}

Result<Vector> to_text(const Invocation& call) {
  const NumberReader in(call.arguments[0]);
  Writer<std::string_view> out(call.type, call.size());
  for (std::int64_t row = 0; row < call.size(); ++row) {
    if (in.is_null(row)) {
      out.append_null();
    } else {
      in.append_text(out.text(), row);
      out.end_text();
    }
  }
  return out.finish();
}

Result<Vector> to_boolean(const Invocation& call) {
  const NumberReader in(call.arguments[0]);
  return write_rows<bool>(call, [&](std::int64_t row) -> std::optional<bool> {
    if (in.is_null(row)) return std::nullopt;
    return in.real(row) != 0;
  });
}

}  // namespace

std::optional<Binding> bind_own_cast(const Type& from, const Type& to, OnBadValue policy) {
  const auto is_plain = [](const Type& type) { return is_integer(type) || is_floating(type); };
  if (is_text(to)) return Binding{to, to_text};
  if (is_boolean(to) && is_plain(from)) return Binding{to, to_boolean};
  if (is_number(to) && (is_number(from) || is_text(from) || (is_boolean(from) && is_plain(to)))) {
    return Binding{to, [policy](const Invocation& call) { return to_number(call, policy); }};
  }
  return std::nullopt;
}

}  // namespace penstock::sql::numbers
