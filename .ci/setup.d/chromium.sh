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
