#!/usr/bin/env bash
# Packs what an offline machine lacks, if it has Python 3.12, JAX, CuPy and the scientific stack.
#
# Either copy this checkout with the folder .bundle, or copy .bundle/acap_jax.tar.gz, which has both,
# and unpack it. Then run benchmarks/gpu.sh there. Nothing has to be installed.
set -euo pipefail
cd "$(dirname "$0")/.."
python=${PYTHON:-python3}
rm -rf .bundle
wheels=$(mktemp -d)
trap 'rm -rf "$wheels"' EXIT

# All are pure Python. antlr4 is published only as source, so the wheels are built first.
"$python" -m pip wheel --quiet --no-deps --wheel-dir "$wheels" . \
    'hydra-core>=1.3.2,<1.4' 'omegaconf>=2.2,<2.4' 'antlr4-python3-runtime==4.9.*' \
    h5netcdf platformdirs filelock lazy-loader threadpoolctl tqdm hydra-submitit-launcher submitit
"$python" -m pip install --quiet --no-deps --no-index --no-compile --python-version 3.12 \
    --only-binary :all: --target .bundle/site "$wheels"/*.whl
# Only the package's metadata stays, so that the checkout's own code is what runs.
rm -r .bundle/site/{acap_jax,bin,hydra_plugins/acap_jax_sweeper.py}

{ git ls-files; find .bundle/site -type f; } |
    tar --create --gzip --file "$wheels/bundle" --transform 's,^,acap_jax/,' --files-from -
mv "$wheels/bundle" .bundle/acap_jax.tar.gz
megabytes=$(du -sm .bundle | cut -f1)
echo ".bundle takes $megabytes MB"
test "$megabytes" -lt 40
