#include "evm/cache/recorder.h"

#include <algorithm>
#include <utility>

namespace penstock::evm {
namespace {

constexpr std::int64_t kEntryBytes = std::int64_t{4} << 20U;
constexpr std::int64_t kFewestEntries = 8;  // In a cache that is small.
constexpr std::size_t kMostRewrittenBytes = std::size_t{512} << 10U;
// This sets the time between saves, which is what a kill loses.
constexpr std::size_t kRewrittenBytesPerSecond = std::size_t{32} << 10U;
constexpr std::size_t kMostSecondsUnsaved = 30;
// Each edit of a watchlist starts a reader, and a few new blocks are not worth a copy of the list.
constexpr std::size_t kLongScopeBytes = std::size_t{32} << 10U;
constexpr std::int64_t kBlocksWorthLongScope = 256;

}  // namespace

Recorder::~Recorder() { save(/*is_complete=*/true); }

void Recorder::go_back_to(std::int64_t first_block) {
  for (; !ends_.empty() && ends_.back().block >= first_block; has_changed_ = true) ends_.pop_back();
  body_.resize(ends_.empty() ? 0 : ends_.back().offset);
}

void Recorder::add(std::int64_t first_block, const Piece& piece, bool is_history) {
  if (ends_.empty() || ends_.back().block + 1 != first_block) {
    save(/*is_complete=*/true);
    key_.blocks.first = first_block;
  }
  pack_piece(body_, piece);
  ends_.push_back({piece.last_block, body_.size()});
  has_changed_ = true;
  has_history_ |= is_history;
  save_if_due();
}

void Recorder::rest() {
  if (has_history_) save(/*is_complete=*/body_.size() > kMostRewrittenBytes);
  has_history_ = false;
  save_if_due();
}

void Recorder::save_if_due() {
  const std::chrono::seconds wait(std::min(
      1 + ((scope_.size() + body_.size()) / kRewrittenBytesPerSecond), kMostSecondsUnsaved));
  if (std::ssize(body_) >= std::min(kEntryBytes, cache_.options().most_bytes / kFewestEntries) ||
      Clock::now() - saved_at_ >= wait) {
    save(/*is_complete=*/body_.size() > kMostRewrittenBytes);
  }
}

// What `penstock cache clear` has removed must not come back with the next save.
void Recorder::drop_if_cleared() {
  if (!saved_ || cache_.has(*saved_)) return;
  const std::int64_t last = std::exchange(saved_, std::nullopt)->blocks.last;
  const auto kept = std::ranges::upper_bound(ends_, last, {}, &End::block);
  if (kept == ends_.begin()) return;
  const End dropped = *std::prev(kept);
  ends_.erase(ends_.begin(), kept);
  for (End& end : ends_) end.offset -= dropped.offset;
  body_.erase(0, dropped.offset);
  key_.blocks.first = dropped.block + 1;
}

void Recorder::save(bool is_complete) {
  is_complete |= std::ssize(body_) >= cache_.options().most_bytes / kFewestEntries;
  std::string buffer;
  if (has_changed_) {
    if (writing_.valid()) buffer = writing_.get();
    drop_if_cleared();
  }
  if (!ends_.empty()) key_.blocks.last = ends_.back().block;
  const bool is_worth_it = has_history_ || saved_ || scope_.size() < kLongScopeBytes ||
                           key_.blocks.size() >= kBlocksWorthLongScope ||
                           body_.size() > scope_.size();
  if (has_changed_ && !ends_.empty() && is_worth_it) {
    if (is_complete) {
      std::swap(buffer, body_);
    } else {
      buffer = body_;
    }
    writing_ =
        std::async(std::launch::async, [this, key = key_, earlier = std::exchange(saved_, key_),
                                        body = std::move(buffer)]() mutable {
          cache_.write(key, scope_, body);
          if (earlier && earlier->path() != key.path()) cache_.remove(*earlier);
          return std::move(body);
        });
    has_changed_ = false;
    saved_at_ = Clock::now();
  }
  if (!is_complete) return;
  body_.clear();
  ends_.clear();
  saved_.reset();
  has_history_ = has_changed_ = false;
}

}  // namespace penstock::evm
