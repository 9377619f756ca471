// Chooses among the builds of functions.cc for x86-64. There is one for each
// ISA in core/plugin/build_defs.bzl.

#include "core/triton/functions.h"

namespace cardless::triton {

template <>
const Functions& FunctionsBuiltFor<16>(const CardlessHost& host);
template <>
const Functions& FunctionsBuiltFor<32>(const CardlessHost& host);
template <>
const Functions& FunctionsBuiltFor<64>(const CardlessHost& host);

const Functions& FunctionsFor(int register_bytes, const CardlessHost& host) {
  if (register_bytes == 64) return FunctionsBuiltFor<64>(host);
  if (register_bytes == 32) return FunctionsBuiltFor<32>(host);
  return FunctionsBuiltFor<16>(host);
}

}  // namespace cardless::triton
