"""A real llama.cpp server, on a Llama model in a transformers folder."""

import json
import os
import shutil
import socket
import subprocess
import time
from contextlib import contextmanager, suppress

import gguf
import httpx2
import pytest
from safetensors.numpy import load_file
from transformers import AutoConfig, AutoTokenizer

KEY = "the-servers-key"


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


@contextmanager
def llama_server(model, scratch):
    if not (program := shutil.which("llama-server")):
        (pytest.fail if os.environ.get("CI") else pytest.skip)("llama.cpp's llama-server is not on PATH")
    _write_gguf(model, scratch / "model.gguf")
    port, log = free_port(), scratch / "server.log"
    command = [program, "--model", scratch / "model.gguf", "--host", "127.0.0.1", "--port", str(port)]
    command += ["--api-key", KEY, "--threads", "1", "--parallel", "2", "--ctx-size", "1024", "--metrics"]
    with log.open("w") as output, subprocess.Popen(command, stdout=output, stderr=output) as process:
        try:
            while not _healthy(f"http://127.0.0.1:{port}"):
                assert process.poll() is None, log.read_text()
                time.sleep(0.1)
            yield f"http://127.0.0.1:{port}"
        finally:
            process.kill()


def _healthy(url):
    with suppress(httpx2.TransportError):
        return httpx2.get(f"{url}/health", verify=False).is_success  # Plain HTTP needs no certificates loaded.
    return False


def _write_gguf(folder, path):
    config, tokenizer = AutoConfig.from_pretrained(folder), AutoTokenizer.from_pretrained(folder)
    writer = gguf.GGUFWriter(path, "llama")
    writer.add_context_length(config.max_position_embeddings)
    writer.add_embedding_length(config.hidden_size)
    writer.add_feed_forward_length(config.intermediate_size)
    writer.add_block_count(config.num_hidden_layers)
    writer.add_head_count(config.num_attention_heads)
    writer.add_head_count_kv(config.num_key_value_heads)
    writer.add_layer_norm_rms_eps(config.rms_norm_eps)
    writer.add_rope_freq_base(config.rope_parameters["rope_theta"])

    controls = tokenizer.added_tokens_decoder
    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre("smollm")
    writer.add_token_list(tokenizer.convert_ids_to_tokens(list(range(config.vocab_size))))
    kinds = gguf.TokenType
    writer.add_token_types([kinds.CONTROL if at in controls else kinds.NORMAL for at in range(config.vocab_size)])
    merges = json.loads((folder / "tokenizer.json").read_bytes())["model"]["merges"]
    writer.add_token_merges([" ".join(pair) for pair in merges])
    writer.add_bos_token_id(tokenizer.bos_token_id)
    writer.add_eos_token_id(tokenizer.eos_token_id)
    writer.add_add_bos_token(False)
    writer.add_chat_template(tokenizer.chat_template)

    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.LLAMA, config.num_hidden_layers)
    for name, weight in load_file(folder / "model.safetensors").items():
        if name.endswith(("q_proj.weight", "k_proj.weight")):  # It rotates neighbours, and not a head's two halves.
            weight = weight.reshape(-1, 2, config.head_dim // 2, weight.shape[1]).swapaxes(1, 2).reshape(weight.shape)
        writer.add_tensor(names.get_name(name, try_suffixes=[".weight"]), weight)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()
