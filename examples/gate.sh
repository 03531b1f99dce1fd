#!/usr/bin/env bash
# Fail when a spec scores worse than its committed baseline. With --accept, make that baseline.
# Usage: gate.sh SPEC BASELINE.json [--accept]
set -euo pipefail
spec=$1 baseline=$2

if [ "${3:-}" = --accept ]; then
  result=$(ens run "$spec" --format json)
  printf '%s\n' "$result" >"$baseline"
else
  ens compare "$spec" --baseline "$baseline" --max-drop 0.5% --junit ens.xml
fi
