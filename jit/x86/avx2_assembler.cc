#include <cstdint>
#include <memory>

#include "jit/x86/assembler.h"

namespace cardless::jit {
namespace {

constexpr int kRegisterBytes = 32;

class Avx2Assembler : public Assembler {
 public:
  explicit Avx2Assembler(int widest_bytes)
      : Assembler(/*registers=*/16, kRegisterBytes / widest_bytes) {}

  void Load(const Xmm& to, Dtype dtype, const RegExp& from,
            Extent extent) override {
    if (extent == Extent::kWhole) return LoadUnaligned(to, dtype, from);
    vmaskmovps(to, TailMask(dtype), ptr[from]);
  }

  void Store(const RegExp& to, Dtype dtype, const Xmm& from,
             Extent extent) override {
    if (extent == Extent::kTail) return StoreTail(to, SizeOf(dtype), from);
    if (SizeOf(dtype) >= 4) return vmovups(ptr[to], from);
    if (dtype == kCardlessF16) return vcvtps2ph(ptr[to], from, kCardlessToEven);
    StoreLowBits(to, SizeOf(dtype), from);
  }

  bool HasTailFor(Dtype dtype) const override { return SizeOf(dtype) >= 4; }

  // The mask is loaded from a table of ones followed by zeros, at an offset
  // that depends on `count`.
  void SetTail(const Xbyak::Reg64& count) override {
    const Xbyak::Ymm mask(stable_registers());
    mov(ptr[TailCountSlot()], count);
    lea(rax, ptr[rip + zeros_]);
    neg(count);
    for (const int bytes : {4, 8}) {
      if (bytes * lanes() > kRegisterBytes) continue;
      vmovups(mask, ptr[rax + count * bytes]);
      vmovaps(ptr[TailMaskSlot(bytes)], mask);
    }
    neg(count);
  }

  void MergeTail(const RegExp& to, Dtype type, const Xmm& from) override {
    const Xmm merged = Temporary(1, type);
    vmovups(merged, ptr[to]);
    vblendvps(merged, merged, from, TailMask(type));
    vmovups(ptr[to], merged);
  }

 private:
  RegExp TailMaskSlot(int element_bytes) const {
    return rsp + (element_bytes == 8 ? kRegisterBytes : 0);
  }
  RegExp LaneSlot() const { return rsp + 2 * kRegisterBytes; }

  RegExp TailCountSlot() const { return rsp + 4 * kRegisterBytes; }

  // Stores the tail in pieces, because a masked store takes dozens of cycles on
  // AMD's cores.
  void StoreTail(const RegExp& to, int element_bytes, const Xmm& from) {
    const Xmm rest(stable_registers());
    lea(rax, ptr[to]);
    vmovaps(rest, Xmm(from.getIdx()));
    for (int bytes = element_bytes * lanes() / 2; bytes >= element_bytes;
         bytes /= 2) {
      Xbyak::Label skip;
      test(byte[TailCountSlot()], bytes / element_bytes);
      jz(skip);
      if (bytes == 16) {
        vmovups(ptr[rax], rest);
        vextractf128(rest, Xbyak::Ymm(from.getIdx()), 1);
      } else {
        bytes == 8 ? vmovq(ptr[rax], rest) : vmovd(ptr[rax], rest);
        vpsrldq(rest, rest, bytes);
      }
      add(rax, bytes);
      L(skip);
    }
  }

  Xmm TailMask(Dtype dtype) {
    const Xmm mask = Temporary(0, dtype);
    vmovaps(mask, ptr[TailMaskSlot(SizeOf(dtype))]);
    return mask;
  }

