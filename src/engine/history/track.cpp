#include "engine/history/track.h"

#include <algorithm>
#include <utility>

namespace penstock::engine {

const HistoryStyle& Track::style_of(const Recipient& recipient) const {
  const auto is_its = [&](const RunningSink* sink) {
    return &sink->node() == &recipient.sink->node();
  };
  return *(*std::ranges::find_if(sinks, is_its))->history_style();
}

Result<Recipient> Track::recipient(std::shared_ptr<WriterSet> sink, std::size_t writer) const {
  WriterStats stats = sink->queues()[writer].stats();
  Cursor cursor = stats.checkpoint.at(source.name);
  // A sink may stand past the blocks that it may have, as where it began. Without a hash, history
  // reaches only what is final.
  if (const Emit emit = sink->node().emit;
      emit.is_delayed() && !cursor.is_final() &&
      (emit.is_finalized || source.source->newest_unit_seen(emit) < cursor.through.unit)) {
    cursor.anchor.clear();
  }
  Receipt receipt = TRY(Receipt::of(cursor));
  if (!receipt.paid.contains(backfill().id())) {
    return std::unexpected(
        Error{.message = sink->node().label() + " has lost its record of history",
              .retry = Retry::kResume});
  }
  return Recipient{std::move(sink), writer, std::move(stats), std::move(cursor),
                   std::move(receipt)};
}

Result<std::vector<Recipient>> Track::recipients() const {
  std::vector<Recipient> all;
  for (const RunningSink* sink : sinks) {
    const auto writers = sink->writers();
    for (std::size_t i = 0; i < writers->queues().size(); ++i)
      all.push_back(TRY(recipient(writers, i)));
  }
  return all;
}

}  // namespace penstock::engine
