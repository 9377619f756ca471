// Emits the loops of a Program: a map, a reduction down the columns, or a
// reduction along the rows.

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <utility>
#include <vector>

#include "absl/functional/function_ref.h"
#include "jit/ir/register_allocator.h"
#include "jit/ir/schedule.h"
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

// The first three registers hold the arguments of a LoopFunction.
constexpr Reg64 kCursors = x86::rdi;
constexpr Reg64 kRowsLeft = x86::rsi;
constexpr Reg64 kColumns = x86::rdx;
constexpr Reg64 kColumn = x86::rcx;
constexpr Reg64 kAddress = x86::r8;
constexpr Reg64 kLane = x86::r9;
constexpr Reg64 kTailLanes = x86::r10;
constexpr Reg64 kRowPointers[] = {x86::r11, x86::rbx, x86::r12,
                                  x86::r13, x86::r14, x86::r15};

// A called function may overwrite these, and their values are needed after it.
constexpr Reg64 kCallerSaved[] = {kCursors, kRowsLeft,  kColumns,
                                  kColumn,  kTailLanes, x86::r11};

// These unroll factors give enough independent chains to hide the latency of an
// addition.
constexpr int kReductionVectors = 4;
constexpr int kMapVectors = 2;
// This many scratch registers are reserved, into which the spilled arguments of
// one instruction are reloaded.
constexpr int kSpillRegisters = 3;
constexpr int kAccumulatorBytes = kCardlessRowLanes * sizeof(double);

int WidestType(const Program& program) {
  int bytes = 4;
  for (const Instruction& instruction : program.code) {
    bytes = std::max(bytes, SizeOf(instruction.type));
  }
  return bytes;
}

// Returns the bits from which a folded state's accumulators start.
int64_t IdentityOf(Pattern pattern, Dtype type) {
  if (pattern == Pattern::kSummed) return 0;
  return type == kCardlessF32 ? std::bit_cast<int32_t>(-HUGE_VALF)
                              : std::bit_cast<int64_t>(-HUGE_VAL);
}

class LoopEmitter {
 public:
  LoopEmitter(const Program& program, CardlessFeatures features)
      : program_(program),
        assembler_(Assembler::For(features, WidestType(program))),
        x_(*assembler_),
        registers_(x_.stable_registers() - kSpillRegisters),
        row_pointers_(program.operands.size()) {
    // Registers for row pointers go to broadcast operands last, because those
    // are read only once in each row.
    const auto* next = std::begin(kRowPointers);
    for (const bool broadcasts : {false, true}) {
      for (size_t i = 0; i < row_pointers_.size(); ++i) {
        if ((program.operands[i].pattern == Pattern::kBroadcast) ==
                broadcasts &&
            next != std::end(kRowPointers)) {
          row_pointers_[i] = *next++;
        }
      }
    }
  }

  CodeOrError Emit() {
    if (HasOperand(program_, Pattern::kCarried)) {
      EmitColumnReduction();
    } else if (std::ranges::any_of(program_.operands, IsRowState,
                                   &OperandLayout::pattern)) {
      EmitRowReduction();
    } else {
      EmitMap();
    }
    return x_.Finish();
  }

 private:
  struct Loop {
    Schedule schedule;
    Allocation allocation;
    int vectors;
  };

  Loop Plan(int vectors) const {
    Schedule schedule = MakeSchedule(program_, vectors);
    Allocation allocation = AllocateRegisters(schedule, registers_);
    return {std::move(schedule), std::move(allocation), vectors};
  }

  // ---- The stack frame ----
  //
  // In order, it holds a staging vector, the spilled values, an area for calls,
  // the accumulators of folded states, the row count, and the row pointers that
  // have no register.

