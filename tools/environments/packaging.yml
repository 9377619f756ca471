# What makes a wheel of a build.
channels: [conda-forge]
dependencies:
  - python=3.12
  - auditwheel=6.6
  - patchelf=0.19
  - py-lief=0.17
  - pyproject-metadata=0.9
  - wheel=0.48
