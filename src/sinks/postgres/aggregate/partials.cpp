#include "sinks/postgres/aggregate/partials.h"

#include <algorithm>
#include <cmath>
#include <numeric>
#include <ranges>
#include <utility>

#include <absl/container/flat_hash_map.h>
#include <arrow/array/array_binary.h>
#include <fmt/format.h>

#include "base/text/text.h"
#include "connector/operation.h"
#include "connector/routing.h"
#include "sinks/postgres/rows/rejection.h"
#include "sql/nested/gather.h"
#include "sql/nested/order.h"
#include "sql/numbers/columns.h"
#include "sql/numbers/rules.h"

namespace penstock::sinks::pg::aggregate {
namespace {

namespace numbers = sql::numbers;

constexpr std::size_t kMostShownBytes = 100;

auto runs_of_one_batch(Changes changes) {
  return changes |
         std::views::chunk_by([](auto& one, auto& next) { return one.batch == next.batch; });
}

const arrow::ArrayData& data_of(const Output& output, const Change& change) {
  return *change.batch->rows->column_data()[output.input->input_index];
}

bool is_null(const Output& output, const Change& change) {
  return output.input && data_of(output, change).IsNull(change.row);
}

// Exact, and so the same in any order.
struct Sum {
  mpz_class value;
  int scale = -1;  // Until it has a value.

  void add(const mpz_class& more, int its_scale) {
    if (its_scale > scale && scale >= 0) value *= numbers::power_of_ten(its_scale - scale);
    scale = std::max({scale, its_scale, 0});
    if (its_scale == scale) {
      value += more;
    } else {
      value += more * numbers::power_of_ten(scale - its_scale);
    }
  }

  bool add(std::string_view text) {
    constexpr std::int64_t kMostPlaces = 1000;
    const auto written = numbers::WrittenDecimal::parse(trim(text));
    if (!written || written->places() > kMostPlaces) return false;
    const int places = static_cast<int>(written->places());
    const auto more = written->at_scale(places);
    if (more) add(*more, places);
    return more.has_value();
  }
};

// As Postgres orders them: NaN is the greatest, whatever its sign.
bool is_less(const Output& output, const Change& left, const Change& right) {
  const arrow::ArrayData& one = data_of(output, left);
  const arrow::ArrayData& other = data_of(output, right);
  const auto real = [](const arrow::ArrayData& data, std::int32_t row) -> double {
    return data.type->id() == arrow::Type::FLOAT ? data.GetValues<float>(1)[row]
                                                 : data.GetValues<double>(1)[row];
  };
  if (!sql::is_floating(one.type)) return sql::nested::compare(one, left.row, other, right.row) < 0;
  const double first = real(one, left.row);
  const double second = real(other, right.row);
  return !std::isnan(first) && (std::isnan(second) || first < second);
}

// Rows that share a position keep the order that the SQL gave them.
std::string place_in_chain(const Change& change) {
  const auto& positions = change.batch->positions;
  const auto first = std::ranges::lower_bound(positions, change.position());
  return fmt::format("{{{},{},{}}}", first->unit, first->index,
                     change.row - (first - positions.begin()));
}

void add_texts(Incoming& columns, const std::string& name, const std::vector<std::string>& texts) {
  columns.add(name, std::vector<std::string_view>(texts.begin(), texts.end()));
}

// Folds the changes into as many partials as `slots` number.
class Folder {
 public:
  Folder(const Spec& spec, Changes changes, std::span<const std::size_t> slots, std::size_t count)
      : spec_(spec), changes_(changes), slots_(slots), count_(count) {}