  void Enter(int stack_slots) {
    const bool calls = std::ranges::count(program_.code, kCardlessCall,
                                          &Instruction::opcode) > 0;
    call_area_ = (1 + stack_slots) * kCardlessVectorBytes;
    folded_ = call_area_ + (calls ? kFirstSavedVector + registers_ : 0) *
                               kCardlessVectorBytes;
    scalars_ = folded_ + kAccumulatorBytes * FoldedBefore(row_pointers_.size());
    x_.Enter(scalars_ + 8 * (1 + static_cast<int>(row_pointers_.size())));
  }
  static RegExp Staging() { return Assembler::Frame(); }
  static Xbyak::Address Spill(Location location) {
    return ptr[Assembler::Frame() +
               (1 + location.index) * kCardlessVectorBytes];
  }
  enum CallSlot : uint8_t {
    kArgumentA,
    kArgumentB,
    kSavedScalars,
    kFirstSavedVector
  };
  RegExp CallArea(int slot) const {
    return Assembler::Frame() + call_area_ + slot * kCardlessVectorBytes;
  }
  int FoldedBefore(size_t operand) const {
    return static_cast<int>(
        std::ranges::count_if(std::span(program_.operands).first(operand),
                              IsFolded, &OperandLayout::pattern));
  }
  RegExp Accumulators(size_t operand) const {
    return Assembler::Frame() + folded_ +
           kAccumulatorBytes * FoldedBefore(operand);
  }
  Xbyak::Address RowCount() const { return ptr[Assembler::Frame() + scalars_]; }
  Xbyak::Address RowPointerSlot(size_t operand) const {
    return ptr[Assembler::Frame() + scalars_ + 8 * (1 + operand)];
  }
  static Xbyak::Address Field(size_t operand, size_t offset) {
    return ptr[kCursors + operand * sizeof(Cursor) + offset];
  }

  // ---- Loops ----

  // The emitted code is:
  //   for each row {
  //     invariants; for each pair of vectors { body }
  //     invariants; for each vector that is left, and the tail { body }
  //   }
  void EmitMap() {
    const Loop wide = Plan(kMapVectors);
    const Loop narrow = Plan(1);
    Enter(std::max(wide.allocation.stack_slots, narrow.allocation.stack_slots));
    SetTail();
    const auto emit = [&](const Loop& loop, Extent extent) {
      EmitSteps(loop, loop.schedule.loop_begin, loop.schedule.loop_end, extent);
    };
    ForEachRow([&] {
      Label few;
      Label done;
      x_.xor_(kColumn, kColumn);
      x_.cmp(kColumns, wide.vectors * x_.lanes());
      x_.jl(few);
      EmitSteps(wide, 0, wide.schedule.loop_begin, Extent::kWhole);
      ForEachWhole(wide.vectors, [&] { emit(wide, Extent::kWhole); });
      x_.lea(x86::rax, ptr[kColumns + kTailLanes]);
      x_.cmp(kColumn, x86::rax);
      x_.je(done);
      x_.L(few);
      EmitSteps(narrow, 0, narrow.schedule.loop_begin, Extent::kWhole);
      ForEachWhole(1, [&] { emit(narrow, Extent::kWhole); });
      IfTail([&] { emit(narrow, Extent::kTail); });
      x_.L(done);
    });
  }

  // The emitted code is:
  //   for each group of vectors {
  //     load accumulators; for each row { body }; store accumulators
  //   }
  void EmitColumnReduction() {
    const Loop wide = Plan(kReductionVectors);
    const Loop narrow = Plan(1);
    Enter(std::max(wide.allocation.stack_slots, narrow.allocation.stack_slots));
    SetTail();
    x_.mov(RowCount(), kRowsLeft);
    x_.xor_(kColumn, kColumn);
    ForEachWhole(wide.vectors, [&] { ReduceRows(wide, Extent::kWhole); });
    ForEachWhole(narrow.vectors, [&] { ReduceRows(narrow, Extent::kWhole); });
    IfTail([&] { ReduceRows(narrow, Extent::kTail); });
  }

  void ReduceRows(const Loop& loop, Extent extent) {
    x_.mov(kRowsLeft, RowCount());
    ForEachRow([&] { Iterate(loop, extent); },
               [&] { LoadStates(loop, extent); });
    StoreStates(loop, extent);
  }

