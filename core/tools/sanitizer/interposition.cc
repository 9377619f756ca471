#include "core/tools/sanitizer/interposition.h"

#include <dlfcn.h>
#include <elf.h>
#include <link.h>
#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <cstddef>
#include <cstdint>
#include <span>
#include <string_view>

#include "absl/functional/function_ref.h"

namespace cardless::tools::sanitizer {
namespace {

// The program or one of its shared libraries, as the dynamic linker mapped it.
class LoadedObject {
 public:
  explicit LoadedObject(const dl_phdr_info& info)
      : base_(info.dlpi_addr), headers_(info.dlpi_phdr, info.dlpi_phnum) {
    const auto found =
        std::ranges::find(headers_, PT_DYNAMIC, &Elf64_Phdr::p_type);
    if (found != headers_.end())
      dynamic_ = At<const Elf64_Dyn>(base_ + found->p_vaddr);
  }

  // If this object defines the function, later look-ups find the replacement.
  void Redefine(const Interposer& interposer) const {
    const auto* table = Table<const uint32_t>(DT_GNU_HASH);
    if (table == nullptr || table[0] == 0) return;
    uint32_t hash = 5381;
    for (const char letter : interposer.name) hash = hash * 33 + letter;
    // The GNU hash table's header has the count of buckets, the first hashed
    // symbol and the count of the Bloom filter's 64-bit words, which precede
    // the buckets.
    const uint32_t* buckets = table + 4 + size_t{2} * table[2];
    const uint32_t* chain = buckets + table[0];
    for (uint32_t i = buckets[hash % table[0]]; i != STN_UNDEF; ++i) {
      Elf64_Sym& symbol = Table<Elf64_Sym>(DT_SYMTAB)[i];
      if (symbol.st_shndx != SHN_UNDEF &&
          ELF64_ST_TYPE(symbol.st_info) == STT_FUNC &&
          NameOf(symbol) == interposer.name) {
        *interposer.original = base_ + symbol.st_value;
        Overwrite(symbol.st_value, interposer.replacement - base_);
      }
      if ((chain[i - table[1]] & 1) != 0) break;
    }
  }

  // Points this object's imports at the replacements.
  void Rebind(std::span<const Interposer> interposers) const {
    const auto* symbols = Table<const Elf64_Sym>(DT_SYMTAB);
    for (const auto relocations : {Relocations(DT_JMPREL, DT_PLTRELSZ),
                                   Relocations(DT_RELA, DT_RELASZ)}) {
      for (const Elf64_Rela& relocation : relocations) {
        const auto type = ELF64_R_TYPE(relocation.r_info);
        if (type != R_X86_64_JUMP_SLOT && type != R_X86_64_GLOB_DAT) continue;
        const Elf64_Sym& symbol = symbols[ELF64_R_SYM(relocation.r_info)];
        if (symbol.st_shndx != SHN_UNDEF) continue;
        const auto found =
            std::ranges::find(interposers, NameOf(symbol), &Interposer::name);
        if (found != interposers.end() && *found->original != 0) {
          Overwrite(*At<uintptr_t>(base_ + relocation.r_offset),
                    found->replacement);
        }
      }
    }
  }

 private:
  template <typename T>
  static T* At(uintptr_t address) {
    return reinterpret_cast<T*>(address);  // NOLINT(performance-no-int-to-ptr)
  }

  // Gives zero if the dynamic section has no such entry.
  uintptr_t Entry(int64_t tag) const {
    for (const Elf64_Dyn* entry = dynamic_;
         entry != nullptr && entry->d_tag != DT_NULL; ++entry) {
      if (entry->d_tag == tag) return entry->d_un.d_val;
    }
    return 0;
  }

  template <typename T>
  T* Table(int64_t tag) const {
    const uintptr_t address = Entry(tag);
    // The linker cannot relocate a read-only dynamic section, as the vDSO has.
    return At<T>(address != 0 && address < base_ ? base_ + address : address);
  }

  std::span<const Elf64_Rela> Relocations(int64_t tag, int64_t size) const {
    return {Table<const Elf64_Rela>(tag), Entry(size) / sizeof(Elf64_Rela)};
  }

  std::string_view NameOf(const Elf64_Sym& symbol) const {
    return Table<const char>(DT_STRTAB) + symbol.st_name;
  }

  // Stores into a word of this object, even on a read-only page.
  void Overwrite(uintptr_t& word, uintptr_t value) const {
    const uintptr_t page_size = getpagesize();
    const auto address = reinterpret_cast<uintptr_t>(&word);
    const uintptr_t page = address / page_size * page_size;
    int protection = PROT_READ;
    bool is_relro = false;
    for (const Elf64_Phdr& header : headers_) {
      const uintptr_t begin = base_ + header.p_vaddr;
      const uintptr_t end = begin + header.p_memsz;
      if (address < begin || address >= end) continue;
      is_relro |= header.p_type == PT_GNU_RELRO && page + page_size <= end;
      if (header.p_type != PT_LOAD) continue;
      if ((header.p_flags & PF_W) != 0) protection |= PROT_WRITE;
      if ((header.p_flags & PF_X) != 0) protection |= PROT_EXEC;
    }
    if (mprotect(At<void>(page), page_size, protection | PROT_WRITE) != 0)
      return;
    std::atomic_ref(word).store(value);
    mprotect(At<void>(page), page_size, is_relro ? PROT_READ : protection);
  }

  const uintptr_t base_;
  const std::span<const Elf64_Phdr> headers_;
  const Elf64_Dyn* dynamic_ = nullptr;
};

// Visits the objects in the order of loading, which is the order of the
// linker's search.
void ForEachObject(absl::FunctionRef<void(const LoadedObject&)> visit) {
  dl_iterate_phdr(
      [](dl_phdr_info* info, size_t, void* context) {
        (*static_cast<decltype(visit)*>(context))(LoadedObject(*info));
        return 0;
      },
      &visit);
}

}  // namespace

void Interpose(std::span<const Interposer> interposers) {
  int objects = 0;
  ForEachObject([&](const LoadedObject& object) {
    ++objects;
    for (const Interposer& interposer : interposers) {
      if (*interposer.original == 0) object.Redefine(interposer);
    }
  });
  // Another thread may still be relocating the last of those objects. dladdr()
  // waits for the linker's lock, and so for that. Any later object binds to the
  // replacements by itself.
  Dl_info unused;
  dladdr(&objects, &unused);
  ForEachObject([&](const LoadedObject& object) {
    if (objects-- > 0) object.Rebind(interposers);
  });
}

}  // namespace cardless::tools::sanitizer
