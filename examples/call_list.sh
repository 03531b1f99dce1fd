#!/usr/bin/env bash
# Writes call_list.csv: the customers who are worth a call, each with three reasons.
set -euo pipefail
here=$(dirname "$0")

ens run "$here/call_list.yaml"
ens fit "$here/call_list.yaml" -o churn.ens
ens predict churn.ens "$here/data/customers_march.csv" --only yes --reasons 3 -o call_list.csv
