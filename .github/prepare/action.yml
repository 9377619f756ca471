name: Prepare a runner
description: Makes one of GitHub's runners ready to build and test cardless.

inputs:
  cache:
    description: The name under which Bazel's disk cache is kept. With none, it is not kept.
    default: ""

runs:
  using: composite
  steps:
    - name: Make room for the environments
      shell: bash
      run: sudo rm -rf /usr/local/lib/android /usr/share/dotnet /usr/local/.ghcup /opt/hostedtoolcache/CodeQL

    - uses: mamba-org/setup-micromamba@v2
      with:
        init-shell: none

    - if: inputs.cache != ''
      uses: actions/cache@v5
      with:
        path: ~/.cache/cardless/disk
        key: ${{ inputs.cache }}-${{ hashFiles('tools/environments/*.yml') }}-${{ github.sha }}
        restore-keys: ${{ inputs.cache }}-${{ hashFiles('tools/environments/*.yml') }}-
