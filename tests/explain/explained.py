"""Models for the tests of `explain`, and ways to read what it gives."""

import json
from html.parser import HTMLParser

import numpy as np

from support import parse
from tenspeed.diagnose import explain

HOSTILE = "</script><b>"


def ones(*shape):
    return np.ones(shape, np.float32)


def named(text, **initializers):
    """The model, with each node named after its first output."""
    model = parse(text, **initializers)
    for node in model.graph.node:
        node.name = node.output[0]
    return model


def explained(model, output=None, **options):
    return explain(model.SerializeToString(), output, seconds=0, **options)


def small_cnn():
    return named(
        """(float[n,8,16,16] x) => (float[n,4096] y) {
            same = Identity(x)
            conv = Conv<pads=[1,1,1,1]>(same, w)
            relu = Relu(conv)
            pointwise = Conv(relu, v)
            sum = Add(pointwise, relu)
            y = Flatten(sum)
        }""",
        w=ones(16, 8, 3, 3),
        v=ones(16, 16, 1, 1),
    )


def with_hostile_names(name=HOSTILE):
    """The name is on a node in a near miss, on an input, and on an output."""
    model = named("(float[1,4,8,8] x) => (float[] y, float[] c) { c = Conv(x, w)  y = Relu(c) }", w=ones(4, 4, 1, 1))
    conv, relu = model.graph.node
    conv.name = name
    conv.input[0] = model.graph.input[0].name = f"{name} in"
    relu.output[0] = model.graph.output[0].name = f"{name} out"
    return model


class Page(HTMLParser):
    """The tags of a page and the data in it, as a browser finds them."""

    def __init__(self, path):
        super().__init__()
        self.tags = []
        self.scripts = {}
        self.text = path.read_text("utf-8")
        self.feed(self.text)
        self.data = json.loads(self.scripts["data"])

    def handle_starttag(self, tag, attrs):
        self.tags.append((tag, dict(attrs)))

    def handle_data(self, data):
        if self.cdata_elem == "script":
            name = self.tags[-1][1].get("id")
            self.scripts[name] = self.scripts.get(name, "") + data

    def nodes(self, graph):
        return {node["name"]: node for node in self.data[graph] if node["kind"] not in ("input", "output")}
