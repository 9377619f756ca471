# Builds the wheels of a release when it is published, and attaches them to it.
# A manual run only builds them, and keeps them as artifacts.
name: Release wheels

on:
  release:
    types: [published]
  workflow_dispatch:

permissions:
  contents: read

jobs:
  build:
    runs-on: ubuntu-24.04
    timeout-minutes: 240
    strategy:
      fail-fast: false
      matrix:
        python: ["3.10", "3.11", "3.12", "3.13"]
    steps:
      - uses: actions/checkout@v6
        with:
          persist-credentials: false
      # A release is built from nothing, so that no other run's cache can affect it.
      - uses: ./.github/prepare
      - name: Build the wheel
        env:
          PYTHON: ${{ matrix.python }}
        run: tools/release-wheels --python "$PYTHON" "$RUNNER_TEMP/wheels"
      - uses: actions/upload-artifact@v7
        with:
          name: wheel-${{ matrix.python }}
          path: ${{ runner.temp }}/wheels/*.whl
          if-no-files-found: error

  # Only this job may write, and it runs none of the project's code.
  attach:
    if: github.event_name == 'release'
    needs: build
    runs-on: ubuntu-24.04
    permissions:
      contents: write
    steps:
      - uses: actions/download-artifact@v8
        with:
          pattern: wheel-*
          path: wheels
          merge-multiple: true
      - name: Attach the wheels
        env:
          GH_REPO: ${{ github.repository }}
          GH_TOKEN: ${{ github.token }}
          TAG: ${{ github.event.release.tag_name }}
        run: gh release upload --clobber -- "$TAG" wheels/*.whl
