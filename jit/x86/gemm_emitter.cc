// Emits the GEMM microkernel of a GemmTile.

#include <cstddef>
#include <memory>

#include "absl/status/status.h"
#include "absl/strings/str_cat.h"
#include "jit/ir/printer.h"
#include "jit/x86/assembler.h"
#include "jit/x86/emitters.h"

namespace cardless::jit {
namespace {

namespace x86 = Xbyak::util;
using Extent = Assembler::Extent;
using x86::ptr;
using Xbyak::Label;
using Xbyak::Reg64;
using Xbyak::RegExp;
using Xbyak::Xmm;

constexpr Reg64 kArguments = x86::rdi;
constexpr Reg64 kStepsLeft = x86::rsi;
constexpr Reg64 kB = x86::rdx;
constexpr Reg64 kBOffsets = x86::rcx;
constexpr Reg64 kBOffset = x86::r15;

// Addresses the rows of a matrix. With a scaled index, one base register
// reaches three rows, so two reach six.
struct Rows {
  static constexpr int kReach = 6;

  RegExp operator[](int row) const {
    const Reg64& base = row < 3 ? first : fourth;
    return row % 3 == 0 ? RegExp(base) : base + stride * (row % 3);
  }

  Reg64 first;
  Reg64 fourth;
  Reg64 stride;
};
constexpr Rows kA = {x86::r8, x86::r9, x86::r10};
constexpr Rows kC = {x86::r11, x86::rbx, x86::r12};
constexpr Rows kPrefetch = {x86::r13, x86::rax, x86::r14};

CardlessFeatures RequiredFeatures(Dtype a) {
  if (a == kCardlessBF16) return kCardlessFeatureAvx512Bf16;
  return a == kCardlessU8 ? CardlessFeatures{kCardlessFeatureAvx512Vnni} : 0;
}

class GemmEmitter {
 public:
  GemmEmitter(const GemmTile& tile, CardlessFeatures features)
      : tile_(tile),
        features_(features),
        type_(tile.accumulator_type()),
        element_bytes_(SizeOf(type_)),
        panel_bytes_(tile.panel_columns * element_bytes_),
        assembler_(Assembler::For(features, element_bytes_)),
        x_(*assembler_),
        vector_bytes_(x_.lanes() * element_bytes_),
        vectors_((tile.columns + x_.lanes() - 1) / x_.lanes()) {}

  CodeOrError Emit() {
    if (!CanEmit()) {
      return absl::InternalError(
          absl::StrCat("this ISA has no microkernel for ", Print(tile_)));
    }
    x_.Enter(0);
    Prepare();
    Multiply(Prefetch::kSteps);
    Multiply(1);
    WriteTile();
    return x_.Finish();
  }

 private:
  bool CanEmit() const {
    const CardlessFeatures required = RequiredFeatures(tile_.a);
    // The accumulators and one row of B stay in registers, and two more hold A.
    return (features_ & required) == required && tile_.rows <= Rows::kReach &&
           (tile_.rows + 1) * vectors_ <= x_.stable_registers();
  }

  static Xbyak::Address Field(size_t offset) {
    return ptr[kArguments + offset];
  }

  Xmm Sum(int row, int vector) const {
    return x_.Vector(row * vectors_ + vector, type_);
  }
  Xmm B(int vector) const { return Sum(tile_.rows, vector); }
  Xmm A(int row) const { return B(vectors_ + row % 2); }

  void ForEachSum(auto body) {
    for (int row = 0; row < tile_.rows; ++row) {
      for (int vector = 0; vector < vectors_; ++vector) body(row, vector);
    }
  }

  void SetFourthRow(const Rows& rows) {
    x_.lea(rows.fourth, ptr[rows[2]]);
    x_.add(rows.fourth, rows.stride);
  }

  int TailLanes() const { return tile_.columns % x_.lanes(); }
  Extent ExtentOf(int vector) const {
    return TailLanes() != 0 && vector == vectors_ - 1 ? Extent::kTail
                                                      : Extent::kWhole;
  }

  void Prepare() {
    if (TailLanes() != 0) {
      x_.mov(kStepsLeft, TailLanes());
      x_.SetTail(kStepsLeft);
    }
    x_.mov(kA.first, Field(offsetof(GemmArguments, a)));
    x_.mov(kA.stride, Field(offsetof(GemmArguments, a_stride)));
    x_.mov(kB, Field(offsetof(GemmArguments, b)));
    x_.mov(kC.first, Field(offsetof(GemmArguments, c)));
    x_.mov(kC.stride, Field(offsetof(GemmArguments, c_stride)));
    x_.mov(kStepsLeft, Field(offsetof(GemmArguments, steps)));
    x_.mov(kBOffsets, Field(offsetof(GemmArguments, b_offsets)));
    x_.mov(kPrefetch.first, Field(offsetof(GemmArguments, prefetch.next)));
    x_.mov(kPrefetch.stride, Field(offsetof(GemmArguments, prefetch.stride)));
    SetFourthRow(kA);
    SetFourthRow(kC);

    const int row_bytes = tile_.columns * element_bytes_;
    for (int row = 0; row < tile_.rows; ++row) {
      for (int at = 0; at < row_bytes - 1; at += kCacheLine) {
        x_.prefetcht0(ptr[kC[row] + at]);
      }
      x_.prefetcht0(ptr[kC[row] + (row_bytes - 1)]);
    }
    ForEachSum([&](int row, int vector) {
      const Xmm sum = Sum(row, vector);
      x_.vxorps(sum, sum, sum);
    });
  }

