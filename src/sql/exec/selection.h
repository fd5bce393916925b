#pragma once

#include <cstdint>
#include <memory>
#include <utility>
#include <vector>

#include "sql/exec/vector.h"

namespace penstock::sql {

// Some rows of a batch, in ascending order. Cheap to copy.
class Selection {
 public:
  // The first `size` rows.
  explicit Selection(std::int64_t size) : size_(size) {}
  explicit Selection(std::vector<std::int32_t> rows)
      : size_(std::ssize(rows)),
        rows_(std::make_shared<const std::vector<std::int32_t>>(std::move(rows))) {}

  std::int64_t size() const { return size_; }
  bool empty() const { return size_ == 0; }
  // The batch's number for the selected row `index`.
  std::int32_t operator[](std::int64_t index) const {
    return rows_ ? (*rows_)[index] : static_cast<std::int32_t>(index);
  }
  // Null if the selection is the first size() rows.
  const RowNumbers& rows() const { return rows_; }

  // The rows for whose index `keep` is true. It is called once for each, in order.
  template <class Keep>
  Selection where(Keep keep) const {
    std::vector<std::int32_t> kept(size_);
    std::int64_t count = 0;
    for (std::int64_t index = 0; index < size_; ++index) {
      kept[count] = (*this)[index];
      count += keep(index) ? 1 : 0;
    }
    if (count == size_) return *this;
    kept.resize(count);
    return Selection(std::move(kept));
  }

  Selection without(const Selection& subset) const {
    if (subset.empty()) return *this;
    std::int64_t next = 0;
    return where([&](std::int64_t index) {
      const bool removed = next < subset.size() && subset[next] == (*this)[index];
      next += removed ? 1 : 0;
      return !removed;
    });
  }

 private:
  std::int64_t size_;
  RowNumbers rows_;
};

}  // namespace penstock::sql