  Result<Partials> fold() const {
    Partials partials{.last_rows = pick([](const Change& next, const Change& held) {
                        return next.position() >= held.position();
                      })};
    const std::vector<Change>& lasts = partials.last_rows;
    Incoming& columns = partials.columns;
    columns.add_places(lasts, routes_of(lasts, spec_.routing_key()));
    for (const auto& [i, group] : std::views::enumerate(spec_.groups)) {
      if (group.input) columns.add(fmt::format("k{}", i), *group.input, lasts);
    }
    std::string pattern;
    for (const Change& row : lasts) {
      pattern.clear();
      for (const Output& group : spec_.groups) pattern += is_null(group, row) ? 't' : 'f';
      partials.null_patterns.insert(pattern);
    }

    std::vector<Change> firsts;
    const auto add_places = [&](const std::string& name, const std::vector<Change>& rows) {
      add_texts(columns, name, {std::from_range, rows | std::views::transform(place_in_chain)});
    };
    if (spec_.has(Function::kFirst)) {
      firsts = pick([](auto& next, auto& held) { return next.position() < held.position(); });
      add_places("first_at", firsts);
    }
    if (spec_.has(Function::kLast)) add_places("last_at", lasts);

    for (const auto& [i, measure] : std::views::enumerate(spec_.measures)) {
      const std::string name = fmt::format("v{}", i);
      if (measure.function == Function::kCount) {
        columns.add(name, counts(measure));
      } else if (measure.function == Function::kSum) {
        add_texts(columns, name, TRY(sums(measure)));
      } else if (measure.is_extreme()) {
        columns.add(name, *measure.input, extremes(measure));
      } else {
        columns.add(name, *measure.input, measure.function == Function::kFirst ? firsts : lasts);
      }
    }
    return partials;
  }

  // A value for each slot. The changes are of one batch.
  Result<sql::ArrayPtr> column(const Output& output, bool is_group) const {
    if (!is_group && output.function == Function::kCount)
      return sql::nested::bigint_array(counts(output));
    if (!is_group && output.function == Function::kSum) return as_numbers(TRY(sums(output)));
    const auto is_nearer_the_end = [&](const Change& next, const Change& held) {
      return (next.position() < held.position()) == (output.function == Function::kFirst);
    };
    sql::nested::Slots rows;
    for (const Change& each : output.is_extreme() ? extremes(output) : pick(is_nearer_the_end))
      rows.push_back(each.row);
    return sql::nested::gather(changes_.front().batch->rows->column(output.input->input_index),
                               rows);
  }

 private:
  static Result<sql::ArrayPtr> as_numbers(const std::vector<std::string>& texts) {
    const std::vector values(std::from_range,
                             texts | std::views::transform(numbers::WrittenDecimal::parse));
    int scale = 0;
    for (const auto& value : values)
      scale = std::max(scale, value ? static_cast<int>(value->places()) : 0);
    numbers::NumberWriter writer(numbers::decimal_type({kMaxWideDecimalDigits, scale}),
                                 std::ssize(values));
    for (const auto& value : values) {
      if (!value) {
        writer.append_null();
      } else if (const auto exact = value->at_scale(scale);
                 !exact || !writer.append_exact(*exact)) {
        return fail(fmt::format("a sum has over {} digits", kMaxWideDecimalDigits));
      }
    }
    return TRY(writer.finish()).array();
  }

  std::vector<Change> pick(auto replaces) const {
    std::vector<Change> held(count_);
    for (const auto& [change, slot] : std::views::zip(changes_, slots_)) {
      if (held[slot].batch == nullptr || replaces(change, held[slot])) held[slot] = change;
    }
    return held;
  }

  std::vector<Change> extremes(const Output& measure) const {
    return pick([&](const Change& next, const Change& held) {
      if (is_null(measure, next) || is_null(measure, held)) return is_null(measure, held);
      return measure.function == Function::kMin ? is_less(measure, next, held)
                                                : is_less(measure, held, next);
    });
  }

  std::vector<std::int64_t> counts(const Output& measure) const {
    std::vector<std::int64_t> totals(count_);
    for (const auto& [change, slot] : std::views::zip(changes_, slots_))
      totals[slot] += is_null(measure, change) ? 0 : 1;
    return totals;
  }

  // Empty for NULL. A floating number counts as the decimal that it prints as.
  Result<std::vector<std::string>> sums(const Output& measure) const {
    const sql::Type& type = measure.input->input_type;
    const bool is_text = sql::is_text(type);
    const bool is_exact = !is_text && !sql::is_floating(type);
    std::vector<Sum> totals(count_);
    mpz_class value;
    std::string text;
    auto slot = slots_.begin();
    for (const Changes run : runs_of_one_batch(changes_)) {
      const sql::Vector values(run.front().batch->rows->column(measure.input->input_index));
      const numbers::NumberReader reader(values);
      for (const Change& change : run) {
        Sum& total = totals[*slot++];
        if (reader.is_null(change.row)) continue;
        if (is_exact) {
          reader.exact(change.row, value);
          total.add(value, reader.scale());
          continue;
        }
        text = is_text ? reader.text(change.row) : "";
        if (!is_text) reader.append_text(text, change.row);
        if (total.add(text)) continue;
        return reject(fmt::format("the column '{}' is {:?}, which cannot be added to a sum",
                                  measure.input->name, text.substr(0, kMostShownBytes)),
                      "convert it, or make it NULL, in SQL");
      }
    }
    std::vector<std::string> texts(count_);
    for (const auto& [total, out] : std::views::zip(totals, texts)) {
      if (total.scale >= 0) numbers::append_scaled(out, total.value, total.scale);
    }
    return texts;
  }

