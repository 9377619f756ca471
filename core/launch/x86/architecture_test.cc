// These tests only read tables and assemble code, so they cover every ISA on
// any x86-64 host.

#include "core/launch/architecture.h"

#include <vector>

#include "core/launch/isa.h"
#include "core/launch/x86/builds.h"
#include "gmock/gmock.h"
#include "gtest/gtest.h"

namespace cardless::launch {
namespace {

constexpr CardlessFeatures kVnni = kCardlessFeatureAvx512Vnni;
constexpr CardlessFeatures kBf16 = kCardlessFeatureAvx512Bf16;

TEST(IsaTest, ACpuGoesByTheLastCapThatItSatisfies) {
  EXPECT_EQ(CapOf(0).name, "baseline");
  EXPECT_EQ(CapOf(kAvx2Build).name, "avx2");
  EXPECT_EQ(CapOf(kAvx512Build).name, "avx512");
  EXPECT_EQ(CapOf(kAvx512Build | kVnni).name, "avx512");
  EXPECT_EQ(CapOf(kAvx512Build | kVnni | kBf16).name, "avx512_bf16");
}

TEST(IsaTest, ACapRemovesOnlyWhatIsAboveIt) {
  std::vector<CardlessFeatures> capped;
  for (const IsaCap& cap : IsaCaps()) {
    capped.push_back((kAvx512Build | kVnni | kBf16) & cap.allowed);
    EXPECT_EQ(&CapOf(capped.back()), &cap);
  }
  EXPECT_THAT(capped, testing::ElementsAre(0, kAvx2Build, kAvx512Build | kVnni,
                                           kAvx512Build | kVnni | kBf16));
}

TEST(IsaTest, OnlyTheBaselineHasNoJit) {
  for (const IsaCap& cap : IsaCaps())
    EXPECT_EQ(JitBackendFor(cap.required) == nullptr, cap.name == "baseline");
}

TEST(GemmConfigTest, Avx512PrefersItsDotProductInstructions) {
  using testing::_;
  using testing::FieldsAre;
  using testing::IsNull;
  using testing::NotNull;
  EXPECT_THAT(
      NativeKernelsFor(kAvx512Build).gemm_configs,
      testing::ElementsAre(
          FieldsAre(kBf16, _, kCardlessBF16, kCardlessBF16, 6, 64, 2,
                    NotNull()),
          FieldsAre(kVnni, _, kCardlessU8, kCardlessI8, 6, 64, 4, NotNull()),
          FieldsAre(0, _, kCardlessF32, kCardlessF32, 6, 64, 1, IsNull()),
          FieldsAre(0, _, kCardlessF64, kCardlessF64, 6, 32, 1, IsNull()),
          FieldsAre(0, _, kCardlessI16, kCardlessI16, 6, 64, 2, NotNull())));
}

TEST(GemmConfigTest, TheJitCompilesTheFullTileOfEveryConfig) {
  for (const CardlessFeatures build : {kAvx2Build, kAvx512Build}) {
    for (const GemmConfig& config : NativeKernelsFor(build).gemm_configs) {
      const jit::GemmTile tile = {config.a, config.b, config.rows,
                                  config.columns, config.columns};
      const jit::CodeOrError code =
          JitBackendFor(build | config.required)->Compile(tile);
      EXPECT_TRUE(code.ok()) << code.status();
    }
  }
}

}  // namespace
}  // namespace cardless::launch