  // Emits a loop that takes `steps` steps along K in each iteration, for as
  // long as that many are left.
  void Multiply(int steps) {
    Label top;
    Label test;
    x_.jmp(test);
    x_.align(kCacheLine);
    x_.L(top);
    for (int step = 0; step < steps; ++step) OuterProduct(step);
    x_.add(kA.first, steps * element_bytes_);
    x_.add(kA.fourth, steps * element_bytes_);
    tile_.b_in_place ? x_.add(kBOffsets, steps * sizeof(int64_t))
                     : x_.add(kB, steps * panel_bytes_);
    if (steps == Prefetch::kSteps) {
      static_assert(Prefetch::kLines == Rows::kReach);
      SetFourthRow(kPrefetch);
      for (int line = 0; line < Prefetch::kLines; ++line)
        x_.prefetcht1(ptr[kPrefetch[line]]);
      x_.add(kPrefetch.first, Field(offsetof(GemmArguments, prefetch.advance)));
    }
    x_.sub(kStepsLeft, steps);
    x_.L(test);
    x_.cmp(kStepsLeft, steps);
    x_.jge(top);
  }

  // Loads the tail of a row of fp16 or bf16, as floats.
  void LoadNarrowTail(const Xmm& to, const RegExp& from) {
    const bool is_half = tile_.b == kCardlessF16;
    if (x_.HasTailFor(kCardlessI16)) {
      x_.Load(to, is_half ? kCardlessF16 : kCardlessI16, from, Extent::kTail);
    } else {
      const Xmm packed(to.getIdx());
      x_.vpxor(packed, packed, packed);
      for (int i = 0; i < TailLanes(); ++i)
        x_.vpinsrw(packed, packed, ptr[from + i * SizeOf(tile_.b)], i);
      is_half ? x_.vcvtph2ps(to, packed) : x_.vpmovzxwd(to, packed);
    }
    if (!is_half) x_.vpslld(to, to, 16);
  }

  void LoadBInPlace(int step) {
    const int bytes = SizeOf(tile_.b);
    x_.mov(kBOffset, ptr[kBOffsets + step * sizeof(int64_t)]);
    for (int vector = 0; vector < vectors_; ++vector) {
      const RegExp from = kB + kBOffset * bytes + vector * x_.lanes() * bytes;
      if (ExtentOf(vector) == Extent::kWhole) {
        x_.LoadFloats(B(vector), tile_.b, from);
      } else if (tile_.b == type_) {
        x_.Load(B(vector), type_, from, Extent::kTail);
      } else {
        LoadNarrowTail(B(vector), from);
      }
    }
  }

  void LoadB(int step) {
    if (tile_.b_in_place) return LoadBInPlace(step);
    for (int at = 0; at < vectors_ * vector_bytes_; at += kCacheLine) {
      x_.prefetcht0(
          ptr[kB + ((step + Prefetch::kRowsOfB) * panel_bytes_ + at)]);
    }
    for (int vector = 0; vector < vectors_; ++vector) {
      x_.vmovaps(B(vector),
                 ptr[kB + (step * panel_bytes_ + vector * vector_bytes_)]);
    }
  }

  void OuterProduct(int step) {
    LoadB(step);
    ForEachSum([&](int row, int vector) {
      if (vector == 0)
        x_.Broadcast(A(row), type_, kA[row] + step * element_bytes_);
      const Xmm sum = Sum(row, vector);
      switch (tile_.a) {
        case kCardlessBF16:
          return x_.vdpbf16ps(sum, A(row), B(vector));
        case kCardlessU8:
          return x_.vpdpbusd(sum, A(row), B(vector), Xbyak::EvexEncoding);
        case kCardlessI16:
          x_.vpmaddwd(A(row + 1), A(row), B(vector));
          return x_.vpaddd(sum, sum, A(row + 1));
        default:
          return x_.Compute({kCardlessFma, type_}, type_, sum, A(row),
                            B(vector), sum);
      }
    });
  }

  void WriteTile() {
    Label store;
    x_.cmp(x86::byte[kArguments + offsetof(GemmArguments, accumulate)], 0);
    x_.je(store);
    ForEachSum([&](int row, int vector) {
      const Xmm sum = Sum(row, vector);
      x_.Load(B(0), type_, kC[row] + vector * vector_bytes_, ExtentOf(vector));
      x_.Compute({kCardlessAdd, type_}, type_, sum, sum, B(0));
    });
    x_.L(store);
    ForEachSum([&](int row, int vector) {
      x_.Store(kC[row] + vector * vector_bytes_, type_, Sum(row, vector),
               ExtentOf(vector));
    });
  }

  const GemmTile tile_;
  const CardlessFeatures features_;
  const Dtype type_;
  const int element_bytes_;
  const int panel_bytes_;
  const std::unique_ptr<Assembler> assembler_;
  Assembler& x_;
  const int vector_bytes_;
  const int vectors_;
};

}  // namespace

CodeOrError EmitX86(const GemmTile& tile, CardlessFeatures features) {
  return GemmEmitter(tile, features).Emit();
}

}  // namespace cardless::jit
