# Kineto's headers include {fmt}, which not every release of PyTorch ships.
channels: [conda-forge]
dependencies:
  - fmt=12.1
