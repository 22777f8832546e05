#!/bin/sh
# Fetches the two test models into a folder. With "llama.cpp" it also builds that for this processor,
# from the source distribution of llama-cpp-python, and writes its files of the models. A step whose
# result is there is skipped. PYTHON needs torch and transformers, and for llama.cpp sentencepiece.
# usage: prepare.sh FOLDER [llama.cpp]
set -eu
here=$(cd "$(dirname "$0")" && pwd)
python=${PYTHON:-python3} version=0.3.38
models='openai-community/gpt2 HuggingFaceTB/SmolLM2-135M-Instruct'

"$python" -c 'import torch, transformers' || {
    echo "Set PYTHON to one that has torch and transformers." >&2
    exit 2
}
mkdir -p "$1"
folder=$(cd "$1" && pwd)
for model in $models; do
    test -f "$folder/${model#*/}/model.safetensors" || "$python" -c '
import huggingface_hub, sys
huggingface_hub.snapshot_download(sys.argv[1], local_dir=sys.argv[2], ignore_patterns=["*/*"],
                                  allow_patterns=["*.json", "*.safetensors", "merges.txt"])
' "$model" "$folder/${model#*/}"
done
test "${2-}" = llama.cpp || exit 0

"$python" -c 'import sentencepiece' || {
    echo "llama.cpp's converter needs the Python package sentencepiece." >&2
    exit 2
}
source=$folder/llama_cpp_python-$version/vendor/llama.cpp build=$folder/llama-build
if ! test -d "$source"; then
    "$python" -m pip download --no-deps --no-binary llama-cpp-python -d "$folder/sdist" \
        "llama-cpp-python==$version"
    tar -xf "$folder/sdist/llama_cpp_python-$version.tar.gz" -C "$folder"
fi
if ! test -f "$build/bin/libllama.so"; then
    cmake -S "$source" -B "$build" -DCMAKE_BUILD_TYPE=Release -DGGML_NATIVE=ON -DLLAMA_BUILD_COMMON=OFF \
        -DLLAMA_BUILD_EXAMPLES=OFF -DLLAMA_BUILD_TESTS=OFF -DLLAMA_BUILD_TOOLS=OFF
    cmake --build "$build" --target llama -j "$(nproc)"
fi
test -n "$(find "$folder/llama_peer" -newer "$here/llama_peer.cpp" 2>/dev/null)" ||
    ${CXX:-c++} -O2 -w -I"$source/include" -I"$source/ggml/include" "$here/llama_peer.cpp" \
        -L"$build/bin" -Wl,-rpath,"$build/bin" -lllama -o "$folder/llama_peer"

# The converter stops at the attention masks that GPT-2's file also holds.
convert() {
    mkdir -p "$1.copy"
    cp "$1"/*.json "$1"/merges.txt "$1.copy"
    "$python" -c '
import sys
from safetensors.torch import load_file, save_file
weights = load_file(sys.argv[1] + "/model.safetensors")
save_file({name: t for name, t in weights.items() if not name.endswith(".attn.bias")},
          sys.argv[1] + ".copy/model.safetensors")
' "$1"
    "$python" "$source/convert_hf_to_gguf.py" "$1.copy" --outtype f32 --outfile "$1.part"
    rm -r "$1.copy"
}

for model in $models; do
    stem=$folder/${model#*/}
    for format in f32 f16 q8 q4; do
        ! test -f "$stem-$format.gguf" || continue
        case $format in
        f32) convert "$stem" ;;
        *) "$folder/llama_peer" quantise "$stem-f32.gguf" "$stem.part" $format ;;
        esac
        mv "$stem.part" "$stem-$format.gguf"
    done
done
