#include "sinks/blackhole/blackhole_sink.h"

#include <utility>

namespace penstock::sinks {
namespace {

using engine::Commit;
using engine::SinkState;

class Discarder final : public engine::SinkWriter {
 public:
  Result<> commit(const Commit& /*commit*/, std::stop_token /*stop*/) override { return {}; }
  Result<bool> recover(const Commit& /*commit*/, std::stop_token /*stop*/) override {
    return false;
  }
};

// Stores no position.
class Blackhole final : public engine::Sink {
 public:
  explicit Blackhole(std::vector<std::string> key) : key_(std::move(key)) {}

  std::unique_ptr<Sink> for_shard(const engine::Shard& /*shard*/) const override {
    return std::make_unique<Blackhole>(key_);
  }
  Result<std::optional<SinkState>> check(bool /*clear_state*/, std::stop_token /*stop*/) override {
    return {};
  }
  Result<std::optional<SinkState>> open(const std::optional<engine::Clearing>& /*clearing*/,
                                        std::stop_token /*stop*/) override {
    return {};
  }
  Result<> store(const SinkState& /*state*/, std::stop_token /*stop*/) override { return {}; }
  std::vector<std::string> key() const override { return key_; }
  std::unique_ptr<engine::SinkWriter> writer(std::size_t /*index*/) override {
    return std::make_unique<Discarder>();
  }

 private:
  std::vector<std::string> key_;
};

}  // namespace

engine::SinkType blackhole_sink() {
  return {.name = "blackhole",
          .make = [](const engine::NodeContext& /*node*/, const engine::SinkInput& input) {
            return std::make_unique<Blackhole>(input.own_or_upstream_key());
          }};
}

}  // namespace penstock::sinks
