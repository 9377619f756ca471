// The part of the plugin ABI that names dtypes and arithmetic. Plain C; codes
// are only ever appended. jit/ir/interpreter.cc defines what each means.

#ifndef CARDLESS_CORE_PLUGIN_IR_H_
#define CARDLESS_CORE_PLUGIN_IR_H_

// NOLINTBEGIN(modernize-*,performance-enum-size): this is C.

#include <stdint.h>

// Arithmetic happens in lanes of I32, I64, F32 or F64. The narrower dtypes
// widen to I32 or F32 on a load, and round on a store.
typedef enum CardlessDtype {
  kCardlessBool,
  kCardlessU8,
  kCardlessI8,
  kCardlessI16,
  kCardlessI32,
  kCardlessI64,
  kCardlessF16,
  kCardlessBF16,
  kCardlessF32,
  kCardlessF64,

  // Storage dtypes. A plan may allocate, view and copy such tensors, and a
  // launch may touch them, but no formula or GEMM takes them. An operator meets
  // only those that its `storage_dtypes` names.
  kCardlessF8E4M3,  // PyTorch's float8_e4m3fn.
  kCardlessF8E5M2,
  kCardlessF8E8M0,
  kCardlessI4,   // PyTorch's int4, which takes a byte for each element.
  kCardlessC32,  // A complex number is its real and its imaginary part.
  kCardlessC64,
  kCardlessC128,
} CardlessDtype;

// An instruction has a type, up to three earlier values a, b and c, and an
// immediate. Unless noted, its arguments have its type. Integers wrap. A mask
// is an integer lane of all ones or all zeros.
typedef enum CardlessOpcode {
  kCardlessConstant,  // The immediate's low bits.
  kCardlessAdd,
  kCardlessSub,
  kCardlessMul,
  kCardlessFma,  // a * b + c, rounded once where the CPU can.
  kCardlessMin,  // a < b ? a : b, and so b if either is NaN.
  kCardlessMax,  // a > b ? a : b, likewise.

  // Floats only.
  kCardlessDiv,
  kCardlessSqrt,
  kCardlessRound,  // To a whole number; the immediate is a CardlessRounding.

  // On the bits, of any type. Shifts fill with zeros, by the immediate.
  kCardlessAnd,
  kCardlessOr,
  kCardlessXor,
  kCardlessShiftLeft,
  kCardlessShiftRight,

  // A mask as wide as the arguments. False if either is NaN.
  kCardlessEqual,
  kCardlessLess,
  kCardlessLessEqual,
  kCardlessSelect,  // a ? b : c, for a mask a as wide as b.

  kCardlessBitcast,  // From any type of the same width.
  // From any type. Floats truncate, and give the lowest integer if out of
  // range.
  kCardlessConvert,
  kCardlessRoundToHalf,  // The nearest F32 that F16 can hold.

  // f(a, b), where the immediate is the address of a CardlessLaneFunction.
  kCardlessCall,

  // The host's own: a plugin never emits these. The immediate is an operand.
  kCardlessLoad,
  kCardlessStore,
} CardlessOpcode;

typedef enum CardlessRounding {
  kCardlessToEven,
  kCardlessDown,
  kCardlessUp,
  kCardlessToZero,
} CardlessRounding;

// a[i] = f(a[i], b[i]) for the first `count` lanes, with no other effect. Both
// arrays are aligned vectors of the widest kind, which it may use in full.
typedef void (*CardlessLaneFunction)(void* a, const void* b, int64_t count);

// The host's maths library, for F32 and F64. Each is C's function of that name,
// or else that of torch.special.
typedef enum CardlessFunction {
  kCardlessAcos,
  kCardlessAcosh,
  kCardlessAsin,
  kCardlessAsinh,
  kCardlessAtan,
  kCardlessAtan2,
  kCardlessAtanh,
  kCardlessCos,
  kCardlessCosh,
  kCardlessDigamma,
  kCardlessErf,
  kCardlessErfc,
  kCardlessErfcx,
  kCardlessErfinv,
  kCardlessExp2,
  kCardlessFmod,
  kCardlessGammainc,
  kCardlessGammaincc,
  kCardlessHypot,
  kCardlessI0,
  kCardlessI0e,
  kCardlessI1,
  kCardlessI1e,
  kCardlessLgamma,
  kCardlessLog10,
  kCardlessLog2,
  kCardlessLogNdtr,
  kCardlessNdtri,
  kCardlessPolygamma,
  kCardlessPow,
  kCardlessSin,
  kCardlessSinh,
  kCardlessTan,
  kCardlessZeta,
  kCardlessFunctionCount,
} CardlessFunction;

// NOLINTEND(modernize-*,performance-enum-size)

#endif  // CARDLESS_CORE_PLUGIN_IR_H_
