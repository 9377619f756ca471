# shellcheck shell=bash
# Sourced by the scripts beside it: makes conda-forge environments on first use.

root=$(cd "$(dirname "$(readlink -f "${BASH_SOURCE[0]}")")/.." && pwd)
cache=${XDG_CACHE_HOME:-$HOME/.cache}/cardless

# Prints the prefix of the environment that tools/environments/$1.yml describes.
environment() {
  local file=$root/tools/environments/$1.yml packages
  # `conda create` reads no YAML, and `conda env create` cannot leave out the user's own channels.
  mapfile -t packages < <(sed -n 's/^  - \([^ ]*\).*/\1/p' "$file")
  # TORCH_RELEASE replaces the pinned PyTorch, and leaves torchvision's version to the solver.
  if [[ $1 == product && -n ${TORCH_RELEASE:-} ]]; then
    packages=("${packages[@]/#pytorch=*/pytorch=$TORCH_RELEASE=cpu_mkl*}")
    packages=("${packages[@]/#torchvision=*/torchvision=*=cpu*}")
  fi
  environment_with "$1" "${packages[@]}"
}

# environment_with NAME PACKAGE...
# The prefix holds the packages' hash, so clones share it and a change starts afresh.
environment_with() {
  local prefix
  prefix=$cache/$1-$(sha256sum <<<"${*:2}" | cut -c1-8)
  mkdir -p "$cache" || return
  (
    flock 9 && create_environment "$prefix" "${@:2}" &&
      add_requirements "$root/tools/environments/$1.txt" "$prefix"
  ) 9>"$prefix.lock" >&2 || return
  echo "$prefix"
}

create_environment() {
  local prefix=$1 installer
  [[ -e $prefix/.complete ]] && return
  if ! installer=$(command -v micromamba || command -v mamba || command -v conda); then
    echo "cardless installs its toolchain from conda-forge, and found none of micromamba, mamba and conda on PATH."
    echo "Get one: https://mamba.readthedocs.io/en/latest/installation/micromamba-installation.html"
    return 1
  fi
  echo "cardless: making the environment $prefix (first use only)"
  rm -rf "$prefix"
  "$installer" create --yes --override-channels --channel conda-forge \
    --prefix "$prefix" "${@:2}" </dev/null && touch "$prefix/.complete"
}

add_requirements() {
  local file=$1 prefix=$2
  [[ ! -e $file ]] || cmp -s "$file" "$prefix/.requirements" && return
  echo "cardless: installing $(basename "$file") into $prefix"
  "$prefix/bin/python" -I -m pip install --quiet --root-user-action=ignore -r "$file" </dev/null &&
    cp "$file" "$prefix/.requirements"
}

# A stack is a library that would change how PyTorch behaves in every other test. Its packages
# therefore go into a folder of their own, for PYTHONPATH.
# shellcheck disable=SC2034  # The scripts that source this file use it.
stacks=(triton triton-upstream)
# These are too large for the usual tests. Each has its own in tests/stacks.
# shellcheck disable=SC2034
large_stacks=(llamafactory training vllm)

stack_folder() {
  echo "$cache/stack-$1-$(sha256sum <"$root/tools/environments/$1.txt" | cut -c1-8)"
}

# Prints the folder of the stack $1, after installing it if need be.
stack() {
  local folder product
  folder=$(stack_folder "$1") && product=$(environment product) || return
  (
    flock 9 || exit
    [[ -e $folder/.complete ]] && exit
    echo "cardless: installing $1 into $folder (first use only)"
    rm -rf "$folder"
    "$product/bin/python" -I -m pip install --quiet --root-user-action=ignore --no-deps \
      --target "$folder" -r "$root/tools/environments/$1.txt" </dev/null || exit
    # The binaries in these wheels need CUDA. Without them vLLM is the "empty" build that
    # vllm-ascend asks for.
    find "$folder" \( -path "$folder/vllm/*.so" -o -path "$folder/torchaudio/*.so" \) -delete
    touch "$folder/.complete"
  ) 9>"$folder.lock" >&2 || return
  echo "$folder"
}
