#!/bin/bash
# Usage: setup.sh DIR
# Installs llama.cpp and Ollama with micromamba and builds DIR/smol-q8.gguf and DIR/granite-q8.gguf, about 2.5 GB
# in all. Where Granite cannot be downloaded, it says so and leaves that model out.
# Finished parts are skipped. Then `REAL_SERVERS=DIR pytest` runs the tests that need them.
set -euo pipefail
here=$(cd "$(dirname "$0")" && pwd)
mkdir -p "${1:?Usage: setup.sh DIR}"
cd "$1"
export MAMBA_ROOT_PREFIX=$PWD/mamba HF_HOME=$PWD/hf

install() { # PREFIX PACKAGE. micromamba writes the history last, so an interrupted install is done again.
  grep -qs "^+" "$1/conda-meta/history" && return
  rm -rf "$1"
  micromamba create -q -y -p "$PWD/$1" -c conda-forge "$2"
}

install_converter() {
  [ -f venv/installed ] && return
  python3 -m venv --clear venv
  venv/bin/pip -q install --no-cache-dir gguf==0.19.0 numpy==2.4.6 huggingface_hub==2.9.0
  touch venv/installed
}

download() { # NAME REPOSITORY TEMPLATE_FILE
  venv/bin/hf download "$2" --local-dir "$1" config.json tokenizer.json "$3" model.safetensors
}

convert() { # NAME
  venv/bin/python "$here/to_gguf.py" "$1" "$1-f16.gguf"
  llama/bin/llama-quantize "$1-f16.gguf" "$1-q8.part" Q8_0 1
  mv "$1-q8.part" "$1-q8.gguf"
  rm -r "$1" "$1-f16.gguf"
}

install llama 'llama.cpp=9222=cpu*'
install ollama 'ollama=0.24.0=cpu*'

if [ ! -f smol-q8.gguf ]; then
  install_converter
  download smol HuggingFaceTB/SmolLM2-135M-Instruct tokenizer_config.json
  convert smol
fi

if [ ! -f granite-q8.gguf ]; then
  install_converter
  if download granite ibm-granite/granite-4.0-350m chat_template.jinja; then
    convert granite
  else
    echo "granite-4.0-350m could not be downloaded. The next run tries again." >&2
    exit 0
  fi
fi
rm -rf venv
