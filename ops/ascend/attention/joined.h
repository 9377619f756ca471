// Concatenates strings at compile time, so that overloads can share the long
// parts of their signatures and size rules.

#ifndef CARDLESS_OPS_ASCEND_ATTENTION_JOINED_H_
#define CARDLESS_OPS_ASCEND_ATTENTION_JOINED_H_

#include <array>
#include <cstddef>

#include "core/plugin/target.h"

namespace cardless {
inline namespace CARDLESS_ISA {

template <const auto&... kParts>
inline constexpr auto kJoinedCharacters = [] {
  std::array<char, (sizeof kParts + ...)> text = {};
  size_t size = 0;
  for (const char* part : {static_cast<const char*>(kParts)...}) {
    while (*part != 0) text[size++] = *part++;
  }
  return text;
}();

// The concatenation of `kParts`, each of which is a constexpr array of char.
template <const auto&... kParts>
inline constexpr const char* kJoined = kJoinedCharacters<kParts...>.data();

}  // namespace CARDLESS_ISA
}  // namespace cardless

#endif  // CARDLESS_OPS_ASCEND_ATTENTION_JOINED_H_
