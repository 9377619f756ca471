#include "core/launch/isa.h"

namespace cardless::launch {

const IsaCap& CapOf(CardlessFeatures features) {
  const IsaCap* best = &IsaCaps().front();
  for (const IsaCap& cap : IsaCaps()) {
    if ((features & cap.required) == cap.required) best = &cap;
  }
  return *best;
}

}  // namespace cardless::launch
