# Bazel stands alone because it pins another Abseil than PyTorch does.
channels: [conda-forge]
dependencies:
  - bazel=7.7.1
