#!/bin/sh
# Makes the shipped weights again, in the folder $1. Run it again to resume.
set -eu
work=${1:?usage: train_compact.sh FOLDER}
kinema4d="${PYTHON:-.venv/bin/python} -m kinema4d_ros"

$kinema4d dataset simulate --episodes "${EPISODES:-8000}" --frames 1 --out "$work/episodes"
$kinema4d train "$work/episodes" --out "$work/model" --steps "${STEPS:-14000}"
