#include "core/runtime/settings.h"

#include <map>
#include <string>

#include "absl/status/statusor.h"
#include "gmock/gmock.h"
#include "gtest/gtest.h"
#include "sim/bytes.h"
#include "sim/fuzzing.h"
#include "sim/machine.h"

namespace cardless::runtime {
namespace {

using ::testing::HasSubstr;

struct Variables : std::map<std::string, std::string> {
  using map::map;

  const char* operator()(const char* name) const {
    return contains(name) ? at(name).c_str() : nullptr;
  }
};

absl::StatusOr<Settings> Read(
    const Variables& variables,
    const sim::Vendor& vendor = *sim::FindVendor("ascend")) {
  return ReadSettings(vendor, variables);
}

int Count(const Variables& variables,
          const sim::Vendor& vendor = *sim::FindVendor("ascend")) {
  return CountDevices(vendor, variables);
}

TEST(SettingsTest, EmptyIsUnset) {
  const Settings settings =
      Read({{"CARDLESS_SOC", ""}, {"CARDLESS_DEVICES", " "}}).value();
  EXPECT_EQ(settings.chip->name, "Ascend910B3");
  EXPECT_EQ(settings.devices, 2);
  EXPECT_EQ(settings.memory_bytes, 64 * sim::kGiB);
  EXPECT_FALSE(settings.fallback_is_error);
}

TEST(SettingsTest, CaseAndSpacesDoNotMatter) {
  const Settings settings = Read({{"CARDLESS_SOC", " ascend910a\r\n"},
                                  {"CARDLESS_DEVICES", " 0 "},
                                  {"CARDLESS_ISA", "BaseLine"},
                                  {"CARDLESS_FALLBACK", "\tERROR"}})
                                .value();
  EXPECT_EQ(settings.chip->name, "Ascend910A");
  EXPECT_EQ(settings.devices, 0);
  EXPECT_EQ(settings.isa, CardlessFeatures{0});
  EXPECT_TRUE(settings.fallback_is_error);
}

TEST(SettingsTest, ReadsSizes) {
  for (const char* text :
       {"256MiB", "256 mb", "256M", "0.25GiB", "268435456"}) {
    EXPECT_EQ(Read({{"CARDLESS_MEMORY", text}})->memory_bytes, 256 * sim::kMiB);
  }
}

TEST(SettingsTest, AnErrorNamesTheVariableAndWhatItAccepts) {
  const char* const cases[][3] = {
      {"CARDLESS_SOC", "A100", "Ascend910B3"},
      {"CARDLESS_DEVICES", "33", "0 to 32"},
      {"CARDLESS_DEVICES", "-1", "0 to 32"},
      {"CARDLESS_MEMORY", "64", "256MiB"},
      {"CARDLESS_MEMORY", "-1GiB", "256MiB"},
      {"CARDLESS_MEMORY", "1e30", "256MiB"},
      {"CARDLESS_MEMORY", "1,5GiB", "256MiB"},
      {"ASCEND_LAUNCH_BLOCKING", "2", "0, 1"},
      {"TASK_QUEUE_ENABLE", "3", "0, 1, 2"},
      {"PYTORCH_NPU_ALLOC_CONF", "expandable_segments:yes", "True or False"},
      {"CARDLESS_ISA", "neon", "avx2"},
      {"CARDLESS_FALLBACK", "1", "error"},
      {"CARDLESS_VENDOR", "\xff", "ascend"},
  };
  for (const auto& [name, value, accepted] : cases) {
    const Variables variables = {{name, value}};
    EXPECT_THAT(Read(variables).status().message(),
                testing::AllOf(HasSubstr(name), HasSubstr(accepted)));
    EXPECT_EQ(Count(variables), 2);
  }
}

TEST(SettingsTest, ThereAreEnoughDevicesForTheLauncher) {
  EXPECT_EQ(Count({{"LOCAL_WORLD_SIZE", "8"}}), 8);
  EXPECT_EQ(Count({{"LOCAL_WORLD_SIZE", "8"}, {"CARDLESS_DEVICES", "3"}}), 3);
}

TEST(SettingsTest, VisibleDevicesFollowTheVendorsRules) {
  const char* const name = "ASCEND_RT_VISIBLE_DEVICES";
  EXPECT_EQ(Count({{name, ""}}), 0);
  EXPECT_EQ(Count({{name, "4,6,7"}}), 3);
  EXPECT_EQ(Count({{name, "0,1x,2"}}), 2);
  EXPECT_EQ(Count({{name, "1,0"}}), 0);
  EXPECT_EQ(Count({{name, "0,5,1"}, {"CARDLESS_DEVICES", "4"}}), 1);
}

TEST(SettingsTest, MusaTakesVisibleDevicesInAnyOrder) {
  const char* const name = "MUSA_VISIBLE_DEVICES";
  EXPECT_EQ(Count({{name, "3, 1,0"}}, *sim::FindVendor("musa")), 3);
  EXPECT_EQ(Count({{name, "1,1"}}, *sim::FindVendor("musa")), 0);
  EXPECT_EQ(Count({{name, "-1"}}, *sim::FindVendor("musa")), 0);
}

TEST(SettingsTest, AVendorReadsOnlyItsOwn) {
  const Variables variables = {
      {"ASCEND_RT_VISIBLE_DEVICES", "0"},
      {"TASK_QUEUE_ENABLE", "9"},
      {"MUSA_LAUNCH_BLOCKING", "1"},
      {"PYTORCH_MUSA_ALLOC_CONF", "cpu:unified,expandable_segments:True"}};
  const Settings settings = Read(variables, *sim::FindVendor("musa")).value();
  EXPECT_EQ(settings.chip->name, "MTT S4000");
  EXPECT_EQ(settings.devices, 2);
  EXPECT_TRUE(settings.launches_block);
  EXPECT_TRUE(settings.allocator.expandable);
  EXPECT_THAT(Read({{"CARDLESS_SOC", "Ascend910A"}}, *sim::FindVendor("musa"))
                  .status()
                  .message(),
              HasSubstr("MTT S80"));
  EXPECT_FALSE(Read({{"PYTORCH_NPU_ALLOC_CONF", "cpu:unified"}}).ok());
}

TEST(SettingsTest, AFuzzedValueIsInRangeOrNamesItsVariable) {
  sim::Fuzz(
      {"1.5 GiB", "256MiB", "0,1,2", "3", "Ascend910B3", "avx2", "report",
       "max_split_size_mb:64"},
      1000, [](const std::string& text) {
        for (const char* name :
             {"CARDLESS_SOC", "CARDLESS_DEVICES", "CARDLESS_MEMORY",
              "CARDLESS_ISA", "CARDLESS_RULES", "CARDLESS_DRY_RUN_SMALL",
              "CARDLESS_DRY_RUN", "CARDLESS_SANITIZE", "CARDLESS_FALLBACK",
              "LOCAL_WORLD_SIZE", "ASCEND_RT_VISIBLE_DEVICES",
              "MUSA_VISIBLE_DEVICES", "PYTORCH_ALLOC_CONF"}) {
          for (const sim::Vendor* vendor : sim::Vendors()) {
            const int count = Count({{name, text}}, *vendor);
            EXPECT_TRUE(count >= 0 && count <= sim::Machine::kMaxDevices)
                << text;
            const absl::StatusOr<Settings> settings =
                Read({{name, text}}, *vendor);
            if (settings.ok()) {
              EXPECT_EQ(settings->devices, count) << text;
              EXPECT_GE(settings->memory_bytes, 2 * sim::kMiB) << text;
              EXPECT_GE(settings->small_bytes, 0) << text;
            } else {
              EXPECT_THAT(settings.status().message(), HasSubstr(name));
            }
          }
        }
      });
}

}  // namespace
}  // namespace cardless::runtime
