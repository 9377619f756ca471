// What the JIT has compiled, for `cardless jit-dump`.

#ifndef CARDLESS_CORE_LAUNCH_LISTINGS_H_
#define CARDLESS_CORE_LAUNCH_LISTINGS_H_

#include <string>
#include <string_view>
#include <vector>

#include "jit/code.h"
#include "jit/code_cache.h"

namespace cardless::launch {

struct Listing {
  std::vector<std::string> ops;  // Several may share a kernel.
  std::string ir;
  std::string machine_code;  // Its constants follow its only `ret`.
};

// Until this is called, nothing is kept.
void KeepListings();

void NoteCode(std::string_view op, const jit::CodeCache::Source& source,
              const jit::Code& code);

// In the order of compilation.
std::vector<Listing> Listings();

}  // namespace cardless::launch

#endif  // CARDLESS_CORE_LAUNCH_LISTINGS_H_
