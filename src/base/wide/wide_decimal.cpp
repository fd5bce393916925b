#include "base/wide/wide_decimal.h"

#include <string>

#include <arrow/array/array_binary.h>
#include <arrow/extension_type.h>
#include <fmt/format.h>

namespace penstock {
namespace {

class WideDecimalType final : public arrow::ExtensionType {
 public:
  explicit WideDecimalType(DecimalSize size) : ExtensionType(arrow::utf8()), size_(size) {}

  DecimalSize size() const { return size_; }

  std::string extension_name() const override {
    return fmt::format("penstock.decimal({},{})", size_.precision, size_.scale);
  }
  std::string Serialize() const override { return {}; }

  bool ExtensionEquals(const ExtensionType& other) const override {
    const std::optional<DecimalSize> theirs = wide_decimal_size(other);
    return theirs && theirs->precision == size_.precision && theirs->scale == size_.scale;
  }

  std::shared_ptr<arrow::Array> MakeArray(std::shared_ptr<arrow::ArrayData> data) const override {
    return std::make_shared<arrow::ExtensionArray>(data);
  }

  arrow::Result<std::shared_ptr<DataType>> Deserialize(
      std::shared_ptr<DataType> /*storage*/, const std::string& /*serialized*/) const override {
    return wide_decimal_type(size_);
  }

 private:
  DecimalSize size_;
};

}  // namespace

std::shared_ptr<arrow::DataType> wide_decimal_type(DecimalSize size) {
  return std::make_shared<WideDecimalType>(size);
}

std::optional<DecimalSize> wide_decimal_size(const arrow::DataType& type) {
  if (type.id() != arrow::Type::EXTENSION) return std::nullopt;
  const auto* wide = dynamic_cast<const WideDecimalType*>(&type);
  if (wide == nullptr) return std::nullopt;
  return wide->size();
}

std::string_view wide_decimal_text(const arrow::Array& array, std::int64_t row) {
  const arrow::Array& storage = *static_cast<const arrow::ExtensionArray&>(array).storage();
  return static_cast<const arrow::StringArray&>(storage).GetView(row);
}

}  // namespace penstock
