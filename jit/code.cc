#include "jit/code.h"

#include <sys/mman.h>
#include <unistd.h>

#include <cerrno>
#include <cstring>
#include <memory>

#include "absl/status/status.h"
#include "absl/strings/str_cat.h"

namespace cardless::jit {

CodeOrError Code::Load(std::span<const uint8_t> bytes) {
  const auto refused = [] {
    return absl::UnavailableError(absl::StrCat(
        "the system refused executable memory for generated code: ",
        strerror(errno)));
  };
  const size_t page = getpagesize();
  const size_t size = (bytes.size() + page - 1) / page * page;
  void* pages = mmap(nullptr, size, PROT_READ | PROT_WRITE,
                     MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (pages == MAP_FAILED) return refused();
  std::shared_ptr<const Code> code(new Code(pages, size));
  std::memcpy(pages, bytes.data(), bytes.size());
  if (mprotect(pages, size, PROT_READ | PROT_EXEC) != 0) return refused();
  return code;
}

Code::~Code() { munmap(pages_, mapped_bytes_); }

}  // namespace cardless::jit
