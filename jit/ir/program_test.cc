#include "jit/ir/program.h"

#include <cstddef>
#include <cstdint>
#include <utility>
#include <vector>

#include "absl/status/status.h"
#include "gmock/gmock.h"
#include "gtest/gtest.h"
#include "jit/ir/interpreter.h"
#include "jit/ir/register_allocator.h"
#include "jit/ir/schedule.h"

namespace cardless::jit {
namespace {

using ::testing::ElementsAre;

constexpr OperandLayout kRow = {kCardlessF32, Pattern::kContiguous};

Cursor Over(auto& values) {
  return {reinterpret_cast<std::byte*>(values.data()), sizeof values[0], 0};
}

// Returns `inputs` after a round trip through `dtype`.
std::vector<float> CastThrough(Dtype dtype, std::vector<float> inputs) {
  Builder builder({kRow});
  builder.Store(0, builder.Cast(builder.Load(0), dtype));
  const Cursor cursor = Over(inputs);
  Interpret(std::move(builder).Build().value(), &cursor, 1, std::ssize(inputs));
  return inputs;
}

Program AddConstant(int64_t bits) {
  Builder builder({kRow});
  builder.Store(0, builder.Emit(kCardlessAdd, kCardlessF32, builder.Load(0),
                                builder.Constant(kCardlessF32, bits)));
  return std::move(builder).Build().value();
}

TEST(BuilderTest, CastsRoundAndWrap) {
  EXPECT_THAT(CastThrough(kCardlessBool, {0, -0.0, 0.5, -3}),
              ElementsAre(0, 0, 1, 1));
  EXPECT_THAT(CastThrough(kCardlessU8, {-1, 256, 3.9}), ElementsAre(255, 0, 3));
  EXPECT_THAT(CastThrough(kCardlessI8, {128, -3.9}), ElementsAre(-128, -3));
  EXPECT_THAT(CastThrough(kCardlessF16, {2049, 2051, 65519, 0x1.8p-24}),
              ElementsAre(2048, 2052, 65504, 0x1p-23));
  EXPECT_THAT(CastThrough(kCardlessBF16, {257, 259, -1}),
              ElementsAre(256, 260, -1));
}

TEST(BuilderTest, SharesCommonSubexpressions) {
  Builder builder({kRow});
  const Value x = builder.Load(0);
  EXPECT_EQ(builder.Load(0), x);
  EXPECT_EQ(builder.Emit(kCardlessMul, kCardlessF32, x, x),
            builder.Emit(kCardlessMul, kCardlessF32, x, x));
}

TEST(BuilderTest, RefusesInvalidInstructions) {
  for (const Instruction& instruction : std::vector<Instruction>{
           {kCardlessAdd, kCardlessF64, {0, 0, kNoValue}},
           {kCardlessAdd, kCardlessF32, {0, 7, kNoValue}},
           {kCardlessSqrt, kCardlessF32, {0, 0, kNoValue}},
           {kCardlessShiftLeft, kCardlessF32, {0, kNoValue, kNoValue}, 32},
           {kCardlessConstant, kCardlessF16},
           {kCardlessLoad, kCardlessF32}}) {
    Builder builder({kRow});
    builder.Load(0);
    builder.Store(0, builder.Emit(instruction));
    EXPECT_TRUE(absl::IsInvalidArgument(std::move(builder).Build().status()));
  }
}

TEST(ScheduleTest, HoistsInvariantsAndDropsDeadCode) {
  Builder builder({kRow, {kCardlessF32, Pattern::kBroadcast}});
  const Value x = builder.Load(0);
  builder.Emit(kCardlessDiv, kCardlessF32, x, x);
  const Value root = builder.Emit(kCardlessSqrt, kCardlessF32, builder.Load(1));
  builder.Store(0, builder.Emit(kCardlessMul, kCardlessF32, x, root));
  const Schedule schedule = MakeSchedule(std::move(builder).Build().value(), 1);

  std::vector<CardlessOpcode> opcodes;
  opcodes.reserve(schedule.steps.size());
  for (const auto& step : schedule.steps) {
    opcodes.push_back(step.instruction.opcode);
  }
  EXPECT_THAT(opcodes, ElementsAre(kCardlessLoad, kCardlessSqrt, kCardlessLoad,
                                   kCardlessMul, kCardlessStore));
  EXPECT_EQ(schedule.loop_begin, 2);
}

TEST(RegisterAllocatorTest, SpillsTheConstantAndOnlyWhenShort) {
  const Schedule schedule = MakeSchedule(AddConstant(0), 1);
  EXPECT_EQ(AllocateRegisters(schedule, 2).stack_slots, 0);
  const Allocation tight = AllocateRegisters(schedule, 1);
  EXPECT_EQ(tight.stack_slots, 1);
  EXPECT_TRUE(tight.locations[0].spilled);
}

}  // namespace
}  // namespace cardless::jit
