#pragma once

#include <memory>

namespace penstock::kafka {

template <auto kDestroy>
struct Destroyer {
  void operator()(auto* object) const { kDestroy(object); }
};

// One of librdkafka's objects, and the function that frees it.
template <class T, auto kDestroy>
using Owned = std::unique_ptr<T, Destroyer<kDestroy>>;

}  // namespace penstock::kafka
