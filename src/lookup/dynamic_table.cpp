#include "lookup/dynamic_table.h"

#include <utility>

#include <fmt/format.h>

#include "lookup/backfill/backfill.h"
#include "lookup/cache.h"

namespace penstock::lookup {

DynamicTable::DynamicTable(std::string name, std::unique_ptr<Store> store, Options options,
                           const Log& log, std::shared_ptr<Backfill> backfill)
    : name_(std::move(name)),
      store_(std::move(store)),
      options_(std::move(options)),
      backfill_(std::move(backfill)) {
  if (!options_.refresh_interval) return;
  cache_ =
      std::make_unique<Cache>(*store_, *options_.refresh_interval, options_.may_lag, label(), log);
}

DynamicTable::~DynamicTable() = default;

std::string DynamicTable::label() const { return fmt::format("dynamic table '{}'", name_); }

Result<> DynamicTable::check(std::stop_token stop) {
  TRY(store_->check(stop));
  return backfill_ ? backfill_->check(stop) : Result<>();
}

Result<> DynamicTable::adopt(const std::string& pipeline, std::stop_token stop) {
  TRY(store_->adopt(pipeline, stop));
  return backfill_ ? backfill_->adopt(pipeline, stop) : Result<>();
}

void DynamicTable::fill_for_rebuild() {
  is_filled_for_rebuild_ = true;
  has_passed_ = nullptr;
}

void DynamicTable::follow(std::function<Result<>(Position)> has_passed) {
  has_passed_ = std::move(has_passed);
  // Only the store knows where the other process has found each key.
  cache_.reset();
  options_.refresh_interval.reset();
}

Result<> DynamicTable::load(std::stop_token stop) {
  return cache_ ? cache_->load(stop) : Result<>();
}

Result<std::unique_ptr<ValuedSnapshot>> DynamicTable::view(Moment as_of, std::stop_token stop) {
  if (cache_) return cache_->view(as_of, stop);
  return std::make_unique<StoreView>(*store_);
}

Result<SomeKeys> DynamicTable::keys_if_at_most(std::size_t most, Moment as_of,
                                               std::stop_token stop) {
  return cache_ ? cache_->keys_if_at_most(most, as_of, stop) : store_->keys_if_at_most(most, stop);
}

Result<> DynamicTable::fill(const TableCommit& filling, std::stop_token stop) {
  if (cache_) return cache_->fill(filling, stop);
  TRY(store_->fill(filling, stop));
  return {};
}

Result<std::int64_t> DynamicTable::count(std::stop_token stop) {
  return cache_ ? static_cast<std::int64_t>(cache_->size()) : store_->count(stop);
}

std::optional<std::chrono::milliseconds> DynamicTable::cache_age() const {
  return cache_ ? std::optional(cache_->age()) : std::nullopt;
}

std::optional<std::chrono::seconds> DynamicTable::staleness() const {
  return cache_ ? cache_->staleness() : std::nullopt;
}

}  // namespace penstock::lookup
