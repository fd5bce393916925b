#include "lookup/cached_keys.h"

#include <mutex>
#include <utility>

namespace penstock::lookup {

class CachedKeys::Snapshot final : public ValuedSnapshot {
 public:
  explicit Snapshot(CachedKeys& cached_keys)
      : cached_keys_(cached_keys), store_(cached_keys.store_) {
    const std::scoped_lock lock(cached_keys_.mutex_);
    contents_ = cached_keys_.contents_;
    cached_keys_.snapshots_.push_back(this);
  }
  Snapshot(const Snapshot&) = delete;
  Snapshot& operator=(const Snapshot&) = delete;

  ~Snapshot() override {
    const std::scoped_lock lock(cached_keys_.mutex_);
    std::erase(cached_keys_.snapshots_, this);
  }

  void note_change(const Contents& changed, const std::string& key, bool was_present,
                   std::string_view old_values) {
    if (&changed == contents_.get()) before_.try_emplace(key, was_present, std::string(old_values));
  }

  Result<> values(std::span<const std::string_view> keys, const TakeValues& take,
                  std::stop_token /*stop*/) override {
    const std::shared_lock lock(cached_keys_.mutex_);
    if (before_.empty()) {
      contents_->rows.find(keys, take);
      return {};
    }
    contents_->rows.find(keys, [&](std::size_t key, std::string_view now) {
      if (!before_.contains(keys[key])) take(key, now);
    });
    for (std::size_t key = 0; key < keys.size(); ++key) {
      const auto old = before_.find(keys[key]);
      if (old != before_.end() && old->second.was_present) take(key, old->second.values);
    }
    return {};
  }

  Result<std::vector<Presence>> find(std::span<const std::string_view> keys, Position earliest,
                                     std::stop_token stop) override {
    std::shared_lock lock(cached_keys_.mutex_);
    const std::vector<std::uint8_t> present = probe(keys);
    if (earliest <= cached_keys_.settled_) {
      lock.unlock();
      return find_among(store_, keys, present, earliest, stop);
    }
    std::vector<Presence> answers(keys.size());
    for (std::size_t i = 0; i < keys.size(); ++i) {
      if (present[i] != 0) answers[i].since = since(keys[i]);
    }
    return answers;
  }

  bool would_ask_for(std::span<const std::string_view> /*keys*/) const override { return false; }

 private:
  struct Before {
    bool was_present = false;
    std::string values;
  };

  std::vector<std::uint8_t> probe(std::span<const std::string_view> keys) const {
    std::vector<std::uint8_t> present = contents_->keys.contains(keys);
    if (before_.empty()) return present;
    for (std::size_t i = 0; i < keys.size(); ++i) {
      const auto changed = before_.find(keys[i]);
      if (changed != before_.end()) present[i] = changed->second.was_present ? 1 : 0;
    }
    return present;
  }

  Position since(std::string_view key) const {
    if (cached_keys_.found_at_.empty()) return Presence::kAlways;
    const auto recent = cached_keys_.found_at_.find(key);
    return recent == cached_keys_.found_at_.end() ? Presence::kAlways : recent->second;
  }

  CachedKeys& cached_keys_;
  StoreView store_;
  std::shared_ptr<const Contents> contents_;
  absl::flat_hash_map<std::string, Before> before_;  // The keys that have changed since.
};

std::unique_ptr<ValuedSnapshot> CachedKeys::view() { return std::make_unique<Snapshot>(*this); }

std::size_t CachedKeys::size() {
  const std::shared_lock lock(mutex_);
  return contents_->keys.size();
}

SomeKeys CachedKeys::keys_if_at_most(std::size_t most) {
  const std::shared_lock lock(mutex_);
  if (contents_->keys.size() > most) return std::nullopt;
  return contents_->keys.all();
}

void CachedKeys::apply(ChangeFeed::Update update) {
  // Declared before the lock, since freeing a large set takes a while.
  std::shared_ptr<Contents> other;
  if (update.everything) other = std::make_shared<Contents>(*std::move(update.everything));
  const std::scoped_lock lock(mutex_);
  if (other) contents_.swap(other);
  for (const KeyChange& each : update.changes) change(each);
}

void CachedKeys::apply(const TableCommit& filling, std::span<const KeyChange> outcome) {
  const std::scoped_lock lock(mutex_);
  if (filling.settled > settled_ || filling.undo_after) {
    settled_ = std::max(settled_, filling.settled);
    absl::erase_if(found_at_, [&](const auto& entry) {
      return entry.second <= settled_ || entry.second > filling.undo_after.value_or(entry.second);
    });
  }
  for (const KeyChange& each : outcome) {
    change(each);
    note_position(each);
  }
}

void CachedKeys::replace(const RecentKeys& recent) {
  const std::scoped_lock lock(mutex_);
  settled_ = recent.settled;
  found_at_.clear();
  for (const KeyChange& each : recent.keys) note_position(each);
}

void CachedKeys::change(const KeyChange& change) {
  const bool present = change.presence.is_present();
  auto& [keys, checksum, rows] = *contents_;
  const bool is_news = present ? keys.insert(change.key) : keys.erase(change.key);
  const auto old = rows.extract(change.key);
  if (old) {
    checksum -= old->hash;
  } else if (!is_news) {
    return;
  } else if (!present) {
    checksum -= change.hash;
  }
  if (present) checksum += change.hash;
  if (!change.values.empty()) rows[change.key] = {change.values, change.hash};
  const bool was_present = present != is_news;
  for (Snapshot* snapshot : snapshots_)
    snapshot->note_change(*contents_, change.key, was_present,
                          old ? std::string_view(old->values) : "");
}

void CachedKeys::note_position(const KeyChange& change) {
  if (change.presence.is_present() && change.presence.since > settled_) {
    found_at_.insert_or_assign(change.key, change.presence.since);
  } else {
    found_at_.erase(change.key);
  }
}

}  // namespace penstock::lookup
