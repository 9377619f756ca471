#!/usr/bin/env bash
# The action's first step: installs cardless and pytest. action.yml sets the variables.
set -euo pipefail
shopt -s nullglob

fail() {
  echo "::error title=cardless::$1"
  exit 2
}

# This is checked now, because a misspelt value would otherwise skip the upload in silence.
[[ $INPUT_UPLOAD == true || $INPUT_UPLOAD == false ]] || fail "The input 'upload' takes true or false."
tag=$("$INPUT_PYTHON" -c 'import sys; print("cp%d%d" % sys.version_info[:2])') ||
  fail "The input 'python' names no working interpreter."
pattern="cardless-*-$tag-$tag-*.whl"

source=$INPUT_WHEEL
if [[ -z $source ]]; then
  source=$(mktemp -d "$RUNNER_TEMP/cardless.XXXXXX")
  # An action that is used by its path has neither a repository nor a ref.
  if [[ -z $ACTION_REPOSITORY || -z $ACTION_REF ]] ||
    ! gh release download --repo "$GITHUB_SERVER_URL/$ACTION_REPOSITORY" --pattern "$pattern" \
      --dir "$source" -- "$ACTION_REF"; then
    echo "::warning title=cardless::Found no released wheel for $tag at the action's ref." \
      "Building cardless takes ten to twenty minutes. Use a release's tag, or the input 'wheel'."
    source=$ACTION_PATH/../..
  fi
fi

if [[ -d $source && -e $source/pyproject.toml ]]; then
  source=$(realpath -- "$source") # pip would look a bare name up in its index.
elif [[ -d $source ]]; then
  # The file is named to pip, which could otherwise prefer a package of this name from its index.
  # shellcheck disable=SC2206  # The pattern is meant to be expanded.
  wheels=("$source"/$pattern)
  ((${#wheels[@]} == 1)) || fail "The folder of wheels has ${#wheels[@]} that match $pattern, and needs one."
  source=${wheels[0]}
elif [[ ! -f $source && $source != *://* ]]; then
  fail "The input 'wheel' is neither a file, a folder nor a URL."
fi

# A build runs other people's code, which has no use for the token.
env -u GH_TOKEN "$INPUT_PYTHON" -m pip install -- "$source" pytest
