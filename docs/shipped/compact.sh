#!/bin/sh
# Trains shipped:any-link from nothing. Run it again to go on where it stopped.
# Usage: compact.sh PHOTOS OUT [CIFAR-10]
set -eu
here=$(dirname "$0") photos=$1 out=$2 data=${3:-cifar10}
export OMP_NUM_THREADS=1

general() {
    torchrun --standalone --nproc-per-node 2 -m stjscc train --config "$here/compact.json" \
        --data "$data" --photos "$photos" --resume "$@"
}

specialist() {
    stjscc train --config "$here/$1.json" --recipe specialist --weights "$out/3" \
        --data "$data" --photos "$photos" --seed 3 --learning-rate 0.0007 --minutes 66 \
        --out "$out/$1" --resume
}

general --out "$out/1"
general --out "$out/2" --weights "$out/1" --seed 1 --batch-size 128 --learning-rate 0.0015 --minutes 140
general --out "$out/3" --weights "$out/2" --seed 2 --batch-size 128 --learning-rate 0.001 --minutes 112

set -- "$out/3"
for family in alamouti multiplexing-2 multiplexing-3 ostbc; do
    specialist "$family"
    set -- "$@" "$out/$family"
done
stjscc join "$@" --small --out "$out/shipped.safetensors"
