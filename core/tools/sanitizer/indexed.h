// Races that depend on the values of indices.
//
// The record of a gather or a scatter names the whole table, so two of them may
// or may not meet. Each keeps its indices when it runs. Once both have run,
// their kernels are repeated on scratch memory, which shows the elements that
// they touch. A Triton kernel is not repeated, since it logs those elements.

#ifndef CARDLESS_CORE_TOOLS_SANITIZER_INDEXED_H_
#define CARDLESS_CORE_TOOLS_SANITIZER_INDEXED_H_

#include <cstddef>
#include <memory>
#include <vector>

#include "core/tools/sanitizer/history.h"
#include "sim/launch.h"

namespace cardless::tools::sanitizer {

// Whether indices, a mask or lengths may choose the elements of `operand` that
// the launch touches.
bool IsIndexed(const sim::Launch& launch, const sim::Operand& operand);

// Makes the state that the touches of a launch's indexed operands share.
std::shared_ptr<IndexedLaunch> NewIndexedLaunch(const sim::Launch& launch);

// Two unordered touches whose views intersect. At least one is indexed.
struct PossibleRace {
  Touch earlier;
  Touch later;
  Hazard::Kind kind = Hazard::kRace;
};

// Gives `launch` a kernel that also keeps its indices in `indexed`, unless that
// is null, and that reports those of `races` which turn out to be real.
void SettleWhenRun(sim::Launch& launch, std::shared_ptr<IndexedLaunch> indexed,
                   std::vector<PossibleRace> races);

}  // namespace cardless::tools::sanitizer

#endif  // CARDLESS_CORE_TOOLS_SANITIZER_INDEXED_H_
