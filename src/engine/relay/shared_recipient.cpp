#include "engine/relay/shared_recipient.h"

#include <condition_variable>
#include <mutex>
#include <utility>

namespace penstock::engine::relay {
namespace {

// A lock for many senders or one preparer, whose waits can be stopped. A preparer goes first.
class Turns {
 public:
  template <class Work>
  auto take(bool is_alone, std::stop_token stop, Work work) -> decltype(work()) {
    std::unique_lock lock(mutex_);
    if (!changed_.wait(lock, stop, [&] { return !is_reserved_; })) return stopped();
    is_reserved_ = is_alone;
    const bool may_go = !is_alone || changed_.wait(lock, stop, [&] { return at_work_ == 0; });
    ++at_work_;
    lock.unlock();
    auto result = may_go ? work() : stopped();
    lock.lock();
    --at_work_;
    if (is_alone) is_reserved_ = false;
    changed_.notify_all();
    return result;
  }

 private:
  std::mutex mutex_;
  std::condition_variable_any changed_;
  bool is_reserved_ = false;
  int at_work_ = 0;
};

class SharedCourier final : public Courier {
 public:
  SharedCourier(std::unique_ptr<Courier> courier, Turns& turns)
      : courier_(std::move(courier)), turns_(turns) {}

  Result<> send(const Parcel& parcel, std::stop_token stop) override {
    return turns_.take(/*is_alone=*/false, stop, [&] { return courier_->send(parcel, stop); });
  }

 private:
  std::unique_ptr<Courier> courier_;
  Turns& turns_;
};

class SharedRecipient final : public Recipient {
 public:
  explicit SharedRecipient(std::unique_ptr<Recipient> recipient)
      : recipient_(std::move(recipient)) {}

  Result<> check(std::stop_token stop) override {
    return turns_.take(/*is_alone=*/true, stop, [&] { return recipient_->check(stop); });
  }
  Result<Incarnation> prepare(std::stop_token stop) override {
    return turns_.take(/*is_alone=*/true, stop, [&] { return recipient_->prepare(stop); });
  }
  std::unique_ptr<Courier> courier() override {
    const std::scoped_lock lock(making_);
    return std::make_unique<SharedCourier>(recipient_->courier(), turns_);
  }

 private:
  std::unique_ptr<Recipient> recipient_;
  std::mutex making_;
  Turns turns_;
};

}  // namespace

std::shared_ptr<Recipient> shared_among_shards(std::unique_ptr<Recipient> recipient) {
  return std::make_shared<SharedRecipient>(std::move(recipient));
}

}  // namespace penstock::engine::relay
