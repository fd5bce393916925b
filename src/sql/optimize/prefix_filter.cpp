#include "sql/optimize/prefix_filter.h"

#include <algorithm>

#include "base/text/address.h"
#include "base/text/lanes.h"
#include "sql/exec/scalar.h"

namespace penstock::sql {
namespace {

constexpr std::int64_t kRowsAhead = 32;

bool is_column(const Expr& expr) { return expr.kind == Expr::Kind::kColumn; }

inline std::string_view text_ahead(const Reader<std::string_view>& texts, const Selection& rows,
                                   std::int64_t index) {
  return texts[rows[std::min(index + kRowsAhead, rows.size() - 1)]];
}

// Drops the rows whose first kWidth characters differ from the prefix's. It does not branch on
// that, which would often be mispredicted.
Selection starting_like(std::string_view prefix, const Reader<std::string_view>& texts,
                        const Selection& rows) {
  const lanes::Characters start = lanes::load(&prefix.front());
  return rows.where([&](std::int64_t index) {
    __builtin_prefetch(text_ahead(texts, rows, index).data());
    const std::string_view text = texts[rows[index]];
    const lanes::Characters own = text.size() < lanes::kWidth ? ~start : lanes::load(&text.front());
    return !lanes::any(own ^ start);
  });
}

}  // namespace

std::optional<PrefixFilter> PrefixFilter::of(const Expr& condition) {
  if (!condition.is_call("=") && !condition.is_call("LIKE")) return std::nullopt;
  const Expr& left = *condition.arguments[0];
  const Expr& right = *condition.arguments[1];
  if (!is_text(left.type) || !is_text(right.type)) return std::nullopt;
  if (condition.is_call("=")) {
    return left.is_constant() ? of_first_piece(right, left) : of_first_piece(left, right);
  }
  const auto pattern = constant_of<std::string_view>(right);
  if (!is_column(left) || !pattern || !pattern->ends_with('%')) return std::nullopt;
  const std::string_view prefix = pattern->substr(0, pattern->size() - 1);
  if (prefix.find_first_of("%_\\") != std::string_view::npos) return std::nullopt;
  return PrefixFilter(left.column, prefix, std::nullopt);
}

std::optional<PrefixFilter> PrefixFilter::of_first_piece(const Expr& split, const Expr& wanted) {
  if (!split.is_call("split_index") || !is_column(*split.arguments[0])) return std::nullopt;
  const auto piece = constant_of<std::string_view>(wanted);
  const auto delimiter = constant_of<std::string_view>(*split.arguments[1]);
  if (!piece || !delimiter || delimiter->size() != 1 || piece->contains(*delimiter) ||
      address_in(*piece) || constant_of<std::int64_t>(*split.arguments[2]) != 0) {
    return std::nullopt;
  }
  return PrefixFilter(split.arguments[0]->column, *piece, delimiter->front());
}

Selection PrefixFilter::select(const Batch& batch, const Selection& rows) const {
  const Vector column(batch.rows->column(column_));
  const Reader<std::string_view> texts(column);
  const std::size_t size = prefix_.size();
  const Selection likely = size < lanes::kWidth ? rows : starting_like(prefix_, texts, rows);
  return likely.where([&](std::int64_t index) {
    __builtin_prefetch(text_ahead(texts, likely, index).substr(0, size).end());
    const std::string_view text = texts[likely[index]];
    return !texts.is_null(likely[index]) && lanes::equal(text.substr(0, size), prefix_) &&
           (!delimiter_ || text.size() == size || text[size] == *delimiter_);
  });
}

}  // namespace penstock::sql
