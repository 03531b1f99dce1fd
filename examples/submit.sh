#!/usr/bin/env bash
# Train the default portfolio, and print a submission: the id and the prediction for each test row.
# Usage: submit.sh TRAIN TEST TARGET ID > submission.csv
set -euo pipefail
train=$1 test=$2 target=$3 id=$4
model=$(mktemp)
trap 'rm -f "$model"' EXIT

ens fit "$train" --target "$target" --set "data.id=$id" -o "$model" >&2
ens predict "$model" "$test" --as "$target" --no-probabilities
