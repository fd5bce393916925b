#pragma once

#include <cstdint>
#include <random>
#include <stdexcept>
#include <string_view>

namespace penstock::engine::simulation {

// All the chance of one schedule.
class Dice {
 public:
  explicit Dice(std::uint64_t seed = 0) : random_(seed) {}

  std::int64_t between(std::int64_t least, std::int64_t most) {
    return least + static_cast<std::int64_t>(random_() % (most - least + 1));
  }
  bool one_in(int times) { return between(1, times) == 1; }
  auto& one_of(auto& all) { return *std::next(all.begin(), between(0, std::ssize(all) - 1)); }

 private:
  std::mt19937_64 random_;
};

inline void require(bool holds, std::string_view what) {
  if (!holds) throw std::logic_error(std::string(what));
}

}  // namespace penstock::engine::simulation
