#ifndef CARDLESS_JIT_TESTING_H_
#define CARDLESS_JIT_TESTING_H_

#include <sys/mman.h>

#include <cstddef>
#include <span>

namespace cardless::jit {

// A buffer that ends at an inaccessible page. Sanitizers do not instrument
// generated code, so this is how a test catches an access past the end.
class GuardedBuffer {
 public:
  explicit GuardedBuffer(size_t size)
      : mapped_(size / kPage * kPage + 2 * kPage) {
    pages_ =
        static_cast<std::byte*>(mmap(nullptr, mapped_, PROT_READ | PROT_WRITE,
                                     MAP_PRIVATE | MAP_ANONYMOUS, -1, 0));
    std::byte* guard = pages_ + mapped_ - kPage;
    mprotect(guard, kPage, PROT_NONE);
    bytes_ = {guard - size, size};
  }
  GuardedBuffer(const GuardedBuffer&) = delete;
  ~GuardedBuffer() { munmap(pages_, mapped_); }

  std::span<std::byte> bytes() const { return bytes_; }
  template <typename T>
  std::span<T> As() const {
    return {reinterpret_cast<T*>(bytes_.data()), bytes_.size() / sizeof(T)};
  }

 private:
  static constexpr size_t kPage = 4096;
  size_t mapped_;
  std::byte* pages_;
  std::span<std::byte> bytes_;
};

}  // namespace cardless::jit

#endif  // CARDLESS_JIT_TESTING_H_
