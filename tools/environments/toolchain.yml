# What builds the product, but for Python and PyTorch.
channels: [conda-forge]
dependencies:
  # Binaries from GCC 14 need a newer libstdc++ than Debian 12 has.
  - gxx_linux-64=12
  - sysroot_linux-64=2.28
  - libabseil=20260526
  - xbyak=7.37
  - gtest=1.18
