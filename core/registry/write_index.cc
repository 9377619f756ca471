// Prints the index of some plugins: write_index FOLDER FILE...
// Each FILE's path starts with FOLDER, where the index is to lie.

#include <dlfcn.h>

#include <algorithm>
#include <iostream>
#include <string>
#include <string_view>
#include <vector>

#include "core/plugin/abi.h"
#include "core/registry/index.h"

int main(int count, char** arguments) {
  if (count < 2) return 1;
  const std::string_view folder = arguments[1];
  std::vector<std::string> files(arguments + 2, arguments + count);
  std::ranges::sort(files);
  // No plan runs, so this host needs no services.
  static constexpr CardlessHost kHost = {.struct_size = sizeof kHost,
                                         .abi_version = kCardlessAbiVersion};
  for (const std::string& file : files) {
    void* library = dlopen(file.c_str(), RTLD_NOW | RTLD_LOCAL);
    void* entry =
        library == nullptr ? nullptr : dlsym(library, CARDLESS_ENTRY_SYMBOL);
    if (entry == nullptr) {
      std::cerr << dlerror() << '\n';
      return 1;
    }
    std::cout << cardless::registry::IndexEntry(
        file.substr(folder.size() + 1),
        *reinterpret_cast<CardlessEntry>(entry)(&kHost));
  }
  return std::cout.flush() ? 0 : 1;
}
