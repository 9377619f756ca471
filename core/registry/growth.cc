#include "core/registry/growth.h"

#include <map>
#include <utility>

#include "absl/base/no_destructor.h"
#include "core/plugin/dtype.h"
#include "sim/mutex.h"

namespace cardless::registry {
namespace {

sim::Mutex mutex;

auto& Copies() ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex) {
  static absl::NoDestructor<std::map<const CardlessFormula*, CardlessFormula>>
      copies;
  return *copies;
}

// A formula cannot take a dtype for whose lane type it has no loop.
CardlessFormula WithoutAbsentLoops(CardlessFormula formula) {
  const std::pair<Dtype, CardlessLoop> loops[] = {{kCardlessI32, formula.i32},
                                                  {kCardlessI64, formula.i64},
                                                  {kCardlessF32, formula.f32},
                                                  {kCardlessF64, formula.f64}};
  for (const auto& [lane_type, loop] : loops) {
    for (int dtype = 0; loop == nullptr && dtype < kDtypeCount; ++dtype) {
      if (LaneType(static_cast<Dtype>(dtype)) == lane_type)
        formula.dtypes &= ~(1U << dtype);
    }
  }
  return formula;
}

}  // namespace

const CardlessFormula* LastingAtFullSize(const CardlessFormula* given) {
  if (given == nullptr || given->struct_size >= sizeof *given) return given;
  const sim::MutexLock lock(mutex);
  return &Copies()
              .try_emplace(given, WithoutAbsentLoops(AtFullSize(given)))
              .first->second;
}

}  // namespace cardless::registry
