// Records what the JIT has compiled, for `cardless jit-dump`.

#ifndef CARDLESS_CORE_LAUNCH_LISTINGS_H_
#define CARDLESS_CORE_LAUNCH_LISTINGS_H_

#include <string>
#include <string_view>
#include <vector>

#include "jit/backend.h"
#include "jit/code.h"

namespace cardless::launch {

struct Listing {
  std::vector<std::string> ops;  // Several operators may share a kernel.
  std::string ir;
  // The code has a single return instruction, and its constants follow that.
  std::string machine_code;
};

// Starts recording. Nothing is recorded before this is called.
void KeepListings();

// Records that `op` uses `code`, which was compiled from `source`.
void NoteCode(std::string_view op, const jit::Source& source,
              const jit::Code& code);

// Returns the listings in the order of their compilation.
std::vector<Listing> Listings();

}  // namespace cardless::launch

#endif  // CARDLESS_CORE_LAUNCH_LISTINGS_H_
