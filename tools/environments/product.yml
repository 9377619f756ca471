# What a checkout builds for, and runs and tests with.
channels: [conda-forge]
dependencies:
  - python=3.12
  - pytorch=2.13.0=cpu_mkl*
  - torchvision=0.28.0=cpu*
  - pytest=9.1
  - scikit-learn=1.9
  - timm=1.0