  // The emitted code is:
  //   for each row {
  //     load accumulators; for each kCardlessRowLanes columns { body }; store
  //     for each vector that is left, and the tail { load; body; store }
  //     fold accumulators, if the row has one state
  //   }
  void EmitRowReduction() {
    const Loop wide = Plan(kCardlessRowLanes / x_.lanes());
    const Loop narrow = Plan(1);
    Enter(std::max(wide.allocation.stack_slots, narrow.allocation.stack_slots));
    SetTail();
    const auto one_vector = [&](Extent extent) {
      LoadStates(narrow, extent);
      Iterate(narrow, extent);
      StoreStates(narrow, extent);
    };
    ForEachRow([&] {
      Label few;
      x_.xor_(kColumn, kColumn);
      ForEachFolded([&](size_t operand, Dtype type, Pattern pattern) {
        const Xmm identity = x_.Vector(0, type);
        x_.Constant(identity, type, IdentityOf(pattern, type));
        for (int lane = 0; lane < kCardlessRowLanes; lane += x_.lanes())
          x_.vmovaps(ptr[Accumulators(operand) + lane * SizeOf(type)],
                     identity);
      });
      x_.cmp(kColumns, kCardlessRowLanes);
      x_.jl(few);
      LoadStates(wide, Extent::kWhole);
      ForEachWhole(wide.vectors, [&] { Iterate(wide, Extent::kWhole); });
      StoreStates(wide, Extent::kWhole);
      x_.L(few);
      ForEachWhole(1, [&] { one_vector(Extent::kWhole); });
      IfTail([&] { one_vector(Extent::kTail); });
      ForEachFolded([&](size_t operand, Dtype type, Pattern pattern) {
        x_.Fold(pattern == Pattern::kSummed ? kCardlessAdd : kCardlessMax, type,
                Accumulators(operand), RowPointer(operand));
      });
    });
  }

  void ForEachFolded(auto visit) {
    for (size_t i = 0; i < program_.operands.size(); ++i) {
      const auto [type, pattern] = program_.operands[i];
      if (IsFolded(pattern)) visit(i, type, pattern);
    }
  }

  // Loads the accumulators, and computes the loop's invariants.
  void LoadStates(const Loop& loop, Extent extent) {
    EmitSteps(loop, 0, loop.schedule.loop_begin, extent);
  }

  void Iterate(const Loop& loop, Extent extent) {
    const Schedule& schedule = loop.schedule;
    EmitSteps(loop, schedule.loop_begin, schedule.loop_end, extent);
    for (const auto [state, next] : schedule.carries) {
      const Location location = loop.allocation.locations[state];
      const Xmm value = Fetch(loop, next, 0);
      location.spilled ? x_.vmovaps(Spill(location), value)
                       : x_.vmovaps(Register(loop, state, 0), value);
    }
  }

  void StoreStates(const Loop& loop, Extent extent) {
    EmitSteps(loop, loop.schedule.loop_end,
              static_cast<int>(loop.schedule.steps.size()), extent);
  }

  // `before` runs once, with the pointers at the first row.
  void ForEachRow(
      absl::FunctionRef<void()> body,
      absl::FunctionRef<void()> before = [] {}) {
    for (size_t i = 0; i < row_pointers_.size(); ++i) {
      x_.mov(row_pointers_[i].value_or(x86::rax),
             Field(i, offsetof(Cursor, data)));
      if (!row_pointers_[i]) x_.mov(RowPointerSlot(i), x86::rax);
    }
    before();
    Label top;
    x_.L(top);
    body();
    for (size_t i = 0; i < row_pointers_.size(); ++i) {
      if (program_.operands[i].pattern == Pattern::kCarried) continue;
      const Xbyak::Address row_stride = Field(i, offsetof(Cursor, row_stride));
      if (const std::optional<Reg64>& pointer = row_pointers_[i]) {
        x_.add(*pointer, row_stride);
      } else {
        x_.mov(x86::rax, row_stride);
        x_.add(RowPointerSlot(i), x86::rax);
      }
    }
    x_.dec(kRowsLeft);
    x_.jnz(top);
  }

  // Splits the columns into whole vectors, which kColumns then counts, and a
  // tail of kTailLanes.
  void SetTail() {
    x_.mov(kTailLanes, kColumns);
    x_.and_(kTailLanes, x_.lanes() - 1);
    x_.sub(kColumns, kTailLanes);
    x_.SetTail(kTailLanes);
  }

