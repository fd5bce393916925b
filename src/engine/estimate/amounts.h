#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <utility>

namespace penstock::engine {

// What some blocks take and give. Each amount has a kind and a name.
class Amounts {
 public:
  enum class Kind : std::uint8_t {
    kBlocks,
    kSeconds,     // Of reading and of the transforms.
    kCalls,       // By method.
    kReplyBytes,  // Likewise.
    kRows,        // By node. Those of a dynamic table are its new keys.
    kRowBytes,    // By sink.
  };

  void add(Kind kind, std::string name, double amount) {
    amounts_[kind][std::move(name)] += amount;
  }

  void add(const Amounts& other, double factor = 1) {
    for (const auto& [kind, named] : other.amounts_) {
      for (const auto& [name, amount] : named) add(kind, name, factor * amount);
    }
  }

  std::map<std::string, double> by_name(Kind kind) const {
    const auto found = amounts_.find(kind);
    return found == amounts_.end() ? std::map<std::string, double>() : found->second;
  }

  double of(Kind kind, const std::string& name) const { return by_name(kind)[name]; }

  double total(Kind kind) const {
    double sum = 0;
    for (const auto& [name, amount] : by_name(kind)) sum += amount;
    return sum;
  }

 private:
  std::map<Kind, std::map<std::string, double>> amounts_;
};

}  // namespace penstock::engine
