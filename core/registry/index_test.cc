#include "core/registry/index.h"

#include <gtest/gtest.h>

#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

namespace cardless::registry {
namespace {

constexpr const char* kParameters[] = {"other", "self"};
constexpr CardlessOp kFull = {.struct_size = sizeof kFull,
                              .undefined_tensors = 2,
                              .names = "a::b a::b.c",
                              .argument_count = 2,
                              .result_count = 1,
                              .signature = "(Tensor self, Tensor other) -> ()",
                              .backward = "self: b(grad)",
                              .sizes = "x = 1\nself",
                              .writes = "other",
                              .aliases = "",
                              .flags = 5,
                              .host_arguments = "self",
                              .parameters = kParameters,
                              .storage_dtypes = UINT64_MAX};
constexpr CardlessOp kBare = {.struct_size = sizeof kBare, .names = "a::d"};
constexpr const CardlessOp* kOps[] = {&kFull, &kBare};
constexpr CardlessPlugin kTable = {
    .op_count = 2, .ops = kOps, .generates = true};

TEST(IndexTest, GivesBackWhatEachPluginDeclares) {
  const std::string text =
      IndexEntry("x/a.so", kTable) + IndexEntry("b.so", kTable);
  std::string_view index = text;
  for (const std::string_view file : {"x/a.so", "b.so"}) {
    const Indexed plugin = TakeEntry(index).value_or(Indexed());
    ASSERT_EQ(plugin.file, file);
    EXPECT_EQ(plugin.declarations, Declarations(kTable));
    EXPECT_TRUE(plugin.generates);
    ASSERT_EQ(plugin.ops.size(), 2U);
    const CardlessOp& full = plugin.ops[0];
    EXPECT_EQ(full.struct_size, kFull.struct_size);
    EXPECT_EQ(full.undefined_tensors, kFull.undefined_tensors);
    EXPECT_STREQ(full.names, kFull.names);
    EXPECT_EQ(full.result_count, kFull.result_count);
    EXPECT_STREQ(full.signature, kFull.signature);
    EXPECT_STREQ(full.backward, kFull.backward);
    EXPECT_STREQ(full.sizes, kFull.sizes);
    EXPECT_STREQ(full.writes, kFull.writes);
    EXPECT_STREQ(full.aliases, "");
    EXPECT_EQ(full.flags, kFull.flags);
    EXPECT_STREQ(full.host_arguments, kFull.host_arguments);
    EXPECT_EQ(full.storage_dtypes, kFull.storage_dtypes);
    ASSERT_EQ(full.argument_count, 2);
    EXPECT_STREQ(full.parameters[0], "other");
    EXPECT_STREQ(full.parameters[1], "self");
    EXPECT_EQ(plugin.ops[1].aliases, nullptr);
    EXPECT_EQ(plugin.ops[1].parameters, nullptr);
  }
  EXPECT_TRUE(index.empty());
}

TEST(IndexTest, RefusesAnEntryThatIsCutAnywhere) {
  const std::string text = IndexEntry("a.so", kTable);
  for (size_t size = 0; size < text.size(); ++size) {
    std::string_view index(text.data(), size);
    EXPECT_FALSE(TakeEntry(index).has_value()) << size;
  }
}

}  // namespace
}  // namespace cardless::registry
