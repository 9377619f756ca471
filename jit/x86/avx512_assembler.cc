#include <cstdint>
#include <memory>

#include "jit/x86/assembler.h"

namespace cardless::jit {
namespace {

// The IR's masks live in vector registers here too, so that the allocator has
// only one class of registers. k1 carries the result of a comparison to its
// vector, and k2 holds the mask of the tail.
class Avx512Assembler : public Assembler {
 public:
  explicit Avx512Assembler(int widest_bytes)
      : Assembler(/*registers=*/32, 64 / widest_bytes) {}

  void Load(const Xmm& to, Dtype dtype, const RegExp& from,
            Extent extent) override {
    LoadUnaligned(extent == Extent::kTail ? to | k2 | T_z : to, dtype, from);
  }

  void Store(const RegExp& to, Dtype dtype, const Xmm& from,
             Extent extent) override {
    const Xbyak::Address address =
        extent == Extent::kTail ? ptr[to] | k2 : ptr[to];
    if (dtype == kCardlessF16) return vcvtps2ph(address, from, kCardlessToEven);
    switch (SizeOf(dtype)) {
      case 1:
        return vpmovdb(address, from);
      case 2:
        return vpmovdw(address, from);
      case 4:
        return vmovups(address, from);
      default:
        return vmovupd(address, from);
    }
  }

  bool HasTailFor(Dtype) const override { return true; }

  void SetTail(const Xbyak::Reg64& count) override {
    mov(rax, -1);
    bzhi(rax, rax, count);
    kmovw(k2, eax);
  }

  void MergeTail(const RegExp& to, Dtype type, const Xmm& from) override {
    const Xmm merged = Temporary(0, type);
    vmovups(merged, ptr[to]);
    SizeOf(type) == 8 ? vmovapd(merged | k2, from) : vmovaps(merged | k2, from);
    vmovups(ptr[to], merged);
  }

 private:
  void Compare(CardlessOpcode opcode, Dtype type, const Xmm& to, const Xmm& a,
               const Xmm& b) override {
    const bool wide = SizeOf(type) == 8;
    if (IsFloat(type)) {
      const uint8_t predicate = FloatPredicate(opcode);
      wide ? vcmppd(k1, a, b, predicate) : vcmpps(k1, a, b, predicate);
    } else if (opcode == kCardlessEqual) {
      wide ? vpcmpeqq(k1, a, b) : vpcmpeqd(k1, a, b);
    } else {
      wide ? vpcmpgtq(k1, b, a) : vpcmpgtd(k1, b, a);
    }
    wide ? vpmovm2q(to, k1) : vpmovm2d(to, k1);
  }

  // Selects bit by bit. vpternlogd overwrites its first operand, so the truth
  // table depends on which argument `to` is.
  void Select(const Xmm& to, const Xmm& mask, const Xmm& a,
              const Xmm& b) override {
    if (to == a) return vpternlogd(to, mask, b, 0xe2);
    if (to == b) return vpternlogd(to, mask, a, 0xb8);
    if (to != mask) vmovaps(to, mask);
    vpternlogd(to, a, b, 0xca);
  }

  void Round(Dtype type, const Xmm& to, const Xmm& a,
             uint8_t rounding) override {
    type == kCardlessF64 ? vrndscalepd(to, a, rounding)
                         : vrndscaleps(to, a, rounding);
  }

  void MultiplyInt64(const Xmm& to, const Xmm& a, const Xmm& b) override {
    vpmullq(to, a, b);
  }

  void ConvertInt64(Dtype type, Dtype source, const Xmm& to,
                    const Xmm& a) override {
    if (type == kCardlessI32) return vpmovqd(to, a);
    if (type == kCardlessF32) return vcvtqq2ps(to, a);
    if (type == kCardlessF64) return vcvtqq2pd(to, a);
    source == kCardlessF32 ? vcvttps2qq(to, a) : vcvttpd2qq(to, a);
  }
};

}  // namespace

std::unique_ptr<Assembler> NewAvx512Assembler(int widest_bytes) {
  return std::make_unique<Avx512Assembler>(widest_bytes);
}

}  // namespace cardless::jit
