# shellcheck shell=bash
# Sourced by the scripts beside it: makes conda-forge environments on first use.

root=$(cd "$(dirname "$(readlink -f "${BASH_SOURCE[0]}")")/.." && pwd)
cache=${XDG_CACHE_HOME:-$HOME/.cache}/cardless

# Prints the prefix of the environment that tools/environments/$1.yml describes.
# The prefix holds the file's hash, so clones share it and an edit starts afresh.
environment() {
  local file=$root/tools/environments/$1.yml prefix
  prefix=$cache/$1-$(sha256sum <"$file" | cut -c1-8)
  mkdir -p "$cache" || return
  (
    flock 9 && create_environment "$file" "$prefix" && add_requirements "${file%.yml}.txt" "$prefix"
  ) 9>"$prefix.lock" >&2 || return
  echo "$prefix"
}

create_environment() {
  local file=$1 prefix=$2 installer packages
  [[ -e $prefix/.complete ]] && return
  if ! installer=$(command -v micromamba || command -v mamba || command -v conda); then
    echo "cardless installs its toolchain from conda-forge, and found none of micromamba, mamba and conda on PATH."
    echo "Get one: https://mamba.readthedocs.io/en/latest/installation/micromamba-installation.html"
    return 1
  fi
  echo "cardless: installing $(basename "$file") into $prefix (first use only)"
  # `conda create` reads no YAML, and `conda env create` cannot leave out the user's own channels.
  mapfile -t packages < <(sed -n 's/^  - \([^ ]*\).*/\1/p' "$file")
  rm -rf "$prefix"
  "$installer" create --yes --override-channels --channel conda-forge \
    --prefix "$prefix" "${packages[@]}" </dev/null && touch "$prefix/.complete"
}

add_requirements() {
  local file=$1 prefix=$2
  [[ ! -e $file ]] || cmp -s "$file" "$prefix/.requirements" && return
  echo "cardless: installing $(basename "$file") into $prefix"
  "$prefix/bin/python" -I -m pip install --quiet --root-user-action=ignore -r "$file" </dev/null &&
    cp "$file" "$prefix/.requirements"
}
