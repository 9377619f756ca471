#include "jit/x86/assembler.h"

#include <cstdint>
#include <memory>
#include <ranges>
#include <vector>

#include "absl/status/status.h"
#include "absl/strings/str_cat.h"

namespace cardless::jit {
namespace {

constexpr Xbyak::Reg64 kCalleeSaved[] = {Xbyak::util::rbx, Xbyak::util::r12,
                                         Xbyak::util::r13, Xbyak::util::r14,
                                         Xbyak::util::r15, Xbyak::util::rbp};

// xbyak assembles into ordinary memory, and Code::Load() makes an executable
// copy.
Xbyak::Allocator* PlainMemory() {
  struct Unprotected : Xbyak::Allocator {
    bool useProtect() const override { return false; }
  };
  static auto* const allocator = new Unprotected;
  return allocator;
}

}  // namespace

std::unique_ptr<Assembler> Assembler::For(CardlessFeatures features,
                                          int widest_bytes) {
  return (features & kCardlessFeatureAvx512) != 0
             ? NewAvx512Assembler(widest_bytes)
             : NewAvx2Assembler(widest_bytes);
}

Assembler::Assembler(int registers, int lanes)
    : CodeGenerator(Xbyak::DEFAULT_MAX_CODE_SIZE, Xbyak::AutoGrow,
                    PlainMemory()),
      registers_(registers),
      lanes_(lanes) {
  Xbyak::ClearError();
  setDefaultJmpNEAR(true);
}

Xbyak::Xmm Assembler::Vector(int index, Dtype type) const {
  const int bytes = lanes_ * SizeOf(type);
  if (bytes == 64) return Xbyak::Zmm(index);
  if (bytes == 32) return Xbyak::Ymm(index);
  return Xmm(index);
}

void Assembler::Enter(int frame_bytes) {
  for (const Xbyak::Reg64& saved : kCalleeSaved) push(saved);
  mov(rbp, rsp);
  sub(rsp, kOwnFrameBytes + frame_bytes);
  and_(rsp, -kCardlessVectorBytes);
}

CodeOrError Assembler::Finish() {
  mov(rsp, rbp);
  for (const Xbyak::Reg64& saved : std::views::reverse(kCalleeSaved)) {
    pop(saved);
  }
  vzeroupper();
  ret();

  align(kCardlessVectorBytes);
  EmitTables();
  L(constants_);
  std::vector<int64_t> pool(constant_slots_.size());
  for (const auto& [bits, slot] : constant_slots_) pool[slot] = bits;
  for (const int64_t bits : pool) dq(bits);

  ready();
  if (const int error = Xbyak::GetError(); error != 0) {
    return absl::InternalError(
        absl::StrCat("the JIT emitted a bad instruction: ",
                     Xbyak::ConvertErrorToString(error)));
  }
  return Code::Load({getCode(), getSize()});
}

void Assembler::Constant(const Xmm& to, Dtype type, int64_t bits) {
  const int slot =
      constant_slots_.try_emplace(bits, constant_slots_.size()).first->second;
  const Xbyak::Address from = ptr[rip + constants_ + slot * 8];
  SizeOf(type) == 8 ? vpbroadcastq(to, from) : vpbroadcastd(to, from);
}

void Assembler::Broadcast(const Xmm& to, Dtype dtype, const RegExp& from) {
  if (SizeOf(dtype) == 8) return vpbroadcastq(to, ptr[from]);
  if (SizeOf(dtype) == 4) return vbroadcastss(to, ptr[from]);
  const Xmm low(to.getIdx());
  const Xbyak::Address element = SizeOf(dtype) == 2 ? word[from] : byte[from];
  dtype == kCardlessU8 ? movzx(eax, element) : movsx(eax, element);
  vmovd(low, eax);
  if (dtype == kCardlessF16) vcvtph2ps(low, low);
  vbroadcastss(to, low);
}

void Assembler::LoadUnaligned(const Xmm& to, Dtype dtype, const RegExp& from) {
  switch (dtype) {
    case kCardlessU8:
      return vpmovzxbd(to, ptr[from]);
    case kCardlessI8:
      return vpmovsxbd(to, ptr[from]);
    case kCardlessI16:
      return vpmovsxwd(to, ptr[from]);
    case kCardlessF16:
      return vcvtph2ps(to, ptr[from]);
    default:
      return SizeOf(dtype) == 8 ? vmovupd(to, ptr[from])
                                : vmovups(to, ptr[from]);
  }
}

void Assembler::LoadFloats(const Xmm& to, Dtype dtype, const RegExp& from) {
  if (dtype != kCardlessBF16) return LoadUnaligned(to, dtype, from);
  vpmovzxwd(to, ptr[from]);
  vpslld(to, to, 16);
}

uint8_t Assembler::FloatPredicate(CardlessOpcode opcode) {
  constexpr uint8_t kEqual = 0x00;
  constexpr uint8_t kQuietLess = 0x11;
  constexpr uint8_t kQuietLessEqual = 0x12;
  if (opcode == kCardlessEqual) return kEqual;
  return opcode == kCardlessLess ? kQuietLess : kQuietLessEqual;
}

void Assembler::Compute(const Instruction& instruction, Dtype source,
                        const Xmm& to, const Xmm& a, const Xmm& b,
                        const Xmm& c) {
  const Dtype type = instruction.type;
  const bool wide = SizeOf(type) == 8;
  const auto immediate = static_cast<uint8_t>(instruction.immediate);
  switch (instruction.opcode) {
    case kCardlessFma:
      return Fma(type, to, a, b, c);
    case kCardlessMin:
      return wide ? vminpd(to, a, b) : vminps(to, a, b);
    case kCardlessMax:
      return wide ? vmaxpd(to, a, b) : vmaxps(to, a, b);
    case kCardlessDiv:
      return wide ? vdivpd(to, a, b) : vdivps(to, a, b);
    case kCardlessSqrt:
      return wide ? vsqrtpd(to, a) : vsqrtps(to, a);
    case kCardlessRound:
      return Round(type, to, a, immediate);
    case kCardlessAnd:
      return vandps(to, a, b);
    case kCardlessOr:
      return vorps(to, a, b);
    case kCardlessXor:
      return vxorps(to, a, b);
    case kCardlessShiftLeft:
      return wide ? vpsllq(to, a, immediate) : vpslld(to, a, immediate);
    case kCardlessShiftRight:
      return wide ? vpsrlq(to, a, immediate) : vpsrld(to, a, immediate);
    case kCardlessEqual:
    case kCardlessLess:
    case kCardlessLessEqual:
      return Compare(instruction.opcode, source, to, a, b);
    case kCardlessSelect:
      return Select(to, a, b, c);
    case kCardlessBitcast:
      if (to != a) vmovaps(to, a);
      return;
    case kCardlessConvert:
      return Convert(type, source, to, a);
    case kCardlessRoundToHalf:
      vcvtps2ph(Temporary(0, kCardlessF16), a, kCardlessToEven);
      return vcvtph2ps(to, Temporary(0, kCardlessF16));
    default:
      return Arithmetic(instruction.opcode, type, to, a, b);
  }
}

void Assembler::Fold(CardlessOpcode opcode, Dtype type, const RegExp& lanes,
                     const RegExp& total) {
  const auto combine = [&](const Xmm& to, const Xmm& other) {
    Compute({opcode, type}, type, to, to, other);
  };
  const int bytes = lanes_ * SizeOf(type);
  const int vectors = kCardlessRowLanes / lanes_;
  for (int i = 0; i < vectors; ++i)
    vmovaps(Vector(i, type), ptr[lanes + i * bytes]);
  for (int half = vectors / 2; half > 0; half /= 2) {
    for (int i = 0; i < half; ++i)
      combine(Vector(i, type), Vector(i + half, type));
  }
  if (bytes == 64) {
    vextractf64x4(ymm1, zmm0, 1);
    combine(ymm0, ymm1);
  }
  if (bytes >= 32) {
    vextractf128(xmm1, ymm0, 1);
    combine(xmm0, xmm1);
  }
  vmovhlps(xmm1, xmm0, xmm0);
  combine(xmm0, xmm1);
  if (type == kCardlessF32) {
    vmovshdup(xmm1, xmm0);
    combine(xmm0, xmm1);
  }
  type == kCardlessF32 ? vmovss(xmm1, ptr[total]) : vmovsd(xmm1, ptr[total]);
  combine(xmm0, xmm1);
  type == kCardlessF32 ? vmovss(ptr[total], xmm0) : vmovsd(ptr[total], xmm0);
}

// Emits an addition, a subtraction or a multiplication.
void Assembler::Arithmetic(CardlessOpcode opcode, Dtype type, const Xmm& to,
                           const Xmm& a, const Xmm& b) {
  const bool wide = SizeOf(type) == 8;
  if (opcode == kCardlessAdd) {
    if (IsFloat(type)) return wide ? vaddpd(to, a, b) : vaddps(to, a, b);
    return wide ? vpaddq(to, a, b) : vpaddd(to, a, b);
  }
  if (opcode == kCardlessSub) {
    if (IsFloat(type)) return wide ? vsubpd(to, a, b) : vsubps(to, a, b);
    return wide ? vpsubq(to, a, b) : vpsubd(to, a, b);
  }
  if (IsFloat(type)) return wide ? vmulpd(to, a, b) : vmulps(to, a, b);
  wide ? MultiplyInt64(to, a, b) : vpmulld(to, a, b);
}

// An x86 FMA overwrites one of its three arguments, so the variant depends on
// which of them `to` is.
void Assembler::Fma(Dtype type, const Xmm& to, const Xmm& a, const Xmm& b,
                    const Xmm& c) {
  const bool wide = type == kCardlessF64;
  if (to == a || to == b) {
    const Xmm& factor = to == a ? b : a;
    return wide ? vfmadd213pd(to, factor, c) : vfmadd213ps(to, factor, c);
  }
  if (to != c) vmovaps(to, c);
  wide ? vfmadd231pd(to, a, b) : vfmadd231ps(to, a, b);
}

void Assembler::Convert(Dtype type, Dtype source, const Xmm& to, const Xmm& a) {
  if (source == kCardlessI32) {
    if (type == kCardlessI64) return vpmovsxdq(to, a);
    return type == kCardlessF32 ? vcvtdq2ps(to, a) : vcvtdq2pd(to, a);
  }
  if (source == kCardlessI64 || type == kCardlessI64) {
    return ConvertInt64(type, source, to, a);
  }
  if (source == kCardlessF32) {
    return type == kCardlessI32 ? vcvttps2dq(to, a) : vcvtps2pd(to, a);
  }
  type == kCardlessI32 ? vcvttpd2dq(to, a) : vcvtpd2ps(to, a);
}

}  // namespace cardless::jit
