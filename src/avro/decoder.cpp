#include "avro/decoder.h"

#include <algorithm>
#include <cmath>
#include <iterator>
#include <utility>

#include <arrow/type.h>
#include <fmt/format.h>

#include "avro/binary.h"
#include "base/text/hex.h"
#include "base/text/json.h"
#include "base/text/time.h"
#include "sql/numbers/rules.h"

namespace penstock::avro {
namespace {

using Kind = Schema::Kind;

constexpr std::size_t kMostJsonBytes = std::size_t{64} << 20U;
constexpr std::size_t kMostDecimalBytes = 1024;
constexpr int kMostDepth = 100;
// Beyond one for each byte. Only a null or an empty record takes none.
constexpr std::int64_t kSpareElements = 1000;

class Transcoder {
 public:
  Transcoder(std::string& out, std::size_t size)
      : out_(out),
        limit_(out.size() + kMostJsonBytes),
        elements_left_(static_cast<std::int64_t>(size) + kSpareElements) {}

  Result<> datum(std::string_view& in, const Schema& writer, const Schema* wanted, int depth) {
    if (out_.size() > limit_)
      return fail(fmt::format("it is over {} MiB as text", kMostJsonBytes >> 20U));
    if (depth > kMostDepth) return fail(fmt::format("it is nested over {} deep", kMostDepth));
    const Schema* reader = wanted != nullptr ? wanted->without_null() : nullptr;
    const Schema* alike = reader != nullptr && reader->kind == writer.kind ? reader : nullptr;
    switch (writer.kind) {
      case Kind::kNull:
        out_ += "null";
        return {};
      case Kind::kBoolean: {
        const char byte = TRY(read_fixed(in, 1)).front();
        if (byte != 0 && byte != 1) return fail("a boolean is neither 0 nor 1");
        out_ += byte == 1 ? "true" : "false";
        return {};
      }
      case Kind::kInt:
      case Kind::kLong:
        return integer(TRY(read_long(in)), writer);
      case Kind::kFloat: {
        const auto value = TRY(read_real<float>(in));
        return reader != nullptr && reader->kind == Kind::kDouble ? real<double>(value)
                                                                  : real(value);
      }
      case Kind::kDouble:
        return real(TRY(read_real<double>(in)));
      case Kind::kFixed:
        return bytes(TRY(read_fixed(in, writer.size)), writer, reader);
      case Kind::kBytes:
      case Kind::kString:
        return bytes(TRY(read_bytes(in)), writer, reader);
      case Kind::kEnum:
        append_json_string(out_, writer.symbols[TRY(choice(in, writer.symbols.size()))]);
        return {};
      case Kind::kUnion:
        return datum(in, *writer.members[TRY(choice(in, writer.members.size()))], reader,
                     depth + 1);
      case Kind::kRecord:
        return record(in, writer, alike, depth + 1);
      case Kind::kArray:
      case Kind::kMap:
        return elements(in, writer, alike != nullptr ? alike->members.front().get() : nullptr,
                        depth + 1);
    }
    std::unreachable();
  }

 private:
  static Result<std::size_t> choice(std::string_view& in, std::size_t count) {
    const std::int64_t index = TRY(read_long(in));
    if (index >= 0 && std::cmp_less(index, count)) return index;
    return fail(fmt::format("it picks number {} of {} branches or symbols", index, count));
  }

  Result<> integer(std::int64_t value, const Schema& writer) {
    if (writer.kind == Kind::kInt && !std::in_range<std::int32_t>(value))
      return fail("an int has over 32 bits");
    if (!writer.logical) {
      out_ += fmt::format_int(value).c_str();
      return {};
    }
    if (writer.nanos_per_tick > 0) {
      if (value < 0 || value >= kNanosPerDay / writer.nanos_per_tick)
        return fail("a time lies outside the day");
      value *= writer.nanos_per_tick;
    }
    TimeText(*writer.logical).append(out_ += '"', value);
    out_ += '"';
    return {};
  }

  template <class Real>
  Result<> real(Real value) {
    const std::string_view quote = std::isfinite(value) ? "" : "\"";
    fmt::format_to(std::back_inserter(out_), "{0}{1}{0}", quote, value);
    return {};
  }

  // Text and bytes may be read as each other.
  Result<> bytes(std::string_view value, const Schema& writer, const Schema* reader) {
    const bool wants_bytes = reader != nullptr && reader->kind == Kind::kBytes && !reader->logical;
    const bool wants_text = reader != nullptr && reader->kind == Kind::kString;
    if (writer.logical) {
      if (value.size() > kMostDecimalBytes) return fail("a decimal has too many digits");
      append_decimal(out_, value, sql::numbers::size_of(writer.logical).scale);
    } else if (writer.kind == Kind::kString ? !wants_bytes : wants_text) {
      append_json_string(out_, value);
    } else {
      append_hex(out_ += '"', bytes_of(value));
      out_ += '"';
    }
    return {};
  }

  Result<> record(std::string_view& in, const Schema& writer, const Schema* reader, int depth) {
    char separator = '{';
    const auto begin_member = [&](const std::string& name) {
      append_json_string(out_ += std::exchange(separator, ','), name);
      out_ += ':';
    };
    std::vector<bool> is_given(reader != nullptr ? reader->fields.size() : 0);
    for (const Field& field : writer.fields) {
      const Field* read = reader != nullptr ? reader->reader_of(field.name) : &field;
      const std::size_t end = out_.size();
      if (read != nullptr) begin_member(read->name);
      const bool is_resolved = reader != nullptr && read != nullptr;
      TRY(during(datum(in, *field.schema, is_resolved ? read->schema.get() : nullptr, depth),
                 [&] { return fmt::format("in '{}'", field.name); }));
      if (read == nullptr) out_.resize(end);
      if (is_resolved) is_given[read - reader->fields.data()] = true;
    }
    for (std::size_t i = 0; i < is_given.size(); ++i) {
      const Field& field = reader->fields[i];
      if (is_given[i] || !field.fallback) continue;
      begin_member(field.name);
      std::string_view fallback = *field.fallback;
      TRY(append_as_json(out_, fallback, *field.schema));
    }
    out_ += separator == '{' ? "{}" : "}";
    return {};
  }

  Result<> elements(std::string_view& in, const Schema& writer, const Schema* reader, int depth) {
    const bool is_map = writer.kind == Kind::kMap;
    out_ += is_map ? '{' : '[';
    std::string_view separator;
    while (std::int64_t count = TRY(read_long(in))) {
      if (count > elements_left_ || count < -elements_left_)
        return fail("an array or map has more elements than its bytes can hold");
      // A negative count is followed by the block's size.
      if (count < 0) TRY(read_long(in));
      elements_left_ -= count = std::abs(count);
      for (; count > 0; --count) {
        out_ += std::exchange(separator, ",");
        if (is_map) {
          append_json_string(out_, TRY(read_bytes(in)));
          out_ += ':';
        }
        TRY(datum(in, *writer.members.front(), reader, depth));
      }
    }
    out_ += is_map ? '}' : ']';
    return {};
  }

  std::string& out_;
  std::size_t limit_;
  std::int64_t elements_left_;
};

}  // namespace

Result<> append_as_json(std::string& out, std::string_view& in, const Schema& writer,
                        const Schema* reader) {
  return Transcoder(out, in.size()).datum(in, writer, reader, 0);
}

}  // namespace penstock::avro
