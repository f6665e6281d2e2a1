#!/usr/bin/env bash
# Makes the run that the docs' tables and charts are generated from. It needs a Hopper card, cuBLAS, ncu, and oxgemm on PATH,
# with liboxgemm.so beside it, as in target/release. `nvcc_beside` needs nvcc, and `maths` cargo and rust-src. `peers` needs
# a python with the package, PyTorch and transformers.
#
#   docs/results/measure.sh            every step that measures
#   docs/results/measure.sh STEP...    only these
#   docs/results/measure.sh docs       no GPU: brings the README and docs/ up to date with the files here
#
# $WEIGHTS names a matrix file in the results' folder to measure `split` on too. The kept run's is GPT-2's tensor
# h.5.mlp.c_fc.weight, from OpenAI's model openai-community/gpt2.
#
# Results go beside this script, or into $RESULTS. A step that fails doesn't stop the others.
set -u
shopt -s nullglob
# Without a card a step must fail, and not replace its file with the emulator's.
export OXGEMM_BACKEND=gpu

weights=${WEIGHTS:+,$WEIGHTS}

ladder() { oxgemm bench --suite ladder --out ladder.json; }
suite() { oxgemm bench --suite shapes --dtype f32,tf32,f16,bf16 --out suite.json; }
split() { oxgemm bench --variant split --size 2048,4096,8192 --data "uniform,normal,log-uniform$weights" --out split.json; }
accuracy() { oxgemm accuracy --data "all$weights" --out accuracy.json; }
primitives() { oxgemm primitives --out primitives.json; }
profile() { oxgemm profile --ladder --report ladder.ncu-rep --out profile.json; }
attention() {
    local rung rungs=()
    for rung in f32,variant=naive f32,variant=flash bf16,variant=mma bf16,variant=hopper; do
        rungs+=(--op "attention:batch=2,heads=16,length=2048,size=128,dtype=$rung")
    done
    oxgemm bench --op attention --only ladder --out attention.json &&
        oxgemm profile "${rungs[@]}" --report attention.ncu-rep --out attention-profile.json
}
sweep() { oxgemm bench --suite sizes --dtype f32,f16 --out sweep.json; }
sustained() { oxgemm bench --size 4096,8192 --dtype bf16 --layout nt --sustained --out sustained.json; }
fairness() { oxgemm bench --suite shapes --variant cublas --dtype f16 --out fairness.json; }
timeline() { oxgemm timeline --out timeline && rm timeline.trace.json timeline.svg; }
calls() { "$root/host/benches/calls.sh" "$(dirname "$(command -v oxgemm)")" >calls.new && mv calls.new calls.csv; }
sum_up() { awk -f "$root/docs/results/other.awk" "$@"; }
# Each card keeps a file of its own, and `docs` makes one table of them all.
other() {
    local card
    oxgemm bench --shapes "$root/docs/results/other-shapes.csv" --dtype f32,tf32,f16,bf16 --rounds 4 --csv >other.new &&
        card=$(sum_up other.new | awk -F, 'END { gsub(/[^A-Za-z0-9]/, "-", $1); print tolower($1) }') && [ -n "$card" ] &&
        mv other.new "other-cases-$card.csv"
}
counts() { "$root/docs/results/nsight-ladder.py" >counts.new && mv counts.new nsight-ladder.csv; }
nvcc_beside() { "$root/examples/rust-cuda/benches/against-nvcc.sh" >nvcc.new && mv nvcc.new against-nvcc.csv; }
maths() { OXGEMM_MATHS_TABLE=$PWD/maths.csv cargo test --manifest-path "$root/rust-cuda/tests/Cargo.toml" each_function; }
peers() { python -m oxgemm.bench --out peers.json; }
docs() {
    local cases=(other-cases-*.csv)
    if [ ${#cases[@]} -gt 0 ]; then sum_up "${cases[@]}" >other.new && mv other.new other.csv || return; fi
    oxgemm report ./*.json --update "$root"/*.md "$root"/docs/*.md
}

measuring=(ladder suite split accuracy primitives profile attention sweep sustained fairness timeline calls counts nvcc_beside maths other peers)
root=$(cd "$(dirname "$0")/../.." && pwd)
[ $# -gt 0 ] || set -- "${measuring[@]}"
for step; do
    if [[ " ${measuring[*]} docs " != *" $step "* ]]; then
        echo "there is no step '$step'; there are ${measuring[*]} and docs" >&2
        exit 2
    fi
done

mkdir -p "${RESULTS:=$root/docs/results}" && cd "$RESULTS" || exit 2
status=0
for step; do
    echo "== $step"
    SECONDS=0
    "$step" || status=$?
    echo "== $step took $SECONDS s"
done
exit $status
