#!/usr/bin/env bash
# The real ntfy server, for the channel's tests.
set -euo pipefail
[ -x .tools/ntfy/bin/ntfy ] || micromamba create -y -q -p "$PWD/.tools/ntfy" -c conda-forge 'ntfy>=2.16'
