// Vector instructions by type and meaning, over xbyak. The emitters are written
// against this once; a subclass holds what is particular to an ISA.

#ifndef CARDLESS_JIT_ASSEMBLER_H_
#define CARDLESS_JIT_ASSEMBLER_H_

#include <cstdint>
#include <memory>

#include "absl/container/btree_map.h"
#include "core/plugin/abi.h"
#include "core/plugin/dtype.h"
#include "jit/code.h"
#include "jit/program.h"
#include "xbyak/xbyak.h"

namespace cardless::jit {

// Every vector has the same number of lanes: as many as fit of the widest type.
// So beside 64-bit values, 32-bit ones take registers of half the size.
//
// Any method may change rax, the flags, and the two highest vector registers.
class Assembler : public Xbyak::CodeGenerator {
 public:
  using Xmm = Xbyak::Xmm;
  using RegExp = Xbyak::RegExp;

  // A tail covers only the lanes that SetTail() named, and touches no memory
  // past them.
  enum class Extent : uint8_t { kWhole, kTail };

  static std::unique_ptr<Assembler> For(CardlessIsa isa, int widest_bytes);

  int lanes() const { return lanes_; }
  // Registers below this index keep their values.
  int stable_registers() const { return registers_ - 2; }
  Xmm Vector(int index, Dtype type) const;

  // A function that may use every general register, with `frame_bytes` of
  // vector-aligned stack at Frame().
  void Enter(int frame_bytes);
  static RegExp Frame() { return Xbyak::util::rsp + kOwnFrameBytes; }
  // Returns, and makes the code executable.
  CodeOrError Finish();

  void Constant(const Xmm& to, Dtype type, int64_t bits);
  void Broadcast(const Xmm& to, Dtype dtype, const RegExp& from);

  // These convert between `dtype` in memory and its lane type.
  virtual void Load(const Xmm& to, Dtype dtype, const RegExp& from,
                    Extent extent) = 0;
  virtual void Store(const RegExp& to, Dtype dtype, const Xmm& from,
                     Extent extent) = 0;
  // A whole vector of any float dtype, BF16 too.
  void LoadFloats(const Xmm& to, Dtype dtype, const RegExp& from);
  virtual bool HasTailFor(Dtype dtype) const = 0;
  virtual void SetTail(const Xbyak::Reg64& count) = 0;

  // Any instruction with arguments but a store. `source` is the type of `a`.
  // `to` may be one of the arguments.
  void Compute(const Instruction& instruction, Dtype source, const Xmm& to,
               const Xmm& a, const Xmm& b = Xmm(), const Xmm& c = Xmm());

 protected:
  static constexpr int kOwnFrameBytes = 192;  // From rsp, for subclasses.

  Assembler(int registers, int lanes);

  Xmm Temporary(int which, Dtype type) const {
    return Vector(stable_registers() + which, type);
  }

  // A whole vector, or a masked one if `to` carries a mask.
  void LoadUnaligned(const Xmm& to, Dtype dtype, const RegExp& from);
  // The predicate of vcmpps for a comparison.
  static uint8_t FloatPredicate(CardlessOpcode opcode);

  virtual void Compare(CardlessOpcode opcode, Dtype type, const Xmm& to,
                       const Xmm& a, const Xmm& b) = 0;
  virtual void Select(const Xmm& to, const Xmm& mask, const Xmm& a,
                      const Xmm& b) = 0;
  virtual void Round(Dtype type, const Xmm& to, const Xmm& a,
                     uint8_t rounding) = 0;
  virtual void MultiplyInt64(const Xmm& to, const Xmm& a, const Xmm& b) = 0;
  // From I64 to any other type, or from a float to I64.
  virtual void ConvertInt64(Dtype type, Dtype source, const Xmm& to,
                            const Xmm& a) = 0;
  // Data of the subclass's own, placed after the code.
  virtual void EmitTables() {}

 private:
  void Arithmetic(CardlessOpcode opcode, Dtype type, const Xmm& to,
                  const Xmm& a, const Xmm& b);
  void Fma(Dtype type, const Xmm& to, const Xmm& a, const Xmm& b, const Xmm& c);
  void Convert(Dtype type, Dtype source, const Xmm& to, const Xmm& a);

  const int registers_;
  const int lanes_;
  Xbyak::Label constants_;
  absl::btree_map<int64_t, int> constant_slots_;
};

std::unique_ptr<Assembler> NewAvx2Assembler(int widest_bytes);
std::unique_ptr<Assembler> NewAvx512Assembler(int widest_bytes);

}  // namespace cardless::jit

#endif  // CARDLESS_JIT_ASSEMBLER_H_
