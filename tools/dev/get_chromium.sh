#!/usr/bin/env bash
# Unpacks Debian's headless Chromium, and the libraries of it that this machine lacks, as FOLDER/bin/chromium. It
# installs nothing, and so needs no privileges.
set -euo pipefail

folder=$(realpath --canonicalize-missing "$1")
type -P apt-get >/dev/null || { echo "dev: install Chromium, or name one in FRIT_CHROMIUM" >&2; exit 1; }
rm -rf "$folder"
mkdir -p "$folder"/{bin,apt/lists/partial,apt/archives/partial}
apt=(apt-get --quiet=2 -o Debug::NoLocking=1 -o Dir::Cache="$folder/apt" -o Dir::State::Lists="$folder/apt/lists")
"${apt[@]}" update
"${apt[@]}" install --download-only --no-install-recommends chromium-headless-shell fonts-dejavu-core
for package in "$folder"/apt/archives/*.deb; do dpkg-deb --extract "$package" "$folder"; done
rm -rf "$folder/apt"

cat >"$folder/bin/chromium" <<'SCRIPT'
#!/bin/sh
root=$(dirname "$0")/..
export LD_LIBRARY_PATH="$root/usr/lib/$(uname -m)-linux-gnu" XDG_DATA_HOME="$root/usr/share"
exec "$root/usr/lib/chromium/chromium-headless-shell" "$@"
SCRIPT
chmod +x "$folder/bin/chromium"
