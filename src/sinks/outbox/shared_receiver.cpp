#include "sinks/outbox/shared_receiver.h"

#include <condition_variable>
#include <mutex>
#include <utility>

namespace penstock::sinks::outbox {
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

class SharedSender final : public Sender {
 public:
  SharedSender(std::unique_ptr<Sender> sender, Turns& turns)
      : sender_(std::move(sender)), turns_(turns) {}

  Result<> send(const Chunk& chunk, std::stop_token stop) override {
    return turns_.take(/*is_alone=*/false, stop, [&] { return sender_->send(chunk, stop); });
  }

 private:
  std::unique_ptr<Sender> sender_;
  Turns& turns_;
};

class SharedReceiver final : public Receiver {
 public:
  explicit SharedReceiver(std::unique_ptr<Receiver> receiver) : receiver_(std::move(receiver)) {}

  Result<> check(std::stop_token stop) override {
    return turns_.take(/*is_alone=*/true, stop, [&] { return receiver_->check(stop); });
  }
  Result<Incarnation> prepare(std::stop_token stop) override {
    return turns_.take(/*is_alone=*/true, stop, [&] { return receiver_->prepare(stop); });
  }
  Result<bool> has_rows(const std::string& shard, std::stop_token stop) override {
    return turns_.take(/*is_alone=*/false, stop, [&] { return receiver_->has_rows(shard, stop); });
  }
  std::unique_ptr<Sender> sender() override {
    const std::scoped_lock lock(making_);
    return std::make_unique<SharedSender>(receiver_->sender(), turns_);
  }

 private:
  std::unique_ptr<Receiver> receiver_;
  std::mutex making_;
  Turns turns_;
};

}  // namespace

std::shared_ptr<Receiver> shared_among_shards(std::unique_ptr<Receiver> receiver) {
  return std::make_shared<SharedReceiver>(std::move(receiver));
}

}  // namespace penstock::sinks::outbox
