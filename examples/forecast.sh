#!/usr/bin/env bash
# Writes forecast.csv: the next two weeks' sales, each day with an 80% interval.
set -euo pipefail
here=$(dirname "$0")

ens run "$here/forecast.yaml"
ens fit "$here/forecast.yaml" -o bakery.ens
ens predict bakery.ens "$here/data/bakery_next.csv" --id date --as loaves -o forecast.csv
