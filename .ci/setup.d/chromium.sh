#!/usr/bin/env bash
# For the page's tests: Debian's Chromium, a font for the screenshot, and nginx as a real reverse proxy.
set -euo pipefail
packages=(chromium fonts-inter)
if ! dpkg -s "${packages[@]}" >/dev/null 2>&1; then
  apt-get update -qq
  DEBIAN_FRONTEND=noninteractive apt-get install -y -qq --no-install-recommends "${packages[@]}"
fi
# Not Debian's, which would start a server on port 80.
[ -x .tools/nginx/bin/nginx ] || micromamba create -y -q -p "$PWD/.tools/nginx" -c conda-forge nginx
# axe-core, for accessibility. Only its one script is used, so Node.js is needed only to fetch it.
if [ ! -f .tools/axe/node_modules/axe-core/axe.min.js ]; then
  node=$PWD/.tools/axe/node
  command -v npm >/dev/null || micromamba create -qy -p "$node" -c conda-forge nodejs=24
  PATH=$node/bin:$PATH npm install --prefix .tools/axe --silent --ignore-scripts --no-audit --no-fund axe-core@4.14.1
fi
