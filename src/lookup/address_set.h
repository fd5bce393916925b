#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>

namespace penstock::lookup {

// The 20 bytes of an address, in order.
struct Address {
  std::uint64_t head = 0;
  std::uint64_t middle = 0;
  std::uint32_t tail = 0;

  bool operator==(const Address&) const = default;
};

// Differs from run to run, so nobody can choose addresses that collide.
std::uint64_t hash_of(const Address& address);

// A hash set in which a lookup mostly reads one or two adjacent cache lines, known ahead.
// `hash` is always hash_of(address), of which the set uses the low half.
class AddressSet {
 public:
  // This many addresses take one huge page, at 26 bytes each, and 7% more still fit.
  static constexpr std::size_t kPageful = 80'000;

  AddressSet() { allocate(1); }

  // Each returns whether the set changed.
  bool insert(const Address& address, std::uint64_t hash);
  bool erase(const Address& address, std::uint64_t hash);
  void reserve_page();

  void prefetch(std::uint64_t hash) const {
    const Bucket* home = &bucket(home_of(hash));
    __builtin_prefetch(home);
    __builtin_prefetch(home + 1);
  }
  bool contains(const Address& address, std::uint64_t hash) const;
  std::size_t size() const { return size_; }
  void for_each(const std::function<void(const Address&)>& visit) const;

 private:
  // An address lies in the first bucket, from its home on, that had room when it came.
  struct alignas(64) Bucket {
    static constexpr unsigned kSlots = 3;

    std::array<std::uint64_t, kSlots> heads{};
    std::array<std::uint64_t, kSlots> middles{};
    std::array<std::uint32_t, kSlots> tails{};
    std::uint16_t size : 2 = 0;
    std::uint16_t passed : 14 = 0;  // How many addresses found it full, and lie further on.
    std::uint16_t marks = 0;        // Has the mark of each of those, so most searches can end here.

    Address get(unsigned slot) const { return {heads[slot], middles[slot], tails[slot]}; }
    void set(unsigned slot, const Address& address);
    unsigned matches(const Address& address) const;  // A bit for each slot.
  };
  struct Free {
    void operator()(Bucket* buckets) const;
  };

  static constexpr std::size_t kHugePageBytes = std::size_t{2} << 20U;
  static constexpr std::size_t kBucketsPerPage = kHugePageBytes / sizeof(Bucket);

  Bucket& bucket(std::size_t index) const { return buckets_.get()[index]; }
  std::size_t home_of(std::uint64_t hash) const { return ((hash & 0xffff'ffffU) * count_) >> 32U; }
  std::size_t after(std::size_t index) const { return index + 1 == count_ ? 0 : index + 1; }
  void allocate(std::size_t count);
  void grow_to(std::size_t count);
  void place(const Address& address, std::uint64_t hash);

  std::unique_ptr<Bucket, Free> buckets_;
  std::size_t count_ = 0;  // Of buckets.
  std::size_t size_ = 0;
};

}  // namespace penstock::lookup
