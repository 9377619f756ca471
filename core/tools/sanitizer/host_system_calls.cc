#include <sys/ioctl.h>
#include <sys/socket.h>
#include <sys/uio.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <climits>
#include <cstddef>
#include <cstdint>
#include <iterator>
#include <span>
#include <string_view>
#include <utility>

#include "absl/container/inlined_vector.h"
#include "core/tools/sanitizer/host_access.h"
#include "core/tools/sanitizer/interposition.h"

namespace cardless::tools::sanitizer {
namespace {

// Which of a function's arguments describe its buffers.
enum class Shape : uint8_t {
  kBuffer,        // (descriptor, data, bytes, ...)
  kVector,        // (descriptor, iovecs, count, ...)
  kMessage,       // (descriptor, msghdr, ...)
  kItems,         // (data, size, count, ...)
  kCheckedItems,  // (data, capacity, size, count, ...)
  kLeading,       // (data, bytes, ...)
  kRequest,       // (descriptor, request, data)
};

struct Function {
  std::string_view name;
  Shape shape;
  bool writes;  // Whether the kernel writes the buffers, or reads them.
};

// The `_chk` variants are what _FORTIFY_SOURCE calls. stdio is here because it
// gives large buffers straight to the kernel, by calls within the C library.
constexpr Function kFunctions[] = {
    {"read", Shape::kBuffer, true},
    {"pread", Shape::kBuffer, true},
    {"pread64", Shape::kBuffer, true},
    {"recv", Shape::kBuffer, true},
    {"recvfrom", Shape::kBuffer, true},
    {"__read_chk", Shape::kBuffer, true},
    {"__pread_chk", Shape::kBuffer, true},
    {"__pread64_chk", Shape::kBuffer, true},
    {"__recv_chk", Shape::kBuffer, true},
    {"__recvfrom_chk", Shape::kBuffer, true},
    {"write", Shape::kBuffer, false},
    {"pwrite", Shape::kBuffer, false},
    {"pwrite64", Shape::kBuffer, false},
    {"send", Shape::kBuffer, false},
    {"sendto", Shape::kBuffer, false},
    {"readv", Shape::kVector, true},
    {"preadv", Shape::kVector, true},
    {"preadv2", Shape::kVector, true},
    {"preadv64", Shape::kVector, true},
    {"preadv64v2", Shape::kVector, true},
    {"process_vm_readv", Shape::kVector, true},
    {"writev", Shape::kVector, false},
    {"pwritev", Shape::kVector, false},
    {"pwritev2", Shape::kVector, false},
    {"pwritev64", Shape::kVector, false},
    {"pwritev64v2", Shape::kVector, false},
    {"process_vm_writev", Shape::kVector, false},
    {"recvmsg", Shape::kMessage, true},
    {"sendmsg", Shape::kMessage, false},
    {"fread", Shape::kItems, true},
    {"fread_unlocked", Shape::kItems, true},
    {"__fread_chk", Shape::kCheckedItems, true},
    {"__fread_unlocked_chk", Shape::kCheckedItems, true},
    {"fwrite", Shape::kItems, false},
    {"fwrite_unlocked", Shape::kItems, false},
    {"getrandom", Shape::kLeading, true},
    {"ioctl", Shape::kRequest, true},
};

AccessHandlers installed;
uintptr_t originals[std::size(kFunctions)];

// Each function takes at most six integers or pointers, and returns one. Those
// travel in the same registers whatever their types, so one signature serves.
using Word = uintptr_t;
using Signature = Word (*)(Word, Word, Word, Word, Word, Word);

template <typename Pointer>
Pointer As(Word word) {
  return reinterpret_cast<Pointer>(word);  // NOLINT(performance-no-int-to-ptr)
}

// Keeps the buffers of one call accessible for as long as it lives.
class OpenBuffers {
 public:
  OpenBuffers(const Function& function, std::array<Word, 4> arguments)
      : writes_(function.writes) {
    const auto [first, second, third, fourth] = arguments;
    switch (function.shape) {
      case Shape::kBuffer:
        Open(As<void*>(second), third);
        break;
      case Shape::kVector:
        OpenEach(As<const iovec*>(second), static_cast<unsigned>(third));
        break;
      case Shape::kMessage:
        if (const auto* message = As<const msghdr*>(second))
          OpenEach(message->msg_iov, message->msg_iovlen);
        break;
      case Shape::kItems:
        Open(As<void*>(first), second * third);
        break;
      case Shape::kCheckedItems:
        Open(As<void*>(first), third * fourth);
        break;
      case Shape::kLeading:
        Open(As<void*>(first), second);
        break;
      case Shape::kRequest:
        // The oldest requests encode neither a direction nor a size.
        writes_ = _IOC_DIR(second) != _IOC_WRITE;
        Open(As<void*>(third), std::max<size_t>(_IOC_SIZE(second), 1));
        break;
    }
  }
  OpenBuffers(const OpenBuffers&) = delete;
  OpenBuffers& operator=(const OpenBuffers&) = delete;
  ~OpenBuffers() {
    const int saved_errno = errno;
    for (const Access& access : opened_) installed.after(access);
    errno = saved_errno;
  }

 private:
  void Open(void* data, size_t bytes) {
    const Access access = {static_cast<std::byte*>(data),
                           static_cast<int64_t>(bytes), writes_};
    if (access.bytes > 0 && installed.before(access)) opened_.push_back(access);
  }

  void OpenEach(const iovec* buffers, size_t count) {
    // The system call itself will refuse these.
    if (buffers == nullptr || count > IOV_MAX) return;
    for (const iovec& buffer : std::span(buffers, count))
      Open(buffer.iov_base, buffer.iov_len);
  }

  bool writes_;
  absl::InlinedVector<Access, 2> opened_;
};

template <size_t kIndex>
Word Wrapper(Word a, Word b, Word c, Word d, Word e, Word f) {
  const OpenBuffers buffers(kFunctions[kIndex], {a, b, c, d});
  return As<Signature>(originals[kIndex])(a, b, c, d, e, f);
}

template <size_t... kIndices>
void Wrap(std::index_sequence<kIndices...>) {
  const Interposer interposers[] = {{kFunctions[kIndices].name,
                                     reinterpret_cast<Word>(&Wrapper<kIndices>),
                                     &originals[kIndices]}...};
  Interpose(interposers);
}

}  // namespace

void WatchSystemCalls(AccessHandlers handlers) {
  installed = handlers;
  Wrap(std::make_index_sequence<std::size(kFunctions)>());
}

}  // namespace cardless::tools::sanitizer
