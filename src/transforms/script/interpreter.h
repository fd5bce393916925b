#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <string>
#include <vector>

#include <arrow/type_fwd.h>

#include "transforms/script/program.h"

namespace penstock::transforms::script {

// Calls a script's function with rows. For one thread at a time, which calls `enter` first.
class Interpreter {
 public:
  // What calls have returned, as JSON objects of the wanted columns.
  struct Output {
    std::string json;
    std::vector<std::size_t> sizes;
    std::vector<std::string> members;  // Of the first object, wanted or not.
  };

  // The schemas must outlive it.
  Interpreter(const Program& program, const arrow::Schema& given, const arrow::Schema& wanted,
              Sandbox::Print print);
  ~Interpreter();

  void enter(std::stop_token stop) { sandbox_.enter(std::move(stop)); }
  Outcome<> call(const arrow::RecordBatch& rows, std::int64_t row, Output& output);

 private:
  const std::vector<JSAtom>& names_of(const arrow::FieldVector& fields);
  // These four may give an exception. The type is that of `given_`, whose names are kept.
  JSValue value_of(const arrow::Array& column, std::int64_t row, const arrow::DataType& type);
  JSValue array_of(const arrow::Array& elements, const arrow::DataType& type);
  JSValue map_of(const arrow::StructArray& entries, const arrow::DataType& type);
  JSValue object_of(const arrow::FieldVector& fields, const arrow::ArrayVector& columns,
                    std::int64_t row);
  // Takes the value over. False after an exception.
  bool define(const Value& object, JSAtom name, JSValue value);

  Outcome<> add_row(const Value& row, Output& output);
  Outcome<> for_each_element(const Value& array,
                             const std::function<Outcome<>(const Value&)>& visit);
  Outcome<> write_object(const Value& object, const arrow::FieldVector& fields, std::string& out);
  Outcome<> write_value(const Value& value, const arrow::Field& field, std::string& out);

  const arrow::Schema& given_;
  const arrow::Schema& wanted_;
  Sandbox sandbox_;
  Outcome<Value> function_;
  JSClassID plain_class_;
  std::map<const arrow::FieldVector*, std::vector<JSAtom>> names_;
  std::string text_;  // Only to save allocations.
};

}  // namespace penstock::transforms::script
