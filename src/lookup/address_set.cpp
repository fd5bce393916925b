#include "lookup/address_set.h"

#include <bit>
#include <cstdlib>
#include <new>
#include <utility>

#include <absl/hash/hash.h>
#include <sys/mman.h>

namespace penstock::lookup {
namespace {

std::uint16_t mark_of(std::uint64_t hash) { return 1U << (hash % 16); }

}  // namespace

std::uint64_t hash_of(const Address& address) {
  return absl::HashOf(address.head, address.middle, address.tail);
}

void AddressSet::Bucket::set(unsigned slot, const Address& address) {
  heads[slot] = address.head;
  middles[slot] = address.middle;
  tails[slot] = address.tail;
}

// Without branches, since which slot matches cannot be predicted.
unsigned AddressSet::Bucket::matches(const Address& address) const {
  const auto match = [&](unsigned slot) {
    const std::uint64_t difference = (heads[slot] ^ address.head) |
                                     (middles[slot] ^ address.middle) |
                                     (tails[slot] ^ address.tail);
    return static_cast<unsigned>(difference == 0) << slot;
  };
  return (match(0) | match(1) | match(2)) & ((1U << size) - 1);
}

[[gnu::flatten]] bool AddressSet::contains(const Address& address, std::uint64_t hash) const {
  std::size_t index = home_of(hash);
  // After many changes, every bucket of a small set may have been passed.
  for (std::size_t left = count_; left > 0; --left, index = after(index)) {
    if (bucket(index).matches(address) != 0) return true;
    if ((bucket(index).marks & mark_of(hash)) == 0) break;
  }
  return false;
}

bool AddressSet::insert(const Address& address, std::uint64_t hash) {
  if (contains(address, hash)) return false;
  // A small set can afford the room that keeps its searches short.
  const std::size_t eighths_full = count_ < kBucketsPerPage ? 6 : 7;
  if (8 * size_ >= eighths_full * count_ * Bucket::kSlots) grow_to(count_ + (count_ / 2) + 1);
  place(address, hash);
  ++size_;
  return true;
}

bool AddressSet::erase(const Address& address, std::uint64_t hash) {
  if (!contains(address, hash)) return false;
  std::size_t index = home_of(hash);
  for (; bucket(index).matches(address) == 0; index = after(index)) {
    if (--bucket(index).passed == 0) bucket(index).marks = 0;
  }
  Bucket& found = bucket(index);
  found.set(std::countr_zero(found.matches(address)), found.get(found.size - 1));
  --found.size;
  --size_;
  return true;
}

void AddressSet::reserve_page() {
  if (count_ < kBucketsPerPage) grow_to(kBucketsPerPage);
}

void AddressSet::for_each(const std::function<void(const Address&)>& visit) const {
  for (std::size_t index = 0; index < count_; ++index) {
    for (unsigned slot = 0; slot < bucket(index).size; ++slot) visit(bucket(index).get(slot));
  }
}

void AddressSet::place(const Address& address, std::uint64_t hash) {
  std::size_t index = home_of(hash);
  for (; bucket(index).size == Bucket::kSlots; index = after(index)) {
    ++bucket(index).passed;
    bucket(index).marks |= mark_of(hash);
  }
  bucket(index).set(bucket(index).size++, address);
}

void AddressSet::grow_to(std::size_t count) {
  AddressSet grown;
  grown.allocate(count);
  for_each([&](const Address& address) { grown.place(address, hash_of(address)); });
  grown.size_ = size_;
  *this = std::move(grown);
}

// With small pages, finding a bucket's page would take as long as reading the bucket.
void AddressSet::allocate(std::size_t count) {
  const std::size_t bytes = count * sizeof(Bucket);
  const bool is_large = count >= kBucketsPerPage;
  void* memory = nullptr;
  if (posix_memalign(&memory, is_large ? kHugePageBytes : alignof(Bucket), bytes) != 0) {
    throw std::bad_alloc();
  }
  if (is_large) madvise(memory, bytes, MADV_HUGEPAGE);  // Only advice, which may be refused.
  buckets_.reset(static_cast<Bucket*>(memory));
  std::uninitialized_value_construct_n(buckets_.get(), count);
  count_ = count;
}

void AddressSet::Free::operator()(Bucket* buckets) const { std::free(buckets); }

}  // namespace penstock::lookup
