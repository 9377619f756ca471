// A layer over xbyak that selects vector instructions by opcode and type. The
// emitters are written once against it, and a subclass holds what differs
// between AVX2 and AVX-512.

#ifndef CARDLESS_JIT_X86_ASSEMBLER_H_
#define CARDLESS_JIT_X86_ASSEMBLER_H_

#include <cstdint>
#include <memory>

#include "absl/container/btree_map.h"
#include "core/plugin/abi.h"
#include "core/plugin/dtype.h"
#include "jit/code.h"
#include "jit/ir/program.h"
#include "xbyak/xbyak.h"

namespace cardless::jit {

// All vectors of one function have the same number of lanes, which is as many
// as a register holds of the widest type. In a function with 64-bit values, the
// 32-bit values therefore use registers of half the size.
//
// Any method may change rax, the flags, and the two highest vector registers.
class Assembler : public Xbyak::CodeGenerator {
 public:
  using Xmm = Xbyak::Xmm;
  using RegExp = Xbyak::RegExp;

  // An access of kTail covers only the number of lanes that was given to
  // SetTail(), and touches no memory past them.
  enum class Extent : uint8_t { kWhole, kTail };

  static std::unique_ptr<Assembler> For(CardlessFeatures features,
                                        int widest_bytes);

  int lanes() const { return lanes_; }
  // The methods of this class preserve the registers below this index.
  int stable_registers() const { return registers_ - 2; }
  Xmm Vector(int index, Dtype type) const;

  // Emits the prologue. The function may then use every general register, and
  // has `frame_bytes` of vector-aligned stack at Frame().
  void Enter(int frame_bytes);
  static RegExp Frame() { return Xbyak::util::rsp + kOwnFrameBytes; }
  // Emits the epilogue and the constants, and makes the code executable.
  CodeOrError Finish();

  void Constant(const Xmm& to, Dtype type, int64_t bits);
  void Broadcast(const Xmm& to, Dtype dtype, const RegExp& from);

  // These convert between `dtype` in memory and its lane type.
  virtual void Load(const Xmm& to, Dtype dtype, const RegExp& from,
                    Extent extent) = 0;
  virtual void Store(const RegExp& to, Dtype dtype, const Xmm& from,
                     Extent extent) = 0;
  // Loads a whole vector of any floating-point dtype. Unlike Load(), it accepts
  // BF16.
  void LoadFloats(const Xmm& to, Dtype dtype, const RegExp& from);
  // Returns whether Load() and Store() accept kTail for `dtype`.
  virtual bool HasTailFor(Dtype dtype) const = 0;
  virtual void SetTail(const Xbyak::Reg64& count) = 0;
  // Stores the tail of a lane type into a whole vector that may be read and
  // written. Unlike a masked store, this does not stall the next load.
  virtual void MergeTail(const RegExp& to, Dtype type, const Xmm& from) = 0;

  // Combines the kCardlessRowLanes floats at `lanes` by halves, and then with
  // the float at `total`, which receives the result. It changes all registers.
  void Fold(CardlessOpcode opcode, Dtype type, const RegExp& lanes,
            const RegExp& total);

  // Emits any instruction except a constant, a call, a load or a store.
  // `source` is the type of `a`. `to` may be the register of an argument.
  void Compute(const Instruction& instruction, Dtype source, const Xmm& to,
               const Xmm& a, const Xmm& b = Xmm(), const Xmm& c = Xmm());

 protected:
  // Subclasses may use this many bytes of the stack, starting at rsp.
  static constexpr int kOwnFrameBytes = 192;

  Assembler(int registers, int lanes);

  Xmm Temporary(int which, Dtype type) const {
    return Vector(stable_registers() + which, type);
  }

  // Loads a whole vector, or part of one if `to` carries an AVX-512 mask.
  void LoadUnaligned(const Xmm& to, Dtype dtype, const RegExp& from);
  // Returns the immediate of vcmpps for a comparison.
  static uint8_t FloatPredicate(CardlessOpcode opcode);

  virtual void Compare(CardlessOpcode opcode, Dtype type, const Xmm& to,
                       const Xmm& a, const Xmm& b) = 0;
  virtual void Select(const Xmm& to, const Xmm& mask, const Xmm& a,
                      const Xmm& b) = 0;
  virtual void Round(Dtype type, const Xmm& to, const Xmm& a,
                     uint8_t rounding) = 0;
  virtual void MultiplyInt64(const Xmm& to, const Xmm& a, const Xmm& b) = 0;
  // Converts from I64 to any other type, or from a float to I64.
  virtual void ConvertInt64(Dtype type, Dtype source, const Xmm& to,
                            const Xmm& a) = 0;
  // Emits the subclass's own constants, which are placed after the code.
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

#endif  // CARDLESS_JIT_X86_ASSEMBLER_H_
