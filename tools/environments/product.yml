# What builds, runs and tests the product.
channels: [conda-forge]
dependencies:
  - python=3.12
  - pytorch=2.13.0=cpu_mkl*
  - torchvision=0.28.0=cpu*
  # Binaries from GCC 14 need a newer libstdc++ than Debian 12 has.
  - gxx_linux-64=12
  - sysroot_linux-64=2.28
  - libabseil=20260526
  - xbyak=7.37
  - gtest=1.18
  - pybind11=3.0
  - pytest=9.1
  - scikit-learn=1.9
  - timm=1.0
