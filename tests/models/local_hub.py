"""A stand-in for the model hub, and a checkpoint small enough to convert in an instant."""

import hashlib
import json
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import numpy as np
from tokenizers import Tokenizer, models, pre_tokenizers

COMMIT = "c" * 40


class Hub(ThreadingHTTPServer):
    """Serves folders as repositories. The file named by `stall` stops halfway."""

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.repositories, self.requests, self.downloads = {}, [], []
        self.stall, self.stalled, self.closing = None, threading.Event(), threading.Event()

    @contextmanager
    def serving(self):
        threading.Thread(target=self.serve_forever, args=[0.01]).start()
        try:
            yield self
        finally:
            self.closing.set()
            self.shutdown()
            self.server_close()


class _Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        hub = self.server
        hub.requests.append((self.path, self.headers["User-Agent"]))
        owner, name, *rest = self.path.split("?")[0].removeprefix("/api/models")[1:].split("/")
        if (folder := hub.repositories.get(f"{owner}/{name}")) is None:
            self.send_error(404)
            return
        if rest:
            body = folder.joinpath(*rest[2:]).read_bytes()
        else:
            found = filter(Path.is_file, folder.rglob("*"))
            files = [{"rfilename": str(file.relative_to(folder))} for file in found]
            body = json.dumps({"id": name, "sha": COMMIT, "siblings": files}).encode()
        self.send_response(200)
        self.send_header("Content-Length", len(body))
        self.send_header("ETag", hashlib.sha256(body).hexdigest())
        self.send_header("X-Repo-Commit", COMMIT)
        self.end_headers()
        if self.command == "HEAD":
            return
        hub.downloads += rest[-1:]
        if hub.stall in rest:
            self.wfile.write(body[: len(body) // 2])
            hub.stalled.set()
            hub.closing.wait()
        else:
            self.wfile.write(body)

    do_HEAD = do_GET

    def log_message(self, *args):
        pass


def write_tiny_llama(folder, **changes):
    """A Llama with one layer of random weights."""
    folder.mkdir(exist_ok=True)
    tokens = [*sorted(pre_tokenizers.ByteLevel.alphabet()), "ab"]
    tokenizer = Tokenizer(models.BPE({t: n for n, t in enumerate(tokens)}, [("a", "b")]))
    tokenizer.pre_tokenizer = pre_tokenizers.ByteLevel()
    tokenizer.add_special_tokens(["<|im_end|>"])
    tokenizer.save(str(folder / "tokenizer.json"))
    template = "{% for m in messages %}{{ m.role }}: {{ m.content }}\n{% endfor %}assistant:"
    settings = {"eos_token": "<|im_end|>", "chat_template": template}
    (folder / "tokenizer_config.json").write_text(json.dumps(settings))
    config = {
        "model_type": "llama",
        "vocab_size": 260,
        "hidden_size": 64,
        "intermediate_size": 64,
        "num_hidden_layers": 1,
        "num_attention_heads": 1,
        "max_position_embeddings": 4096,
        "rms_norm_eps": 1e-5,
    }
    (folder / "config.json").write_text(json.dumps(config | changes))

    shapes = {"embed_tokens": [260, 64], "norm": [64]}
    shapes |= {f"layers.0.{at}_layernorm": [64] for at in ("input", "post_attention")}
    shapes |= {f"layers.0.self_attn.{part}_proj": [64, 64] for part in "qkvo"}
    shapes |= {f"layers.0.mlp.{part}_proj": [64, 64] for part in ("gate", "up", "down")}
    header, data, random = {}, b"", np.random.default_rng(0)
    for name, shape in shapes.items():
        start = len(data)
        data += random.normal(size=shape).astype("<f2").tobytes()
        place = [start, len(data)]
        header[f"model.{name}.weight"] = {"dtype": "F16", "shape": shape, "data_offsets": place}
    index = json.dumps(header).encode()
    (folder / "model.safetensors").write_bytes(len(index).to_bytes(8, "little") + index + data)
    return folder
