#include "engine/forgetful_sink.h"

#include <utility>

namespace penstock::engine {
namespace {

using Consume = std::function<Result<>(const Commit&)>;

class ForgetfulWriter final : public SinkWriter {
 public:
  explicit ForgetfulWriter(Consume consume) : consume_(std::move(consume)) {}

  Result<> commit(const Commit& commit, std::stop_token /*stop*/) override {
    return consume_(commit);
  }
  Result<bool> recover(const Commit& /*commit*/, std::stop_token /*stop*/) override {
    return false;
  }

 private:
  Consume consume_;
};

class ForgetfulSink final : public Sink {
 public:
  ForgetfulSink(std::vector<std::string> key, Consume consume)
      : key_(std::move(key)), consume_(std::move(consume)) {}

  Result<std::optional<SinkState>> check(bool /*clear_state*/, std::stop_token /*stop*/) override {
    return {};
  }
  Result<std::optional<SinkState>> open(const std::optional<Clearing>& /*clearing*/,
                                        std::stop_token /*stop*/) override {
    return {};
  }
  Result<> store(const SinkState& /*state*/, std::stop_token /*stop*/) override { return {}; }
  std::vector<std::string> key() const override { return key_; }
  std::unique_ptr<SinkWriter> writer(std::size_t /*index*/) override {
    return std::make_unique<ForgetfulWriter>(consume_);
  }

 private:
  std::vector<std::string> key_;
  Consume consume_;
};

}  // namespace

std::unique_ptr<Sink> forgetful_sink(std::vector<std::string> key, Consume consume) {
  return std::make_unique<ForgetfulSink>(std::move(key), std::move(consume));
}

}  // namespace penstock::engine
