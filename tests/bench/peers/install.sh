#!/usr/bin/env bash
# Installs the peers that only the race needs. Run from the repository root, with micromamba on PATH.
set -euo pipefail

# Each lies one level down, so that none of its programs joins those in .tools/*/bin.
node=$PWD/.tools/peers/node-red
dbos=$PWD/.tools/peers/dbos

[[ -x $node/bin/node ]] || micromamba create -qy -p "$node" -c conda-forge nodejs=24
[[ -x $node/bin/node-red ]] || PATH=$node/bin:$PATH npm install --silent --no-audit --global --prefix "$node" node-red@5

if [[ ! -x $dbos/bin/dbos ]]; then
  .venv/bin/python -m venv "$dbos"
  "$dbos/bin/python" -m pip install -q "dbos==3.*" "paho-mqtt==2.*"
fi
