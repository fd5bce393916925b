#pragma once

#include <cstddef>
#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "base/error.h"

namespace penstock::evm::abi {

inline constexpr std::size_t kWordBytes = 32;
inline constexpr int kMaxTypeDepth = 32;

struct Parameter;

// A Solidity type.
struct Type {
  enum class Kind : std::uint8_t {
    kUnsigned,
    kSigned,
    kAddress,
    kBool,
    kFixedBytes,
    kBytes,
    kString,
    kArray,
    kTuple,
  };

  Kind kind = Kind::kTuple;
  std::string canonical;  // As in a signature: "(address,uint256)[]".
  // Bits of a number, bytes of kFixedBytes, or elements of an array (0 if it is dynamic).
  std::size_t size = 0;
  std::size_t decimals = 0;        // Of a fixed-point number.
  std::vector<Parameter> members;  // A tuple's, or an array's one element.

  bool is_dynamic = false;
  std::size_t head_bytes = kWordBytes;  // What it takes in the enclosing value.
  int depth = 1;

  // An elementary type such as "uint" or "bytes32".
  static Result<Type> named(std::string_view name);
  static Result<Type> tuple(std::vector<Parameter> members);
  // Applies array suffixes such as "[3][]".
  Result<Type> with_suffixes(std::string_view suffixes) &&;

  bool is_number() const { return kind == Kind::kUnsigned || kind == Kind::kSigned; }
  bool is_one_word() const { return kind < Kind::kBytes; }
};

struct Parameter {
  std::string name;  // May be empty.
  Type type;
  bool indexed = false;

  // An indexed string, bytes, array or tuple leaves only its hash in the log.
  bool is_hashed() const { return indexed && !type.is_one_word(); }
};

struct Event {
  std::string name;
  std::vector<Parameter> parameters;
  bool anonymous = false;

  // "Transfer(address,address,uint256)", whose hash is the first topic.
  std::string signature() const;
};

struct Function {
  std::string name;
  std::vector<Parameter> inputs;
  std::vector<Parameter> outputs;

  // "balanceOf(address)", whose hash begins with the selector.
  std::string signature() const;
};

}  // namespace penstock::evm::abi
