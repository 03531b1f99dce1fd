#!/usr/bin/env bash
# For CI: fit a new model, and let it replace the live one only if it does as well on the newest
# labelled rows, which neither was trained on. It writes check.md and check.xml either way.
# Usage: monthly_check.sh SPEC NEWEST.csv LIVE.ens
set -euo pipefail
spec=$1 newest=$2 live=$3

ens fit "$spec" -o candidate.ens
ens score candidate.ens "$newest" --against "$live" --max-drop 2% \
  --junit check.xml --format markdown >check.md
mv candidate.ens "$live"
