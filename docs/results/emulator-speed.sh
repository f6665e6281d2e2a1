#!/usr/bin/env bash
# Writes emulator-speed.csv, the table of speed in docs/emulator.md. It needs GNU time and a built oxgemm, and no GPU.
# Usage: docs/results/emulator-speed.sh [PROGRAM]    The default is target/debug/oxgemm.
set -euo pipefail
here=$(dirname "$0")
program=${1:-$here/../../target/debug/oxgemm}

measure() {
    { env time -f '%U %S %M' "$program" --backend emulator --variant "$1" --size "$2" --emulate "$3" >/dev/null; } 2>&1 |
        tail -n 1 | awk '{ printf "%.1f,%.0f", $1 + $2, $3 / 1024 }'
}

processor=$(sed -n '/^model name/{s/.*: //p;q}' /proc/cpuinfo)
table="# Processor time and peak memory of oxgemm --variant V --size N --emulate FORM, the check included.
# A debug build on $(nproc) cores of an $processor at a load average of $(cut -d. -f1 /proc/loadavg), by docs/results/emulator-speed.sh.
Variant,N,Source: seconds,Source: MB,PTX: seconds,PTX: MB"
for run in naive:256 tiled:256 double-buffered:256 mma:512 hopper:1024; do
    variant=${run%:*} size=${run#*:}
    source=$(measure "$variant" "$size" source)
    ptx=$(measure "$variant" "$size" ptx)
    table+=$'\n'"$variant,$size,$source,$ptx"
done
echo "$table" >"$here/emulator-speed.csv"
