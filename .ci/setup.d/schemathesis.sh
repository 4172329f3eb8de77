#!/usr/bin/env bash
# In an environment of its own: homeassistant-api brings a fork of urllib3 that takes the original's place and breaks it.
set -euo pipefail

home=.tools/schemathesis
[[ -x $home/bin/schemathesis ]] && exit
.venv/bin/python -m venv --clear "$home/venv"
"$home/venv/bin/python" -m pip install -q 'schemathesis==4.32.*'
mkdir -p "$home/bin"
ln -sf ../venv/bin/schemathesis "$home/bin/schemathesis"
