// Emits the dot-product microkernel of a DotTile.

#include <cstddef>
#include <memory>

#include "jit/x86/assembler.h"
#include "jit/x86/emitters.h"

namespace cardless::jit {
namespace {

namespace x86 = Xbyak::util;
using x86::ptr;
using Xbyak::Reg64;
using Xbyak::Xmm;
using Xbyak::Ymm;

constexpr Reg64 kArguments = x86::rdi;
constexpr Reg64 kKLeft = x86::rsi;
constexpr Reg64 kA = x86::rdx;
constexpr Reg64 kAStride = x86::rcx;
constexpr Reg64 kB = x86::r8;
constexpr Reg64 kBStride = x86::r9;
constexpr Reg64 kLastB = x86::r10;
constexpr Reg64 kNextB = x86::r11;
// The accumulators come first, then the rows of A, then one spare register. All
// are below 16, because vhaddps cannot encode a higher one.
constexpr int kFirstA = kDotRows * kDotColumns;
constexpr int kSpare = kFirstA + kDotRows;

class DotEmitter {
 public:
  DotEmitter(const DotTile& tile, CardlessFeatures features)
      : tile_(tile),
        assembler_(Assembler::For(features, sizeof(float))),
        x_(*assembler_) {}

  CodeOrError Emit() {
    x_.Enter(0);
    Prepare();
    Multiply();
    x_.mov(kA, Field(offsetof(DotArguments, c)));
    for (int row = 0; row < tile_.rows; ++row) {
      AddLanesTo(ptr[kA], row);
      x_.add(kA, Field(offsetof(DotArguments, c_stride)));
    }
    return x_.Finish();
  }

 private:
  static Xbyak::Address Field(size_t offset) {
    return ptr[kArguments + offset];
  }
  static Xbyak::RegExp Nth(const Reg64& first, const Reg64& stride, int n) {
    return n == 0 ? Xbyak::RegExp(first) : first + stride * n;
  }
  Xmm Vector(int index) const { return x_.Vector(index, kCardlessF32); }

  void Prepare() {
    x_.mov(kA, Field(offsetof(DotArguments, a)));
    x_.mov(kAStride, Field(offsetof(DotArguments, a_stride)));
    x_.mov(kB, Field(offsetof(DotArguments, b)));
    x_.mov(kBStride, Field(offsetof(DotArguments, b_stride)));
    x_.mov(kKLeft, Field(offsetof(DotArguments, k)));
    x_.lea(kLastB, ptr[kB + kBStride * 2]);
    x_.add(kLastB, kBStride);
    x_.lea(kNextB, ptr[kB + kBStride * kDotColumns]);
    for (int i = 0; i < tile_.rows * kDotColumns; ++i)
      x_.vxorps(Vector(i), Vector(i), Vector(i));
  }

  void Multiply() {
    const int b_bytes = x_.lanes() * SizeOf(tile_.b);
    Xbyak::Label top;
    x_.align(kCacheLine);
    x_.L(top);
    for (int row = 0; row < tile_.rows; ++row) {
      x_.vmovups(Vector(kFirstA + row), ptr[Nth(kA, kAStride, row)]);
    }
    for (int column = 0; column < kDotColumns; ++column) {
      x_.LoadFloats(Vector(kSpare), tile_.b,
                    column == kDotColumns - 1 ? Xbyak::RegExp(kLastB)
                                              : Nth(kB, kBStride, column));
      for (int row = 0; row < tile_.rows; ++row) {
        x_.vfmadd231ps(Vector(row * kDotColumns + column),
                       Vector(kFirstA + row), Vector(kSpare));
      }
    }
    // Prefetch the columns of the next call, in the order of their addresses.
    for (int at = 0; at < kDotColumns * b_bytes; at += kCacheLine)
      x_.prefetcht0(ptr[kNextB + at]);
    x_.add(kNextB, kDotColumns * b_bytes);
    x_.add(kA, x_.lanes() * SizeOf(kCardlessF32));
    x_.add(kB, b_bytes);
    x_.add(kLastB, b_bytes);
    x_.sub(kKLeft, x_.lanes());
    x_.jnz(top);
  }

  // Sums the lanes of each accumulator of `row`, and adds the four sums to `c`.
  void AddLanesTo(const Xbyak::Address& c, int row) {
    const int first = row * kDotColumns;
    for (int i = first; i < first + kDotColumns && Vector(i).isZMM(); ++i) {
      x_.vextractf32x8(Ymm(kSpare), Xbyak::Zmm(i), 1);
      x_.vaddps(Ymm(i), Ymm(i), Ymm(kSpare));
    }
    x_.vhaddps(Ymm(first), Ymm(first), Ymm(first + 1));
    x_.vhaddps(Ymm(kSpare), Ymm(first + 2), Ymm(first + 3));
    x_.vhaddps(Ymm(first), Ymm(first), Ymm(kSpare));
    x_.vextractf128(Xmm(kSpare), Ymm(first), 1);
    x_.vaddps(Xmm(first), Xmm(first), Xmm(kSpare));
    x_.vaddps(Xmm(first), Xmm(first), c);
    x_.vmovups(c, Xmm(first));
  }

  const DotTile tile_;
  const std::unique_ptr<Assembler> assembler_;
  Assembler& x_;
};

}  // namespace

CodeOrError EmitX86(const DotTile& tile, CardlessFeatures features) {
  return DotEmitter(tile, features).Emit();
}

}  // namespace cardless::jit
