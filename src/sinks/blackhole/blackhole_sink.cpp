#include "sinks/blackhole/blackhole_sink.h"

#include <utility>

namespace penstock::sinks {
namespace {

using connector::Commit;
using connector::SinkState;

class Discarder final : public connector::SinkWriter {
 public:
  Result<> commit(const Commit& /*commit*/, std::stop_token /*stop*/) override { return {}; }
  Result<bool> recover(const Commit& /*commit*/, std::stop_token /*stop*/) override {
    return false;
  }
};

// Stores no position.
class Blackhole final : public connector::Sink {
 public:
  explicit Blackhole(std::vector<std::string> key) : key_(std::move(key)) {}

  std::unique_ptr<Sink> for_shard(const connector::Shard& /*shard*/) const override {
    return std::make_unique<Blackhole>(key_);
  }
  Result<std::optional<SinkState>> check(bool /*clear_state*/, std::stop_token /*stop*/) override {
    return {};
  }
  Result<std::optional<SinkState>> open(const std::optional<connector::Clearing>& /*clearing*/,
                                        std::stop_token /*stop*/) override {
    return {};
  }
  Result<> store(const SinkState& /*state*/, std::stop_token /*stop*/) override { return {}; }
  std::vector<std::string> key() const override { return key_; }
  std::unique_ptr<connector::SinkWriter> writer(std::size_t /*index*/) override {
    return std::make_unique<Discarder>();
  }

 private:
  std::vector<std::string> key_;
};

}  // namespace

connector::SinkType blackhole_sink() {
  return {.name = "blackhole",
          .make = [](const connector::NodeContext& /*node*/, const connector::SinkInput& input) {
            return std::make_unique<Blackhole>(input.own_or_upstream_key());
          }};
}

}  // namespace penstock::sinks
