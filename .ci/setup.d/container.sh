#!/usr/bin/env bash
# Podman, and the image. Its base is made here from Debian's packages, so no image registry is needed.
set -euo pipefail

packages=(podman runc catatonit mmdebstrap)
if ! dpkg -s "${packages[@]}" >/dev/null 2>&1; then
  apt-get update -qq
  DEBIAN_FRONTEND=noninteractive apt-get install -y -qq --no-install-recommends "${packages[@]}"
fi
# Beside the other installations. The tests wait for it, and build it themselves if this has failed.
.venv/bin/python -m tests.support.containers &
