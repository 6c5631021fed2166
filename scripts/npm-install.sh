#!/usr/bin/env bash
# Usage: npm-install.sh PROJECT FOLDER NPM-FLAG
# Installs exactly what the project's lock file names into FOLDER/node_modules, whole or not at all. No package's
# own scripts are run.
set -euo pipefail

project=$1 folder=$2
mkdir -p "$folder"
scratch=$(mktemp -d "$folder/partial.XXXXXX")
trap 'rm -rf "$scratch"' EXIT
cp "$project/package.json" "$project/package-lock.json" "$scratch"
echo "page: downloading npm packages ($3)"
if ! (cd "$scratch" && npm ci --ignore-scripts --no-audit --no-fund --no-update-notifier --loglevel=error "$3" >/dev/null); then
    echo "page: npm could not install the packages of $project. It needs its registry, or a cache that has them" >&2
    exit 1
fi
mv --no-target-directory "$scratch/node_modules" "$folder/node_modules" || [ -d "$folder/node_modules" ]
