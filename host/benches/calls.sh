#!/usr/bin/env bash
# What a call costs the host. Usage: host/benches/calls.sh [FOLDER of a release liboxgemm.so]
set -euo pipefail
host=$(cd "$(dirname "$0")/.." && pwd)
library=$(cd "${1:-$host/../target/release}" && pwd)
work=$(mktemp -d)
trap 'rm -r "$work"' EXIT

cc -O2 -shared -fPIC -Wl,-soname,libcuda.so.1 "$host/tests/cli/mock_driver.c" -o "$work/libcuda.so.1"
cc -O2 "$host/benches/calls.c" -I"$host/include" -L"$library" -Wl,-rpath,"$library" -loxgemm "$work/libcuda.so.1" -o "$work/calls"

echo "oxgemm alone, on a driver that does nothing:"
LD_LIBRARY_PATH=$work "$work/calls"
echo "With the real driver, and its cache of compiled kernels off:"
CUDA_CACHE_DISABLE=1 "$work/calls"
