#!/usr/bin/env bash
# A bare Debian root in which the tests boot real systemd, with settled's dependencies (and no others) in /opt/settled.
set -euo pipefail

home=.tools/debian
root=$home/root # one level down, so that its programs do not join those in .tools/*/bin
packages=systemd,python3,python3-venv,mosquitto,mosquitto-clients

if ! dpkg -s debootstrap systemd-container git >/dev/null 2>&1; then
  apt-get update -q && apt-get install -qy --no-install-recommends debootstrap systemd-container git
fi

if [[ $(cat "$home/installed" 2>/dev/null) != "$packages" ]]; then
  rm -rf "$home" && mkdir -p "$home"
  PATH=$PATH:/usr/sbin unshare --mount debootstrap --variant=minbase --include="$packages" bookworm "$root" >"$home/log"
  echo "$packages" >"$home/installed"
fi

.venv/bin/python - >"$home/requirements.txt" <<'PYTHON'
import tomllib

with open("pyproject.toml", "rb") as file:
    print(*tomllib.load(file)["project"]["dependencies"], sep="\n")
PYTHON
stamp=$(cat "$home/requirements.txt" constraints.txt | sha256sum)
if [[ $(cat "$home/dependencies" 2>/dev/null) != "$stamp" ]]; then
  PATH=$PATH:/usr/sbin chroot "$root" /usr/bin/python3 -m venv --clear /opt/settled
  .venv/bin/python -m pip install -q --root-user-action=ignore --python-version 3.11 --only-binary :all: \
    --target "$root/opt/settled/lib/python3.11/site-packages" -c constraints.txt -r "$home/requirements.txt"
  echo "$stamp" >"$home/dependencies"
fi
