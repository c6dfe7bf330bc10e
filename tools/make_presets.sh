#!/bin/sh
# Make every preset and the restoration networks.
# PHOTOS holds the 400 training and test images of BSDS500, none of which is in BSD68.
# LOSSLESS holds photographs that were never compressed, and so still have their grain.
# Usage: tools/make_presets.sh PHOTOS LOSSLESS [PACKAGE]
set -eu
photos=$1 lossless=$2 package=${3:-src/striate}
out=$package/model/presets weights=$package/restoration/weights scratch=$(mktemp -d)
trap 'rm -r "$scratch"' EXIT
paper="--preprocessing contrast --penalty 0.01 --relative"

striate dictionary build --orientations 72 --bandwidths 12 --grid atom $paper -o "$out/fixed.npz"
striate dictionary build --orientations 12 --bandwidths 3,8.4,13.8,19.2,24.6,30 --grid atom $paper -o "$out/heterogeneous.npz"
striate learn "$photos" --start "$out/fixed.npz" --steps 400 -o "$out/fixed-learned.npz"
striate learn "$photos" --start "$out/heterogeneous.npz" --steps 400 -o "$out/heterogeneous-learned.npz"
striate learn "$photos" --random 144x12x12 $paper --steps 400 -o "$out/scratch.npz"

# A higher penalty gives cleaner atoms. A run of no steps then sets the penalty that they code with.
striate dictionary build --bandwidths 12,30 --frequencies 0.06,0.12,0.22,0.38 --size 16 -o "$scratch/bank.npz"
striate learn "$photos" --start "$scratch/bank.npz" --penalty 0.12 --relative --steps 2500 -o "$scratch/grey.npz"
striate learn "$photos" --start "$scratch/grey.npz" --penalty 0.04 --relative --steps 0 -o "$out/natural.npz"
striate learn "$photos" --random 128x12x12 --channels 3 --penalty 0.2 --relative --steps 2000 -o "$scratch/colour.npz"
striate learn "$photos" --start "$scratch/colour.npz" --penalty 0.06 --relative --steps 0 -o "$out/natural-colour.npz"

striate train "$photos" "$lossless" --steps 40000 --workers 1 -o "$weights/grey.npz"
striate train "$photos" "$lossless" --colour --steps 25000 --workers 1 -o "$weights/colour.npz"
striate train "$photos" "$lossless" --blur --steps 7000 --batch 10 --workers 1 -o "$weights/blur-grey.npz"
striate train "$photos" "$lossless" --blur --colour --steps 4300 --batch 10 --workers 1 -o "$weights/blur-colour.npz"
estimator="$(dirname "$0")/train_noise_estimator.py"
python "$estimator" "$photos" "$lossless" -o "$weights/noise-grey.npz"
python "$estimator" "$photos" "$lossless" --colour -o "$weights/noise-colour.npz"
