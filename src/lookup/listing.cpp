#include "lookup/listing.h"

#include <utility>

namespace penstock::lookup {
namespace {

class LimitedView final : public TableSnapshot {
 public:
  LimitedView(const Listing& listing, std::unique_ptr<TableSnapshot> table)
      : listing_(listing), table_(std::move(table)) {}

  Result<std::vector<Presence>> find(std::span<const std::string_view> keys, Position earliest,
                                     std::stop_token stop) override {
    return find_among(*table_, keys, listed(keys), earliest, stop);
  }

  // Asking ahead for the neighbouring checks costs little, since few keys are listed.
  bool would_ask_for(std::span<const std::string_view> keys) const override {
    return table_->would_ask_for(keys);
  }

 private:
  std::vector<std::uint8_t> listed(std::span<const std::string_view> keys) const {
    std::vector<std::uint8_t> flags;
    flags.reserve(keys.size());
    for (const std::string_view key : keys) flags.push_back(listing_.contains(key) ? 1 : 0);
    return flags;
  }

  const Listing& listing_;
  std::unique_ptr<TableSnapshot> table_;
};

}  // namespace

std::unique_ptr<TableSnapshot> limited_to(const Listing& listing,
                                          std::unique_ptr<TableSnapshot> view) {
  return std::make_unique<LimitedView>(listing, std::move(view));
}

}  // namespace penstock::lookup