  void ForEachWhole(int vectors, absl::FunctionRef<void()> body) {
    const int step = vectors * x_.lanes();
    Label top;
    Label test;
    x_.jmp(test);
    x_.align(32);
    x_.L(top);
    body();
    x_.add(kColumn, step);
    x_.L(test);
    x_.lea(x86::rax, ptr[kColumn + step]);
    x_.cmp(x86::rax, kColumns);
    x_.jle(top);
  }

  void IfTail(absl::FunctionRef<void()> body) {
    Label done;
    x_.test(kTailLanes, kTailLanes);
    x_.jz(done);
    body();
    x_.L(done);
  }

  // ---- Steps ----

  // Returns the value's register, or a scratch register if the value is
  // spilled.
  Xmm Register(const Loop& loop, Value value, int scratch) const {
    const Location location = loop.allocation.locations[value];
    return x_.Vector(location.spilled ? registers_ + scratch : location.index,
                     loop.schedule.steps[value].instruction.type);
  }

  Xmm Fetch(const Loop& loop, Value value, int scratch) {
    if (value == kNoValue) return Xmm();
    const Xmm vector = Register(loop, value, scratch);
    const Location location = loop.allocation.locations[value];
    if (location.spilled && std::exchange(reloaded_[scratch], value) != value)
      x_.vmovaps(vector, Spill(location));
    return vector;
  }

  void EmitSteps(const Loop& loop, int begin, int end, Extent extent) {
    reloaded_.fill(kNoValue);
    for (Value value = begin; value < end; ++value) {
      const auto& [instruction, vector] = loop.schedule.steps[value];
      const auto [a, b, c] = instruction.arguments;
      const std::array arguments = {Fetch(loop, a, 0), Fetch(loop, b, 1),
                                    Fetch(loop, c, 2)};
      const Xmm result = Register(loop, value, 0);
      if (instruction.opcode == kCardlessStore) {
        Store(instruction.immediate, vector, arguments[0], extent);
      } else if (instruction.opcode == kCardlessLoad) {
        Load(instruction.immediate, vector, result, extent);
      } else if (instruction.opcode == kCardlessConstant) {
        x_.Constant(result, instruction.type, instruction.immediate);
      } else if (instruction.opcode == kCardlessCall) {
        x_.vmovaps(ptr[CallArea(kArgumentA)], arguments[0]);
        x_.vmovaps(ptr[CallArea(kArgumentB)], arguments[1]);
        EmitCall(instruction.immediate, loop.allocation.registers_used, extent);
        reloaded_.fill(kNoValue);
        x_.vmovaps(result, ptr[CallArea(kArgumentA)]);
      } else {
        x_.Compute(instruction, loop.schedule.steps[a].instruction.type, result,
                   arguments[0], arguments[1], arguments[2]);
      }
      const Location location = loop.allocation.locations[value];
      if (!location.spilled) continue;
      x_.vmovaps(Spill(location), result);
      reloaded_[0] = value;
    }
  }

  // Emits a call of a CardlessLaneFunction, and saves the first `vectors`
  // vector registers around it.
  void EmitCall(int64_t function, int vectors, Extent extent) {
    const auto for_each_saved = [&](auto move_scalar, auto move_vector) {
      for (int i = 0; const Reg64& scalar : kCallerSaved) {
        move_scalar(scalar, ptr[CallArea(kSavedScalars) + 8 * i++]);
      }
      const Dtype widest =
          WidestType(program_) == 8 ? kCardlessF64 : kCardlessF32;
      for (int i = 0; i < vectors; ++i) {
        move_vector(x_.Vector(i, widest), ptr[CallArea(kFirstSavedVector + i)]);
      }
    };
    for_each_saved([&](auto scalar, auto slot) { x_.mov(slot, scalar); },
                   [&](auto vector, auto slot) { x_.vmovaps(slot, vector); });
    x_.lea(x86::rdi, ptr[CallArea(kArgumentA)]);
    x_.lea(x86::rsi, ptr[CallArea(kArgumentB)]);
    extent == Extent::kTail ? x_.mov(x86::rdx, kTailLanes)
                            : x_.mov(x86::rdx, x_.lanes());
    x_.mov(x86::rax, function);
    x_.vzeroupper();
    x_.call(x86::rax);
    for_each_saved([&](auto scalar, auto slot) { x_.mov(scalar, slot); },
                   [&](auto vector, auto slot) { x_.vmovaps(vector, slot); });
    // The callee may have overwritten the mask register that holds the tail.
    x_.SetTail(kTailLanes);
  }

