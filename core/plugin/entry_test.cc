// Links entry.cc with three stand-ins for a plugin's builds, which differ only
// in their `op_count`.

#include <cstddef>
#include <cstdint>

#include "core/plugin/abi.h"
#include "gtest/gtest.h"

namespace {

constexpr CardlessPlugin kBaseline = {.op_count = 1};
constexpr CardlessPlugin kAvx2 = {.op_count = 2};
constexpr CardlessPlugin kAvx512 = {.op_count = 3};

}  // namespace

extern "C" {

const CardlessPlugin* cardless_plugin(const CardlessHost* host);

const CardlessPlugin* cardless_plugin_baseline(const CardlessHost*) {
  return &kBaseline;
}
const CardlessPlugin* cardless_plugin_avx2(const CardlessHost*) {
  return &kAvx2;
}
const CardlessPlugin* cardless_plugin_avx512(const CardlessHost*) {
  return &kAvx512;
}

}  // extern "C"

namespace {

constexpr CardlessFeatures kBoth =
    kCardlessFeatureAvx2 | kCardlessFeatureAvx512;

int Chosen(CardlessFeatures features,
           uint32_t host_size = sizeof(CardlessHost)) {
  const CardlessHost host = {.struct_size = host_size, .features = features};
  return cardless_plugin(&host)->op_count;
}

TEST(EntryTest, ChoosesTheBestBuildThatTheFeaturesAllow) {
  EXPECT_EQ(Chosen(0), kBaseline.op_count);
  EXPECT_EQ(Chosen(kCardlessFeatureAvx2), kAvx2.op_count);
  EXPECT_EQ(Chosen(kBoth), kAvx512.op_count);
  EXPECT_EQ(Chosen(kBoth | kCardlessFeatureAvx512Bf16), kAvx512.op_count);
}

TEST(EntryTest, DoesNotReadFeaturesPastTheEndOfAnOlderHost) {
  EXPECT_EQ(Chosen(kBoth, offsetof(CardlessHost, features)),
            kBaseline.op_count);
}

}  // namespace
