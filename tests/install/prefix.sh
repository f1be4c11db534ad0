#!/usr/bin/env bash
# Usage: prefix.sh LINK [BUILD_DIR]. Removes the installation that LINK leads to. Given a build, it then installs that
# outside the checkout, moves it to show that it is relocatable, and points LINK there.
set -euo pipefail
link=$1
if [[ -L $link ]]; then
    old=$(readlink "$link")
    rm -rf "$link" "$old"
    [[ ! -d ${old%/*} ]] || rmdir "${old%/*}"
fi
[[ ${2-} ]] || exit 0

place=$(mktemp -d)
ln -s "$place/prefix" "$link"
cmake --install "$2" --prefix "$place/prefix.first" >/dev/null || { rm -rf "$place" && exit 1; }
mv "$place/prefix.first" "$place/prefix"
