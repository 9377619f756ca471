name: cardless
description: >-
  Installs cardless beside the job's PyTorch, runs pytest on the simulated card, and uploads the
  findings to code scanning.

inputs:
  wheel:
    description: >-
      A wheel's path or URL, a folder of wheels, or a checkout or git URL to build. By default the
      wheel comes from the release that the action's ref names. With no such release, the action's
      own source is built.
    default: ""
  args:
    description: More arguments for pytest, quoted as for a shell. Nothing in them is expanded.
    default: ""
  python:
    description: The interpreter that has PyTorch and the project's packages.
    default: python
  sarif-file:
    description: Where to write the findings.
    default: cardless.sarif
  upload:
    description: >-
      Whether to upload the findings, as true or false. Uploading needs the permission
      "security-events: write".
    default: "true"
  category:
    description: The name of this analysis in code scanning. Each job of a matrix needs its own.
    default: cardless
  token:
    description: The token with which the release is read.
    default: ${{ github.token }}

outputs:
  sarif-file:
    description: The file of findings, or nothing if pytest stopped before it could write one.
    value: ${{ steps.test.outputs.sarif-file }}

# Values reach the steps only as variables, so a shell never reads one as code.
runs:
  using: composite
  steps:
    - name: Install cardless
      id: install
      shell: bash
      env:
        ACTION_PATH: ${{ github.action_path }}
        ACTION_REF: ${{ github.action_ref }}
        ACTION_REPOSITORY: ${{ github.action_repository }}
        GH_TOKEN: ${{ inputs.token }}
        INPUT_PYTHON: ${{ inputs.python }}
        INPUT_UPLOAD: ${{ inputs.upload }}
        INPUT_WHEEL: ${{ inputs.wheel }}
      run: bash "$ACTION_PATH/install.sh"

    - name: Run the tests
      id: test
      shell: bash
      env:
        ACTION_PATH: ${{ github.action_path }}
        INPUT_ARGS: ${{ inputs.args }}
        INPUT_PYTHON: ${{ inputs.python }}
        INPUT_SARIF_FILE: ${{ inputs.sarif-file }}
      run: '"$INPUT_PYTHON" "$ACTION_PATH/run_tests.py"'

    # Findings fail the tests, so this step also has to run after a failure.
    - name: Upload the findings
      if: ${{ !cancelled() && inputs.upload == 'true' && steps.test.outputs.sarif-file != '' }}
      uses: github/codeql-action/upload-sarif@v4
      with:
        sarif_file: ${{ steps.test.outputs.sarif-file }}
        category: ${{ inputs.category }}
