# The linters.
channels: [conda-forge]
dependencies:
  - python=3.12
  - clang-format-19
  # Older ones spend most of their time in the headers of libraries.
  - clang-tools=22
  - clang-22  # clang-tidy's built-in headers
  - buildifier=8.5
  - ruff=0.16
  - mypy=1.20
  - shellcheck=0.11
  - actionlint=1.7
