#include "core/launch/native.h"

#include <array>
#include <cstddef>
#include <cstdint>
#include <span>

#include "core/launch/native/convert.h"
#include "core/launch/native/gemm.h"
#include "core/launch/native/philox.h"
#include "core/launch/native/primitives.h"
#include "core/launch/native/transpose.h"

namespace cardless::launch {
namespace {

constexpr GemmConfig MakeConfig(DtypeSet inputs, Dtype a, Dtype b,
                                CardlessFeatures required = 0) {
  const int word_bytes = SizeOf(LaneType(a));
  GemmConfig config = {.required = required,
                       .inputs = inputs,
                       .a = a,
                       .b = b,
                       .rows = Primitives::kTileRows,
                       .columns = kPanelBytes / word_bytes,
                       .k_group = word_bytes / SizeOf(a)};
  if (SizeOf(b) == 1) config.interleave = InterleaveQuads;
  if (SizeOf(b) == 2) config.interleave = InterleavePairs;
  return config;
}

// The table is a constant, because a static initialiser of this file would also
// run on a CPU that lacks this ISA.
constexpr auto kGemmConfigs = [] {
  constexpr DtypeSet kInt8s = 1 << kCardlessU8 | 1 << kCardlessI8;
  constexpr bool kHasPairs = Primitives::kBFloat16Pairs != 0;
  constexpr bool kHasQuads = Primitives::kInt8Quads != 0;
  std::array<GemmConfig, 3 + int{kHasPairs} + int{kHasQuads}> configs = {};
  size_t count = 0;
  if (kHasPairs) {
    configs[count++] = MakeConfig(1 << kCardlessBF16, kCardlessBF16,
                                  kCardlessBF16, Primitives::kBFloat16Pairs);
  }
  if (kHasQuads) {
    configs[count++] =
        MakeConfig(kInt8s, kCardlessU8, kCardlessI8, Primitives::kInt8Quads);
  }
  configs[count++] = MakeConfig(kFloats, kCardlessF32, kCardlessF32);
  configs[count++] = MakeConfig(kFloats, kCardlessF64, kCardlessF64);
  configs[count] = MakeConfig(kInt8s, kCardlessI16, kCardlessI16);
  return configs;
}();

}  // namespace

template <>
const NativeKernels& NativeKernelsBuiltFor<Primitives::kFeatures>() {
  static constexpr NativeKernels kKernels = {
      .register_bytes = kRegisterBytes,
      .masks_are_free = NativeMemory::kMasksAreFree,
      .gemm_configs = kGemmConfigs,
      .convert = Convert,
      .transpose = Transpose,
      .transpose_words = TransposeAs<float, float>,
      .add = Add,
      .philox = PhiloxWords,
      .gemm = Gemm,
      .dot = Dot,
      .multiply_in_registers = MultiplyInRegisters};
  return kKernels;
}

}  // namespace cardless::launch
