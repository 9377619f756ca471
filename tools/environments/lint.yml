# The linters.
channels: [conda-forge]
dependencies:
  - python=3.12
  - clang-tools=19
  - clang-19  # clang-tidy's built-in headers
  - buildifier=8.5
  - ruff=0.16
  - mypy=1.20
  - shellcheck=0.11
