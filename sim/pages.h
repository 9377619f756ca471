#ifndef CARDLESS_SIM_PAGES_H_
#define CARDLESS_SIM_PAGES_H_

#include <cstddef>
#include <cstdint>
#include <memory>

#include "sim/bytes.h"

namespace cardless::sim {

inline constexpr int64_t kHugePage = 2 * kMiB;

// Address space that gets its pages, huge ones if possible, when first touched.
// Null if the host refuses.
std::shared_ptr<std::byte> MapPages(int64_t size);

}  // namespace cardless::sim

#endif  // CARDLESS_SIM_PAGES_H_
