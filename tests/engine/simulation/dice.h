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

  int between(int least, int most) {
    return least + static_cast<int>(random_() % static_cast<std::uint64_t>(most - least + 1));
  }
  bool one_in(int times) { return between(1, times) == 1; }
  auto& one_of(auto& all) { return *std::next(all.begin(), between(0, int(all.size()) - 1)); }

 private:
  std::mt19937_64 random_;
};

inline void require(bool holds, std::string_view what) {
  if (!holds) throw std::logic_error(std::string(what));
}

}  // namespace penstock::engine::simulation
