// What GCC 12's headers call that the libstdc++ of manylinux_2_28, which is
// GCC 8's, lacks. These work with any later one too.

#include <exception>
#include <new>
#include <sstream>
#include <string>

// That library has these two out of line, and they count the references.
void CopyPointer(void* to, const void* from) noexcept
    asm("_ZNSt15__exception_ptr13exception_ptrC1ERKS0_");
void DestroyPointer(void* pointer) noexcept
    asm("_ZNSt15__exception_ptr13exception_ptrD1Ev");

// NOLINTBEGIN(bugprone-*): the names are the standard library's.

void std::exception_ptr::_M_addref() noexcept {
  void* copy = nullptr;
  CopyPointer(static_cast<void*>(&copy), this);
}

void std::exception_ptr::_M_release() noexcept { DestroyPointer(this); }

void std::__throw_bad_array_new_length() { throw std::bad_array_new_length(); }

template std::ostringstream::basic_ostringstream();
template std::string std::stringbuf::str() const&;

// NOLINTEND(bugprone-*)
