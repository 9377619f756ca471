// The functions of elements that a kernel's arithmetic comes down to. Each is
// one formula, from which come its loops in both compile modes, its scalar
// form, and its reduction. functions.cc is compiled once for each ISA.

#ifndef CARDLESS_CORE_TRITON_FUNCTIONS_H_
#define CARDLESS_CORE_TRITON_FUNCTIONS_H_

#include <cstddef>
#include <cstdint>
#include <span>
#include <string_view>

#include "core/plugin/abi.h"

namespace cardless::triton {

// A dense tile, seen as three dimensions around the axis of a reduction.
struct AxisShape {
  int64_t outer;
  int64_t length;
  int64_t inner;
};

struct Function {
  using Scalar = void(std::byte* result, const std::byte* a, const std::byte* b,
                      const std::byte* c);
  using AlongAxis = void(std::byte* result, const std::byte* input,
                         AxisShape shape);

  // The code for one lane type. It is all null if the function does not take
  // that type, and the last two are null unless it can combine a reduction.
  struct Code {
    Scalar* scalar;
    AlongAxis* reduce;
    AlongAxis* scan;
  };

  const Code& For(CardlessDtype lanes) const {
    if (lanes == kCardlessI32) return i32;
    if (lanes == kCardlessI64) return i64;
    return lanes == kCardlessF32 ? f32 : f64;
  }

  std::string_view name;
  const CardlessFormula* formula;
  bool gives_bool;
  Code i32, i64, f32, f64;
};

// This stands for the step of a row whose elements are not evenly spaced.
inline constexpr int64_t kIrregular = INT64_MIN;

struct Functions {
  // Finds the difference between the neighbours in each dense row.
  using FindSteps = void(int64_t* steps, const std::byte* input, int64_t rows,
                         int64_t columns);

  using Copy = void(std::byte* to, const std::byte* from, size_t bytes);

  std::span<const Function> all;
  // These copy a row from and to a tensor.
  Copy* load;
  Copy* store;
  FindSteps* find_i32_steps;
  FindSteps* find_i64_steps;
};

// Returns the build for vector registers of `kBytes`. The functions that are
// not inlined come from the maths library of `host`.
template <int kBytes>
const Functions& FunctionsBuiltFor(const CardlessHost& host);

// An architecture's folder defines this, since it knows which builds exist.
const Functions& FunctionsFor(int register_bytes, const CardlessHost& host);

}  // namespace cardless::triton

#endif  // CARDLESS_CORE_TRITON_FUNCTIONS_H_
