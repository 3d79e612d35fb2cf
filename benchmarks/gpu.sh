#!/usr/bin/env bash
# The GPU tests and benchmarks, the most telling first, within eight minutes. It fails below a
# floor, on a disagreement, or if time runs out.
#
# With --rehearse, the CPU stands in for the device. That checks the code, and measures no GPU.
set -uo pipefail
cd "$(dirname "$0")/.."
python=${PYTHON:-python3}
export PYTHONPATH=$PWD:$PWD/.bundle/site${PYTHONPATH:+:$PYTHONPATH}
export XLA_PYTHON_CLIENT_PREALLOCATE=false
limit=465 failed=0

step() {
    echo "== $1, at $SECONDS s"
    shift
    if ((SECONDS >= limit)) || ! timeout --kill-after 5 $((limit - SECONDS)) "$python" "$@"; then
        echo "== FAILED, or ran out of time"
        failed=1
    fi
}
cores=$(nproc)
gpu_tests=(-m pytest -q -n $((cores < 8 ? cores : 8)) -m "gpu and not slow")

if [[ ! -f benchmarks/yardstick.py ]]; then
    echo "benchmarks/yardstick.py is missing" >&2
    exit 1
elif [[ $* == --rehearse ]]; then
    PYTHONPATH=$PWD/benchmarks/rehearsal:$PYTHONPATH
    echo "A rehearsal: the CPU stands in for two GPUs, and nothing here is a GPU result."
    step "The runner" "${gpu_tests[@]}" tests/test_gpu.py
    step "Bytes to the host" benchmarks/overheads.py bytes
    step "Regret against the yardstick" benchmarks/speed.py rehearsal
elif (($#)); then
    echo "usage: benchmarks/gpu.sh [--rehearse]" >&2
    exit 2
else
    "$python" -c "import jax, sys; sys.exit(0 if jax.default_backend() == 'gpu' else 'JAX sees no GPU')" ||
        exit 1
    step "The runner" "${gpu_tests[@]}" tests/test_gpu.py
    step "The fused engine's speed" benchmarks/speed.py gpu fused
    step "Kernels against JAX" "${gpu_tests[@]}" tests/test_fused_*.py
    step "The scan engine's speed" benchmarks/speed.py gpu scan
fi
echo "== Ended at $SECONDS s"
exit $failed