  // ---- Memory ----

  Reg64 RowPointer(size_t operand) {
    if (!row_pointers_[operand]) x_.mov(kAddress, RowPointerSlot(operand));
    return row_pointers_[operand].value_or(kAddress);
  }

  RegExp Contiguous(size_t operand, int vector) {
    const auto [dtype, pattern] = program_.operands[operand];
    const int bytes = SizeOf(dtype);
    Reg64 column = kColumn;
    if (IsRowState(pattern)) {
      x_.mov(column = kLane, kColumn);
      x_.and_(column, kCardlessRowLanes - 1);
    }
    const RegExp row =
        IsFolded(pattern) ? Accumulators(operand) : RegExp(RowPointer(operand));
    return row + column * bytes + vector * x_.lanes() * bytes;
  }

  bool NeedsStaging(size_t operand, Extent extent) const {
    const auto [dtype, pattern] = program_.operands[operand];
    return pattern == Pattern::kStrided ||
           (extent == Extent::kTail && !x_.HasTailFor(dtype));
  }

  void Load(size_t operand, int vector, const Xmm& to, Extent extent) {
    const auto [dtype, pattern] = program_.operands[operand];
    if (pattern == Pattern::kBroadcast) {
      x_.Broadcast(to, dtype, RowPointer(operand));
    } else if (NeedsStaging(operand, extent)) {
      MoveLanes(operand, vector, extent, kCardlessLoad);
      x_.Load(to, dtype, Staging(), Extent::kWhole);
    } else {
      x_.Load(to, dtype, Contiguous(operand, vector),
              IsFolded(pattern) ? Extent::kWhole : extent);
    }
  }

  void Store(size_t operand, int vector, const Xmm& from, Extent extent) {
    const auto [dtype, pattern] = program_.operands[operand];
    if (IsFolded(pattern) && extent == Extent::kTail) {
      x_.MergeTail(Contiguous(operand, vector), dtype, from);
    } else if (NeedsStaging(operand, extent)) {
      x_.Store(Staging(), dtype, from, Extent::kWhole);
      MoveLanes(operand, vector, extent, kCardlessStore);
    } else {
      x_.Store(Contiguous(operand, vector), dtype, from, extent);
    }
  }

  // Copies one element at a time between the operand and the staging vector.
  void MoveLanes(size_t operand, int vector, Extent extent,
                 CardlessOpcode direction) {
    const int bytes = SizeOf(program_.operands[operand].dtype);
    const Xbyak::Address stride = Field(operand, offsetof(Cursor, stride));
    x_.lea(x86::rax, ptr[kColumn + vector * x_.lanes()]);
    x_.imul(x86::rax, stride);
    x_.lea(kAddress, ptr[RowPointer(operand) + x86::rax]);

    Xbyak::Address from = ptr[kAddress];
    Xbyak::Address to = ptr[Staging() + kLane * bytes];
    if (direction == kCardlessStore) std::swap(from, to);
    const Xbyak::Reg element = x86::rax.changeBit(8 * bytes);
    Label top;
    x_.xor_(kLane, kLane);
    x_.L(top);
    x_.mov(element, from);
    x_.mov(to, element);
    x_.add(kAddress, stride);
    x_.inc(kLane);
    extent == Extent::kTail ? x_.cmp(kLane, kTailLanes)
                            : x_.cmp(kLane, x_.lanes());
    x_.jb(top);
  }

  const Program& program_;
  const std::unique_ptr<Assembler> assembler_;
  Assembler& x_;
  const int registers_;
  // An operand that has no register keeps its row pointer in the frame.
  std::vector<std::optional<Reg64>> row_pointers_;
  // The spilled value that each scratch register holds, within one EmitSteps().
  std::array<Value, kSpillRegisters> reloaded_;
  // These are offsets in the frame.
  int call_area_ = 0;
  int folded_ = 0;
  int scalars_ = 0;
};

}  // namespace

CodeOrError EmitX86(const Program& program, CardlessFeatures features) {
  return LoopEmitter(program, features).Emit();
}

}  // namespace cardless::jit
