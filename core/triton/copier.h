// Copies between two tiles of one shape in a frame, and casts if their dtypes
// differ.

#ifndef CARDLESS_CORE_TRITON_COPIER_H_
#define CARDLESS_CORE_TRITON_COPIER_H_

#include <cstdint>

#include "core/launch/compiler.h"
#include "core/launch/native.h"
#include "core/triton/frame.h"
#include "core/triton/tile.h"

namespace cardless::triton {

class Copier {
 public:
  Copier(const Tile& to, const Tile& from, const launch::Compiler& compiler);

  // The shifts move the two tiles, by numbers of bytes.
  void operator()(Frame& frame, int64_t to_shift = 0,
                  int64_t from_shift = 0) const;

 private:
  Nest nest_;
  Dtype to_dtype_;
  Dtype from_dtype_;
  const launch::NativeKernels& native_;
};

// Returns a Copier, or a cheaper step for scalars and for dense tiles.
Step CopyStep(const Tile& to, const Tile& from,
              const launch::Compiler& compiler);

}  // namespace cardless::triton

#endif  // CARDLESS_CORE_TRITON_COPIER_H_
