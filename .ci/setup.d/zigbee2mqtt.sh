#!/usr/bin/env bash
# The real Zigbee2MQTT, which the tests run on a radio of their own. The census reads its converters.
set -euo pipefail

packages=(zigbee2mqtt@2.14.1)
home=$PWD/.tools/zigbee2mqtt
[[ $(cat "$home/installed" 2>/dev/null) == "${packages[*]}" ]] && exit

# Node.js lies one level down, so that it does not join the programs in .tools/*/bin.
[[ -x $home/node/bin/node ]] || micromamba create -qy -p "$home/node" -c conda-forge nodejs=24
PATH=$home/node/bin:$PATH npm install --prefix "$home" --silent --ignore-scripts --no-audit --no-fund "${packages[@]}"
echo "${packages[*]}" >"$home/installed"
