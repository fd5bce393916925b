#include "lookup/join.h"

#include <algorithm>
#include <deque>
#include <utility>

#include <arrow/type.h>
#include <fmt/format.h>

#include "lookup/backfill/backfill.h"
#include "lookup/check_function.h"
#include "lookup/key_text.h"

namespace penstock::lookup {
namespace {

struct Pass {
  int number = 0;
};

// The values for one column of keys, so that a join's columns share one lookup.
class JoinedRows {
 public:
  Result<> find(DynamicTable& table, const sql::Invocation& call) {
    const sql::Vector& keys = call.arguments[0];
    const int pass = call.context.scratch<Pass>(nullptr).number;
    if (batch_ != call.batch.rows || pass_ != pass) *this = {};
    pass_ = pass;
    batch_ = call.batch.rows;
    places_.resize(call.batch.size());

    const sql::Reader<std::string_view> texts(keys);
    std::deque<std::string> normal_forms;
    std::vector<std::string_view> asked;
    std::vector<Place*> places;
    asked.reserve(call.size());
    places.reserve(call.size());
    for (std::int64_t row = 0; row < call.size(); ++row) {
      Place& place = places_[call.selection[row]];
      if (std::exchange(place.is_known, true) || texts.is_null(row)) continue;
      auto normal = normal_form(texts[row], table.options().ignore_case);
      asked.push_back(normal ? normal_forms.emplace_back(*std::move(normal)) : texts[row]);
      places.push_back(&place);
    }
    if (asked.empty()) return {};

    std::optional<std::string_view> repeated;
    const auto keep = [&](std::size_t key, std::string_view values) {
      if (values == kSeveralRows) repeated = asked[key];
      *places[key] = {bytes_.size(), static_cast<std::uint32_t>(values.size()), true};
      bytes_ += values;
    };
    auto& view = joined_view_in(call.context, table);
    const std::stop_token& stop = call.context.stop();
    if (!view) view = TRY(table.view(moment_of(call.context), stop));
    TRY(view->values(asked, keep, stop));
    if (repeated) return std::unexpected(repeated_key(*repeated).error().during(table.label()));
    if (table.backfill() == nullptr) return {};

    // A key that has been removed still counts for the blocks that it had.
    std::size_t missing = 0;
    for (std::size_t key = 0; key < asked.size(); ++key) {
      if (places[key]->size > 0) continue;
      asked[missing] = asked[key];
      places[missing++] = places[key];
    }
    if (missing == 0) return {};
    // If it went before the columns were declared, its rows must still not be lost.
    std::string nulls;
    for (std::size_t i = 0; i < table.columns().size(); ++i) pack(nulls, std::nullopt);
    for (std::size_t key = 0; key < missing && !table.backfill()->is_filled(); ++key)
      keep(key, nulls);
    return table.backfill()->last_values(std::span(asked).first(missing), keep, stop);
  }

  // Empty if the table has no row for it.
  std::string_view at(const sql::Invocation& call, std::int64_t row) const {
    const Place& place = places_[call.selection[row]];
    return std::string_view(bytes_).substr(place.begin, place.size);
  }

 private:
  struct Place {
    std::size_t begin = 0;
    std::uint32_t size = 0;
    bool is_known = false;
  };

  std::shared_ptr<arrow::RecordBatch> batch_;
  int pass_ = 0;
  std::vector<Place> places_;  // For each of its rows.
  std::string bytes_;
};

// Its address tells one join from the others.
struct OneJoin {
  std::shared_ptr<DynamicTable> table;

  Result<const JoinedRows*> rows(const sql::Invocation& call) const {
    auto& found = call.context.scratch<JoinedRows>(this);
    TRY(found.find(*table, call));
    return &found;
  }

  Result<sql::Vector> has_row(const sql::Invocation& call) const {
    const JoinedRows& found = *TRY(rows(call));
    sql::Writer<bool> result(call.type, call.size());
    for (std::int64_t row = 0; row < call.size(); ++row)
      result.append(!found.at(call, row).empty());
    return result.finish();
  }

  Result<sql::Vector> key(const sql::Invocation& call) const {
    const sql::Reader<std::string_view> keys(call.arguments[0]);
    sql::Writer<std::string_view> result(call.type, call.size());
    for (std::int64_t row = 0; row < call.size(); ++row) {
      keys.is_null(row) ? result.append_null()
                        : result.append(normalized(keys[row], table->options().ignore_case));
    }
    return result.finish();
  }

  Result<sql::Vector> column(std::size_t index, const sql::Invocation& call) const {
    const JoinedRows& found = *TRY(rows(call));
    sql::Writer<std::string_view> texts(arrow::utf8(), call.size());
    for (std::int64_t row = 0; row < call.size(); ++row) {
      const Value value = unpack(found.at(call, row), index);
      value ? texts.append(*value) : texts.append_null();
    }
    auto values = table->columns()[index].parse(TRY(texts.finish()), call);
    if (!values)
      values.error().hint =
          fmt::format("correct it in {}, or declare another type", table->label());
    return values;
  }
};

}  // namespace

std::unique_ptr<ValuedSnapshot>& joined_view_in(sql::EvalContext& context,
                                                const DynamicTable& table) {
  return context.scratch<std::unique_ptr<ValuedSnapshot>>(&table);
}

void forget_joined_rows(sql::EvalContext& context) { ++context.scratch<Pass>(nullptr).number; }

std::shared_ptr<const sql::Lookup> lookup_in(const std::shared_ptr<DynamicTable>& table) {
  const auto bind = [table] {
    const auto join = std::make_shared<const OneJoin>(table);
    sql::Lookup::Kernels kernels;
    kernels.columns.emplace_back(table->options().key_column,
                                 sql::Binding{arrow::utf8(), std::bind_front(&OneJoin::key, join)});
    for (const Column& column : table->columns()) {
      const std::size_t index = kernels.columns.size() - 1;
      kernels.columns.emplace_back(
          column.name, sql::Binding{column.type, std::bind_front(&OneJoin::column, join, index)});
    }
    if (!table->columns().empty()) kernels.has_row = std::bind_front(&OneJoin::has_row, join);
    return kernels;
  };
  return std::make_shared<const sql::Lookup>(bind);
}

}  // namespace penstock::lookup
