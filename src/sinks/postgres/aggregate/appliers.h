#pragma once

#include <memory>

#include "sinks/postgres/aggregate/layout.h"
#include "sinks/postgres/applier.h"
#include "sinks/postgres/rows/limit.h"
#include "sinks/postgres/writer_scope.h"

namespace penstock::sinks::pg::aggregate {

// What the two below have in common.
class AggregateApplier : public Applier {
 public:
  AggregateApplier(Layout layout, WriterScope scope) : layout_(std::move(layout)), scope_(scope) {}

  bool recover_from(const Error& /*rejection*/) final { return false; }
  Result<> check_table(Connection& connection, std::stop_token stop) const final {
    return check_types_unchanged(connection, layout_.table(), stop);
  }

 protected:
  const Layout& layout() const { return layout_; }
  const WriterScope& scope() const { return scope_; }

 private:
  Layout layout_;
  WriterScope scope_;
};

// For rows that only a reorg takes away. A group is the totals of its final rows together with a
// partial for each later block, so an undo drops partials and never subtracts.
std::unique_ptr<Applier> make_totals_applier(Layout layout, WriterScope scope);

// For Keeps::kRows. Sums follow each row that comes or goes, and the other measures are looked up
// among the rows, by an index. It must be the only writer of its process.
std::unique_ptr<Applier> make_rows_applier(Layout layout, WriterScope scope);

}  // namespace penstock::sinks::pg::aggregate
