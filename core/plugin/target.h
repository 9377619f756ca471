// What the current translation unit is compiled for.

#ifndef CARDLESS_CORE_PLUGIN_TARGET_H_
#define CARDLESS_CORE_PLUGIN_TARGET_H_

// Code that is compiled once for each ISA lives in a namespace of that name.
// Otherwise the linker might keep the AVX-512 copy of an inline function.
#ifdef __AVX512F__
#define CARDLESS_ISA avx512
#define CARDLESS_REGISTER_BYTES 64
#elif defined(__AVX2__)
#define CARDLESS_ISA avx2
#define CARDLESS_REGISTER_BYTES 32
#else
#define CARDLESS_ISA baseline
#define CARDLESS_REGISTER_BYTES 16
#endif

#endif  // CARDLESS_CORE_PLUGIN_TARGET_H_