  const Spec& spec_;
  Changes changes_;
  std::span<const std::size_t> slots_;
  std::size_t count_;
};

}  // namespace

Result<> check_are_inserts(Changes changes) {
  std::optional<connector::OperationReader> operations;
  const Batch* batch = nullptr;
  for (const Change& change : changes) {
    if (std::exchange(batch, change.batch) != change.batch) operations.emplace(*batch->rows);
    const char operation = operations->at(change.row);
    if (operation == 'i') continue;
    return reject(fmt::format("_gs_op is '{}', and without a key no total can tell which row is "
                              "meant",
                              operation),
                  "give the sink a 'primary_key', and truncate its table");
  }
  return {};
}

Result<Partials> partials_by_block(const Spec& spec, Changes changes,
                                   const connector::Checkpoint& floor) {
  std::vector<std::string> names = spec.group_key;
  // Each value then goes to Postgres, which compares them.
  for (const Output& measure : spec.measures) {
    if (!measure.keeps_order) names.push_back(measure.input->name);
  }
  absl::flat_hash_map<std::string, std::size_t> slot_of;
  std::vector<std::size_t> slots;
  slots.reserve(changes.size());
  std::string of_block;
  for (const Changes run : runs_of_one_batch(changes)) {
    const Batch& batch = *run.front().batch;
    const Position final = floor.at(batch.stream).through;
    connector::KeyReader keys(*batch.rows, names);
    for (const Change& change : run) {
      std::string_view key = keys.key(change.row);
      // Clean text has no NUL.
      if (change.position() > final)
        key = of_block = fmt::format("{}{}{} {}", key, '\0', change.position().unit, batch.stream);
      slots.push_back(slot_of.try_emplace(key, slot_of.size()).first->second);
    }
  }

  // In the order of the table's index, its pages are visited once.
  std::vector<std::pair<std::string_view, std::size_t>> sorted(slot_of.begin(), slot_of.end());
  std::ranges::sort(sorted);
  std::vector<std::size_t> ranks(sorted.size());
  for (std::size_t rank = 0; rank < sorted.size(); ++rank) ranks[sorted[rank].second] = rank;
  for (std::size_t& slot : slots) slot = ranks[slot];
  return Folder(spec, changes, slots, sorted.size()).fold();
}

Result<Partials> partial_for_each(const Spec& spec, Changes changes) {
  std::vector<std::size_t> slots(changes.size());
  std::ranges::iota(slots, 0);
  return Folder(spec, changes, slots, slots.size()).fold();
}

Result<std::shared_ptr<arrow::RecordBatch>> totals_of(const Spec& spec, Changes changes) {
  const KeyGroups groups = group_by_key(changes, spec.group_key);
  std::vector<std::size_t> slots(changes.size());
  for (const auto& [slot, members] : std::views::enumerate(groups)) {
    for (const std::size_t member : members) slots[member] = static_cast<std::size_t>(slot);
  }
  const Folder folder(spec, changes, slots, groups.size());
  arrow::FieldVector fields;
  arrow::ArrayVector columns;
  for (const bool is_group : {true, false}) {
    for (const Output& output : is_group ? spec.groups : spec.measures) {
      if (output.name.empty() || (is_group && !output.input)) continue;
      columns.push_back(changes.empty() ? std::make_shared<arrow::NullArray>(0)
                                        : TRY(folder.column(output, is_group)));
      fields.push_back(arrow::field(output.name, columns.back()->type()));
    }
  }
  return arrow::RecordBatch::Make(arrow::schema(std::move(fields)), std::ssize(groups),
                                  std::move(columns));
}

}  // namespace penstock::sinks::pg::aggregate
