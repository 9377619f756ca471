// The AVX2 and AVX-512 instructions that replace the portable loads and stores.
// Compilers vectorise the conversions badly, and have no masked accesses.

#ifndef CARDLESS_CORE_PLUGIN_SIMD_X86_MEMORY_H_
#define CARDLESS_CORE_PLUGIN_SIMD_X86_MEMORY_H_

#include <cstddef>
#include <cstdint>
#include <type_traits>

#include "core/plugin/dtype.h"
#include "core/plugin/simd/portable.h"
#include "core/plugin/simd/portable_memory.h"
#include "core/plugin/target.h"

namespace cardless {
inline namespace CARDLESS_ISA {

// NOLINTBEGIN(bugprone-branch-clone): clang-tidy does not compare assembly.
struct X86Memory : PortableMemory {
  static constexpr DtypeSet kCheapDtypes =
      1 << kCardlessF16 | 1 << kCardlessBF16 | kBools;
  static constexpr bool kMasksAreFree = CARDLESS_REGISTER_BYTES == 64;

  template <typename T>
  static RegisterFor<T> Load(const T* from) {
    if constexpr (!Contains(kCheapDtypes, kDtypeOf<T>)) {
      return PortableMemory::Load(from);
    } else {
      return Widen<T>(*reinterpret_cast<const Stored<T>*>(from));
    }
  }

  template <typename T>
  static void Store(T* to, RegisterFor<T> lanes) {
    if constexpr (!Contains(kCheapDtypes, kDtypeOf<T>)) {
      PortableMemory::Store(to, lanes);
    } else {
      const Packed<T> packed = Narrow<T>(lanes);
      __builtin_memcpy(to, &packed, sizeof(Stored<T>));
    }
  }

  template <typename Memory, typename T>
  static RegisterFor<T> LoadFirst(const T* from, int count) {
    if constexpr (!kHasMasks<T>) {
      return PortableMemory::LoadFirst<Memory>(from, count);
    } else {
      const auto& stored = *reinterpret_cast<const Stored<T>*>(from);
      Packed<T> packed;
#ifdef __AVX512F__
      asm("vmovdqu8 %1, %0%{%2%}%{z%}"
          : "=v"(packed)
          : "m"(stored), "Yk"(FirstBytes(count * sizeof(T))));
#else
      asm("vpmaskmovd %1, %2, %0"
          : "=x"(packed)
          : "m"(stored), "x"(FirstBytes(count * sizeof(T))));
#endif
      return Widen<T>(packed);
    }
  }

  template <typename Memory, typename T>
  static void StoreFirst(T* to, RegisterFor<T> lanes, int count) {
#ifdef __AVX512F__
    if constexpr (kHasMasks<T>) {
      asm("vmovdqu8 %1, %0%{%2%}"
          : "+m"(*reinterpret_cast<Stored<T>*>(to))
          : "v"(Narrow<T>(lanes)), "Yk"(FirstBytes(count * sizeof(T))));
      return;
    }
#endif
    // AVX2's masked store is slower than this on AMD's CPUs.
    PortableMemory::StoreFirst<Memory>(to, lanes, count);
  }

 private:
  template <size_t kBytes>
  struct Bytes {
    using InRegister [[gnu::vector_size(kBytes)]] = char;
    struct [[gnu::may_alias]] InMemory {
      char bytes[kBytes];
    };
  };

  // A register's worth of elements in their own dtype: in memory, and in a
  // register, of which the smallest has 16 bytes.
  template <typename T>
  using Stored = typename Bytes<kLanesFor<T> * sizeof(T)>::InMemory;
  template <typename T>
  using Packed = typename Bytes<(
      sizeof(Stored<T>) < 16 ? 16 : sizeof(Stored<T>))>::InRegister;

  using Words = Register<uint32_t>;

#ifdef __AVX512F__
  template <typename T>
  static constexpr bool kHasMasks =
      sizeof(T) >= 4 || Contains(kCheapDtypes, kDtypeOf<T>);

  static uint64_t FirstBytes(size_t bytes) {
    return __builtin_ia32_bzhi_di(~uint64_t{0}, bytes);
  }
#else
  template <typename T>
  static constexpr bool kHasMasks = sizeof(T) >= 4;

  static Register<int32_t> FirstBytes(size_t bytes) {
    return Register<int32_t>{0, 4, 8, 12, 16, 20, 24, 28} <
           static_cast<int32_t>(bytes);
  }
#endif

  // `packed` is a Stored or a Packed.
  template <typename T, typename Source>
  static RegisterFor<T> Widen(const Source& packed) {
#define CARDLESS_WIDEN(instruction)                         \
  if constexpr (std::is_class_v<Source>) {                  \
    asm(instruction " %1, %0" : "=v"(words) : "m"(packed)); \
  } else {                                                  \
    asm(instruction " %1, %0" : "=v"(words) : "v"(packed)); \
  }
    Words words;
    if constexpr (std::is_same_v<T, Half>) {
      CARDLESS_WIDEN("vcvtph2ps")
    } else if constexpr (std::is_same_v<T, BFloat16>) {
      CARDLESS_WIDEN("vpmovzxwd")
      words <<= 16;
    } else if constexpr (std::is_same_v<T, bool>) {
      CARDLESS_WIDEN("vpmovzxbd")
    } else {
      words = reinterpret_cast<Words>(packed);
    }
#undef CARDLESS_WIDEN
    return reinterpret_cast<RegisterFor<T>>(words);
  }

  template <typename T>
  static Packed<T> Narrow(RegisterFor<T> lanes) {
    if constexpr (std::is_same_v<T, Half>) {
      Packed<T> packed;
      asm("vcvtps2ph $0, %1, %0" : "=v"(packed) : "v"(lanes));
      return packed;
    } else if constexpr (std::is_same_v<T, BFloat16>) {
      // The CPU's own instruction would flush denormals to zero.
      const auto words = reinterpret_cast<Words>(lanes);
      const Words rounded = (words + 0x7fff + (words >> 16 & 1)) >> 16;
      return Pack<T>(lanes == lanes ? rounded : Words{} + BFloat16::kNan);
    } else if constexpr (std::is_same_v<T, bool>) {
      return Pack<T>(lanes != 0 ? Words{} + 1 : Words{});
    } else {
      return reinterpret_cast<Packed<T>>(lanes);
    }
  }

  // Each word has to fit in the size of T.
  template <typename T>
  static Packed<T> Pack(Words words) {
    Packed<T> packed;
#ifdef __AVX512F__
    if constexpr (sizeof(T) == 2) {
      asm("vpmovdw %1, %0" : "=v"(packed) : "v"(words));
    } else {
      asm("vpmovdb %1, %0" : "=v"(packed) : "v"(words));
    }
#else
    asm("vextracti128 $1, %1, %0\n vpackusdw %0, %x1, %0"
        : "=&x"(packed)
        : "x"(words));
    if constexpr (sizeof(T) == 1) asm("vpackuswb %0, %0, %0" : "+x"(packed));
#endif
    return packed;
  }
};
// NOLINTEND(bugprone-branch-clone)

}  // namespace CARDLESS_ISA
}  // namespace cardless

#endif  // CARDLESS_CORE_PLUGIN_SIMD_X86_MEMORY_H_
