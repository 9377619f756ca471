#!/usr/bin/env bash
# install.sh PREFIX
# Fills the user's image with Python, PyTorch and cardless. The Containerfile sets the variables.
set -euo pipefail
prefix=$1
checkout=$(cd "$(dirname "$0")/../.." && pwd)

if [[ -n $WHEEL && ! -f $checkout/$WHEEL ]]; then
  echo "WHEEL has to be a file's path from the root of the build's context, but is '$WHEEL'." >&2
  exit 2
fi
if [[ $TORCH_FROM != conda-forge && $TORCH_FROM != *://* ]]; then
  echo "TORCH_FROM has to be conda-forge or an index's URL, but is '$TORCH_FROM'." >&2
  exit 2
fi

# Downloads stay in the cache, which is no part of the image.
export MAMBA_ROOT_PREFIX=$HOME/.cache/mamba MAMBA_SSL_VERIFY=$PIP_CERT
create=(micromamba create --yes --override-channels --channel conda-forge --prefix "$prefix")
pip_install=("$prefix/bin/python" -m pip install)

if [[ $TORCH_FROM == conda-forge ]]; then
  "${create[@]}" "python=$PYTHON" pip "pytorch=$TORCH=cpu*"
else
  "${create[@]}" "python=$PYTHON" pip
  "${pip_install[@]}" --index-url "$TORCH_FROM" "torch==$TORCH"
fi

read -ra others <<<"$PACKAGES"
# PyTorch is named again, so that pip fails if a package needs another, and does not replace it.
"${pip_install[@]}" "torch==$TORCH" "$checkout/$WHEEL" "${others[@]}"
