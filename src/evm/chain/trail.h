#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace penstock::evm {

// Short digests of the hashes of some blocks of one fork. Stored with a position, they show where
// another fork left it, although the node has forgotten the blocks.
class Trail {
 public:
  static constexpr std::size_t kMaxMarks = 256;

  struct Mark {
    std::int64_t block = -1;
    std::uint32_t digest = 0;

    static Mark of(std::int64_t block, std::string_view hash);
    bool operator==(const Mark&) const = default;
  };

  // The form described in docs/stored-formats.md. Anything else gives an empty trail, which is
  // safe.
  static Trail parse(std::string_view text);
  std::string text() const;

  // Keeps the mark that it has for that block, if any.
  void add(std::int64_t block, std::string_view hash);
  std::optional<Mark> last_before(std::int64_t block) const;
  // What a position at `block` needs: the newest mark that is final, and the newest `most` after
  // it.
  Trail behind(std::int64_t block, std::int64_t final_block, std::size_t most = kMaxMarks) const;

  bool operator==(const Trail&) const = default;

 private:
  std::vector<Mark> marks_;  // Ascending.
};

}  // namespace penstock::evm