  // The packing instructions saturate, so the high bits are cleared first.
  void StoreLowBits(const RegExp& to, int element_bytes, const Xmm& from) {
    const Xmm cleared = Temporary(0, kCardlessI32);
    const Xmm low(cleared.getIdx());
    const Xmm high(cleared.getIdx() + 1);
    vpslld(cleared, from, 32 - 8 * element_bytes);
    vpsrld(cleared, cleared, 32 - 8 * element_bytes);
    if (cleared.isYMM()) vextracti128(high, Xbyak::Ymm(cleared.getIdx()), 1);
    vpackusdw(low, low, high);
    if (element_bytes == 1) vpackuswb(low, low, low);
    const int bytes = element_bytes * lanes();
    if (bytes == 16) return vmovups(ptr[to], low);
    bytes == 8 ? vmovq(ptr[to], low) : vmovd(ptr[to], low);
  }

  void Compare(CardlessOpcode opcode, Dtype type, const Xmm& to, const Xmm& a,
               const Xmm& b) override {
    const bool wide = SizeOf(type) == 8;
    if (IsFloat(type)) {
      const uint8_t predicate = FloatPredicate(opcode);
      return wide ? vcmppd(to, a, b, predicate) : vcmpps(to, a, b, predicate);
    }
    if (opcode == kCardlessEqual) {
      return wide ? vpcmpeqq(to, a, b) : vpcmpeqd(to, a, b);
    }
    wide ? vpcmpgtq(to, b, a) : vpcmpgtd(to, b, a);
  }

  void Select(const Xmm& to, const Xmm& mask, const Xmm& a,
              const Xmm& b) override {
    vblendvps(to, b, a, mask);
  }

  void Round(Dtype type, const Xmm& to, const Xmm& a,
             uint8_t rounding) override {
    type == kCardlessF64 ? vroundpd(to, a, rounding)
                         : vroundps(to, a, rounding);
  }

  // AVX2 has no 64-bit multiplication, so this computes low * low + ((high *
  // low + low * high) << 32) from 32-bit parts.
  void MultiplyInt64(const Xmm& to, const Xmm& a, const Xmm& b) override {
    const Xmm cross = Temporary(0, kCardlessI64);
    const Xmm other = Temporary(1, kCardlessI64);
    vpsrlq(cross, a, 32);
    vpmuludq(cross, cross, b);
    vpsrlq(other, b, 32);
    vpmuludq(other, other, a);
    vpaddq(cross, cross, other);
    vpsllq(cross, cross, 32);
    vpmuludq(to, a, b);
    vpaddq(to, to, cross);
  }

  void ConvertInt64(Dtype type, Dtype source, const Xmm& to,
                    const Xmm& a) override {
    const Xmm lane(stable_registers());
    if (type == kCardlessI32) {
      constexpr uint8_t kEvenWordsOfEach = 0b10'00'10'00;
      vextracti128(lane, Xbyak::Ymm(a.getIdx()), 1);
      return vshufps(to, Xmm(a.getIdx()), lane, kEvenWordsOfEach);
    }
    // AVX2 converts between I64 and floats only one lane at a time.
    const RegExp results = LaneSlot() + kRegisterBytes;
    vmovaps(ptr[LaneSlot()], a);
    for (int i = 0; i < lanes(); ++i) {
      const RegExp from = LaneSlot() + i * SizeOf(source);
      const Xbyak::Address result = ptr[results + i * SizeOf(type)];
      if (type == kCardlessF32) {
        vcvtsi2ss(lane, lane, qword[from]);
        vmovss(result, lane);
      } else if (type == kCardlessF64) {
        vcvtsi2sd(lane, lane, qword[from]);
        vmovsd(result, lane);
      } else {
        source == kCardlessF32 ? vcvttss2si(rax, ptr[from])
                               : vcvttsd2si(rax, ptr[from]);
        mov(result, rax);
      }
    }
    vmovaps(to, ptr[results]);
  }

  void EmitTables() override {
    for (int i = 0; i < kRegisterBytes; ++i) db(0xff);
    L(zeros_);
    for (int i = 0; i < kRegisterBytes; ++i) db(0);
  }

  Xbyak::Label zeros_;
};

}  // namespace

std::unique_ptr<Assembler> NewAvx2Assembler(int widest_bytes) {
  return std::make_unique<Avx2Assembler>(widest_bytes);
}

}  // namespace cardless::jit
