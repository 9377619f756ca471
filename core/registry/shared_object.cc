#include "core/registry/shared_object.h"

#include <dlfcn.h>
#include <elf.h>
#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <cstdint>
#include <cstring>
#include <string>
#include <string_view>
#include <vector>

#include "absl/cleanup/cleanup.h"
#include "absl/status/status.h"
#include "absl/status/status_macros.h"
#include "absl/status/statusor.h"
#include "absl/strings/str_cat.h"

namespace cardless::registry {
namespace {

absl::Status Refuse(const auto&... reason) {
  return absl::InvalidArgumentError(absl::StrCat(reason...));
}

struct File {
  absl::Status CheckHolds(uint64_t offset, uint64_t bytes) const {
    if (offset <= size && bytes <= size - offset) return absl::OkStatus();
    return Refuse("it is truncated: it has ", size,
                  " bytes, and its headers describe at least ", offset + bytes);
  }

  template <typename T>
  absl::StatusOr<std::vector<T>> Read(uint64_t offset, uint64_t count) const {
    ABSL_RETURN_IF_ERROR(CheckHolds(offset, count * sizeof(T)));
    std::vector<T> items(count);
    if (pread(descriptor, items.data(), count * sizeof(T),
              static_cast<off_t>(offset)) < 0) {
      return Refuse(strerror(errno));
    }
    return items;
  }

  int descriptor;
  uint64_t size;
};

// Gives the ELF code of the architecture that this library was built for.
Elf64_Half HostMachine() {
  Dl_info self;
  dladdr(reinterpret_cast<void*>(&HostMachine), &self);
  return static_cast<const Elf64_Ehdr*>(self.dli_fbase)->e_machine;
}

absl::StatusOr<Elf64_Ehdr> ReadHeader(const File& file) {
  if (file.size == 0) return Refuse("it is empty, and so truncated");
  const auto magic = file.Read<char>(0, SELFMAG);
  if (!magic.ok() || std::memcmp(magic->data(), ELFMAG, SELFMAG) != 0) {
    return Refuse("it is no plugin: it is not a shared object");
  }
  ABSL_ASSIGN_OR_RETURN(const auto headers, file.Read<Elf64_Ehdr>(0, 1));
  const Elf64_Ehdr& header = headers.front();
  if (header.e_ident[EI_CLASS] != ELFCLASS64 ||
      header.e_machine != HostMachine() || header.e_type != ET_DYN) {
    return Refuse(
        "it is no plugin: it is not a shared object for this machine's "
        "architecture");
  }
  return header;
}

absl::Status CheckExports(const File& file, const Elf64_Ehdr& header,
                          std::string_view symbol) {
  ABSL_ASSIGN_OR_RETURN(const auto sections,
                        file.Read<Elf64_Shdr>(header.e_shoff, header.e_shnum));
  for (const Elf64_Shdr& table : sections) {
    if (table.sh_type != SHT_DYNSYM || table.sh_link >= sections.size())
      continue;
    const Elf64_Shdr& strings = sections[table.sh_link];
    ABSL_ASSIGN_OR_RETURN(auto names,
                          file.Read<char>(strings.sh_offset, strings.sh_size));
    names.push_back('\0');
    ABSL_ASSIGN_OR_RETURN(
        const auto symbols,
        file.Read<Elf64_Sym>(table.sh_offset,
                             table.sh_size / sizeof(Elf64_Sym)));
    for (const Elf64_Sym& entry : symbols) {
      if (entry.st_shndx != SHN_UNDEF && entry.st_name < names.size() &&
          &names[entry.st_name] == symbol) {
        return absl::OkStatus();
      }
    }
  }
  return Refuse("it is no plugin: it does not export the symbol ", symbol);
}

}  // namespace

absl::Status CheckSharedObject(const std::string& file,
                               std::string_view symbol) {
  // Opening a pipe would otherwise wait for a writer.
  const int descriptor = open(file.c_str(), O_RDONLY | O_NONBLOCK | O_CLOEXEC);
  if (descriptor < 0) return Refuse(strerror(errno));
  const absl::Cleanup closer = [descriptor] { close(descriptor); };
  struct stat facts = {};
  if (fstat(descriptor, &facts) != 0 || !S_ISREG(facts.st_mode)) {
    return Refuse("it is not a regular file");
  }

  const File opened = {descriptor, static_cast<uint64_t>(facts.st_size)};
  ABSL_ASSIGN_OR_RETURN(const Elf64_Ehdr header, ReadHeader(opened));
  ABSL_ASSIGN_OR_RETURN(
      const auto segments,
      opened.Read<Elf64_Phdr>(header.e_phoff, header.e_phnum));
  for (const Elf64_Phdr& segment : segments) {
    ABSL_RETURN_IF_ERROR(opened.CheckHolds(segment.p_offset, segment.p_filesz));
  }
  return CheckExports(opened, header, symbol);
}

}  // namespace cardless::registry
