#!/usr/bin/env bash
# One spec over every CSV in a folder, into one table with mean ranks.
# Usage: many_files.sh SPEC FOLDER TARGET [options of ens compare, such as --format csv]
set -euo pipefail
spec=$1 folder=$2 target=$3
results=$(mktemp -d)
trap 'rm -rf "$results"' EXIT

for file in "$folder"/*.csv; do
  name=$(basename "$file" .csv)
  ens run "$spec" --data "$file" --target "$target" --out "$results/$name" --quiet >/dev/null
done
ens compare "$results" "${@:4}"
