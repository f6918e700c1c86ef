"""Real and toy models, and a loopback server to download them from."""

import contextlib
import http.server
import socket
import threading
import time

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper

from edged.core.errors import ModelError
from edged.models import store
from edged.models.manifest import Manifest, write_manifest
from harness.needs import missing


def published_file(name):
    try:
        return store.locate(name, None)
    except ModelError as error:
        return missing(str(error))


def resnet18_file():
    return published_file("resnet18")


def colour_classifier(folder, *, channels_last=False, uint8=False, softmax=False, side=32):
    """A user's classifier that names a picture's strongest colour. Returns its path."""
    kind = TensorProto.UINT8 if uint8 else TensorProto.FLOAT
    nodes = [
        helper.make_node("Cast", ["picture"], ["floats"], to=TensorProto.FLOAT),
        helper.make_node(
            "ReduceMean",
            ["floats"],
            ["means"],
            axes=[1, 2] if channels_last else [2, 3],
            keepdims=0,
        ),
        helper.make_node("Mul", ["means", "gain"], ["logits"]),
        helper.make_node("Softmax" if softmax else "Identity", ["logits"], ["scores"]),
    ]
    shape = ["batch", side, side, 3] if channels_last else [1, 3, side, side]
    graph = helper.make_graph(
        nodes,
        "colours",
        [helper.make_tensor_value_info("picture", kind, shape)],
        [helper.make_tensor_value_info("scores", TensorProto.FLOAT, [1, 3])],
        [numpy_helper.from_array(np.array(1 / 58 if uint8 else 1, np.float32), "gain")],
    )
    path = folder / "colours.onnx"
    onnx.save(
        helper.make_model(graph, ir_version=7, opset_imports=[helper.make_opsetid("", 13)]), path
    )
    path.with_suffix(".txt").write_text("red\ngreen\nblue\n")
    return path


@contextlib.contextmanager
def serving(body, *, status=200, length="true", delay=0.0):
    """Gives the server's URL, and the list of requests that it has had."""
    requests = []

    class Handler(http.server.BaseHTTPRequestHandler):
        def do_GET(self):
            requests.append(self.path)
            time.sleep(delay)
            self.send_response(status)
            if length is not None:
                self.send_header("Content-Length", len(body) if length == "true" else length)
            self.end_headers()
            with contextlib.suppress(ConnectionError):
                self.wfile.write(body)

        def log_message(self, *_):
            pass

    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}/file", requests
        finally:
            server.shutdown()


@contextlib.contextmanager
def dead_network(*, silent):
    """Variables that lead every download to a port that refuses, or that never answers."""
    with socket.socket() as port:
        port.bind(("127.0.0.1", 0))
        if silent:
            port.listen()
        url = f"http://127.0.0.1:{port.getsockname()[1]}"
        variables = {"https_proxy": url, "no_proxy": "127.0.0.1", "hf_endpoint": url}
        yield variables | {name.upper(): value for name, value in variables.items()}


def npu_colours(folder):
    """`colour_classifier` as the fake NPU takes it."""
    path = colour_classifier(folder, channels_last=True, uint8=True).rename(folder / "colours.rknn")
    write_manifest(path, Manifest(family="classifier", size=(32, 32), outputs=[[1, 3]]))
    return path
