#!/usr/bin/env bash
# run_pytest.sh PYTHON INSTALLATION CC ARGUMENTS...
set -euo pipefail
python=$(readlink -f "$1")
export PYTHONUSERBASE=$PWD/$2 HOME=$TEST_TMPDIR CXX=${3%gcc}g++
# conda-forge's older builds of PyTorch find their headers through an activated environment.
export CONDA_PREFIX=${python%/bin/*}
shift 3
# STACK names the variable in which tools/bazel has put a library's folder.
[[ -z ${STACK:-} ]] || export PYTHONPATH=${!STACK}
# Native output is not captured, since a crash would lose it.
exec "$python" -X faulthandler -m pytest --capture=sys --basetemp="$TEST_TMPDIR/pytest" \
  --junitxml="$XML_OUTPUT_FILE" -q "$@"
