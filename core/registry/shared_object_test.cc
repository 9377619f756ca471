#include "core/registry/shared_object.h"

#include <elf.h>

#include <cstddef>
#include <cstdio>
#include <fstream>
#include <string>

#include "absl/status/status.h"
#include "gmock/gmock.h"
#include "gtest/gtest.h"
#include "sim/fuzzing.h"

namespace cardless::registry {
namespace {

// All that the check reads, so that most edits hit some of it.
std::string SmallestPlugin() {
  struct File {
    Elf64_Ehdr header;
    Elf64_Phdr segment;
    Elf64_Shdr sections[2];
    Elf64_Sym symbol;
    char names[8];
  };
  const File file = {
      .header = {.e_ident = {ELFMAG0, ELFMAG1, ELFMAG2, ELFMAG3, ELFCLASS64},
                 .e_type = ET_DYN,
                 .e_machine = EM_X86_64,
                 .e_phoff = offsetof(File, segment),
                 .e_shoff = offsetof(File, sections),
                 .e_phnum = 1,
                 .e_shnum = 2},
      .segment = {.p_type = PT_LOAD, .p_filesz = sizeof file},
      .sections = {{.sh_offset = offsetof(File, names), .sh_size = 8},
                   {.sh_type = SHT_DYNSYM,
                    .sh_offset = offsetof(File, symbol),
                    .sh_size = sizeof(Elf64_Sym)}},
      .symbol = {.st_shndx = 1},
      .names = "entry"};
  return {reinterpret_cast<const char*>(&file), sizeof file};
}

absl::Status Check(const std::string& bytes, const char* symbol = "entry") {
  const std::string path = testing::TempDir() + "plugin.so";
  std::remove(path.c_str());  // To truncate it would wait for the disk.
  std::ofstream(path) << bytes;
  return CheckSharedObject(path, symbol);
}

TEST(SharedObjectTest, NeedsTheSymbolAndEveryByte) {
  const std::string plugin = SmallestPlugin();
  EXPECT_TRUE(Check(plugin).ok());
  EXPECT_THAT(Check(plugin, "other").message(),
              testing::HasSubstr("does not export"));
  for (size_t size = SELFMAG; size < plugin.size(); ++size) {
    EXPECT_THAT(Check(plugin.substr(0, size)).message(),
                testing::HasSubstr("truncated"));
  }
}

TEST(SharedObjectTest, FuzzedFilesGetAVerdict) {
  sim::Fuzz({SmallestPlugin()}, 10000, [](const std::string& bytes) {
    const absl::Status status = Check(bytes);
    EXPECT_TRUE(status.ok() ? bytes.starts_with(ELFMAG)
                            : status.message().starts_with("it is "))
        << status;
  });
}

}  // namespace
}  // namespace cardless::registry
