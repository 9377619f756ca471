#!/usr/bin/env bash
# run_pytest.sh PYTHON INSTALLATION ARGUMENTS...
set -euo pipefail
python=$(readlink -f "$1")
export PYTHONUSERBASE=$PWD/$2 HOME=$TEST_TMPDIR
shift 2
exec "$python" -m pytest --basetemp="$TEST_TMPDIR/pytest" --junitxml="$XML_OUTPUT_FILE" -q "$@"
