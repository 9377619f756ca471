#include "core/tools/observer.h"

#include <cstddef>
#include <cstdint>

namespace cardless::tools {

uint32_t Observers::BitOf(Observer& observer) {
  for (size_t i = 0;; ++i) {
    Observer* tenant = nullptr;
    if (known_.at(i).compare_exchange_strong(tenant, &observer) ||
        tenant == &observer) {
      return uint32_t{1} << i;
    }
  }
}

void Observers::Attach(Observer& observer) { attached_ |= BitOf(observer); }

void Observers::Detach(Observer& observer) { attached_ &= ~BitOf(observer); }

}  // namespace cardless::tools
