#!/usr/bin/env bash
# Prints the Debian mirror to download from: $DEBIAN_MIRROR, else the one that apt uses. Prints nothing
# where there is neither.
set -euo pipefail

if [ -n "${DEBIAN_MIRROR:-}" ]; then
    echo "${DEBIAN_MIRROR%/}"
elif command -v apt-get >/dev/null; then
    # shellcheck disable=SC2016 # apt expands $(REPO_URI) itself
    apt-get indextargets --format '$(REPO_URI)' 'Label: Debian' 'Created-By: Packages' | sed -n '1s,/$,,p'
fi
