#!/usr/bin/env bash
# Usage: deps.sh [--check] JOB...
# Installs the packages that packages.txt lists for those jobs and that are missing. With --check, or where
# the system is not Debian 12, it only names them, and fails.
set -euo pipefail

install=true
if [ "$1" = --check ]; then
    install=false
    shift
fi
[[ " $* " != *" build "* ]] || set -- agent "$@"

is_debian_12() {
    grep -qsx 'ID=debian' "${OS_RELEASE:-/etc/os-release}" && grep -qsx 'VERSION_ID="12"' "${OS_RELEASE:-/etc/os-release}"
}

is_present() {
    local package=$1 sign=$2
    if [[ $sign == node || $sign == npm ]]; then # often installed from elsewhere, and Debian's would conflict
        command -v "$sign" >/dev/null
    elif is_debian_12; then
        [ "$(dpkg-query -W -f '${db:Status-Status}' "$package" 2>/dev/null)" = installed ]
    elif [[ $sign == '<'* ]]; then
        echo "#include $sign" | gcc -E -x c - >/dev/null 2>&1
    else
        command -v "$sign" >/dev/null
    fi
}

case $(uname -m) in
aarch64) other=x86_64 other_debian=amd64 ;;
*) other=aarch64 other_debian=arm64 ;;
esac

packages=()
signs=()
while read -r job package sign; do
    [[ " $* " == *" $job "* ]] || continue
    package=${package/@-cross/$other_debian-cross}
    package=${package/@/${other/_/-}}
    sign=${sign/@/$other}
    is_present "$package" "$sign" && continue
    packages+=("$package")
    signs+=("$sign")
done <"$(dirname "$0")/packages.txt"

if [ ${#packages[@]} = 0 ]; then
    exit 0
elif ! is_debian_12; then
    echo "These are missing. Install them with your distribution's package manager:" >&2
    for i in "${!packages[@]}"; do
        printf '  %-28s (on Debian: %s)\n' "${signs[i]}" "${packages[i]}" >&2
    done
    exit 1
elif ! $install; then
    echo "These packages are missing: ${packages[*]}. 'make deps' installs them." >&2
    exit 1
fi

echo "Installing: ${packages[*]}"
"$(dirname "$0")/as-root.sh" sh -c "apt-get -qq update && DEBIAN_FRONTEND=noninteractive \
apt-get -qq install --yes --no-install-recommends ${packages[*]} </dev/null >/dev/null"
