#pragma once

#include <cstddef>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include <arrow/type_fwd.h>

#include "base/error.h"
#include "evm/abi/decoder.h"

namespace penstock::evm {

// The struct `params`: a typed field for each parameter name in any of an ABI's events.
class NamedParams {
 public:
  static constexpr std::size_t kMaxFields = 1000;

  static Result<NamedParams> of(std::span<const abi::Event> events);

  const std::shared_ptr<arrow::DataType>& type() const { return type_; }

  // Builds one column of such structs. For each value, a Status is much cheaper than a Result.
  class Builder {
   public:
    static Result<Builder> start(const NamedParams& layout, std::int64_t rows);

    // `event` is the one at `index` in the ABI, and `decoder` has just decoded a log of it.
    arrow::Status append(std::size_t index, const abi::Event& event, const abi::Decoder& decoder);
    arrow::Status append_null();
    Result<std::shared_ptr<arrow::Array>> finish();

   private:
    Builder(const NamedParams& layout, std::shared_ptr<arrow::ArrayBuilder> structs)
        : layout_(&layout), structs_(std::move(structs)) {}

    arrow::Status append_value(arrow::ArrayBuilder& column, const arrow::DataType& stored,
                               const abi::Parameter& parameter,
                               std::span<const abi::Value>& values);

    const NamedParams* layout_;
    std::shared_ptr<arrow::ArrayBuilder> structs_;
    std::string text_;
  };

 private:
  std::shared_ptr<arrow::DataType> type_;
  // By event, then by field: the parameter that fills it, or -1.
  std::vector<std::vector<int>> parameter_of_;
};

}  // namespace penstock::evm
