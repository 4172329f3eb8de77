#!/usr/bin/env bash
# Installs a real Home Assistant for the tests, in .tools/home-assistant (about 1 GB).
set -euo pipefail

version=2026.12
home=.tools/home-assistant
integrations=(api websocket_api onboarding config demo group template manual script scene automation
  input_boolean input_button input_datetime input_number input_select input_text
  local_calendar local_todo mobile_app person mqtt rest_command)
stamp="$version ${integrations[*]}"

if ! PATH=$PATH:/usr/sbin command -v ip >/dev/null; then
  apt-get update -q && apt-get install -qy iproute2
fi
[[ $(cat "$home/installed" 2>/dev/null) == "$stamp" ]] && exit

# Its Python lies one level down, so that only `hass` joins the programs in .tools/*/bin.
[[ -x $home/python/bin/python ]] || micromamba create -qy -p "$PWD/$home/python" -c conda-forge python=3.14 pip
python=$home/python/bin/python
"$python" -m pip install -q --root-user-action=ignore "homeassistant==$version.*"

# Home Assistant would fetch these as it starts, but the tests give it no network.
"$python" - "${integrations[@]}" >"$home/requirements.txt" <<'PYTHON'
import json, sys
from pathlib import Path

import homeassistant
from homeassistant.const import Platform

components = Path(homeassistant.__file__).with_name("components")
defaults = "analytics application_credentials backup frontend hardware labs logger network system_health"
waiting, seen, requirements = [*sys.argv[1:], *defaults.split(), *Platform], set(), set()
while waiting:
    if (name := waiting.pop()) not in seen:
        seen.add(name)
        manifest = json.loads((components / name / "manifest.json").read_text())
        waiting += manifest.get("dependencies", []) + manifest.get("after_dependencies", [])
        requirements.update(manifest.get("requirements", []))
for requirement in sorted(requirements):
    print("home-assistant-frontend" if requirement.startswith("home-assistant-frontend") else requirement)
PYTHON
"$python" -m pip install -q --root-user-action=ignore -r "$home/requirements.txt"

mkdir -p "$home/bin"
ln -sf ../python/bin/hass "$home/bin/hass"
echo "$stamp" >"$home/installed"
