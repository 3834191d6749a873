"""Fingerprints of object graphs, which are part of stored result ids."""

import threading
import types

import numpy as np
import torch
from torch import nn

import striate
from striate.benchmarks.activations.model_runner import ModelRunner
from striate.model_zoo.fingerprint import compute_fingerprint


def compute_identity_key(module):
    return ModelRunner(striate.Model(module)).identity.key


def test_attribute_that_probe_images_do_not_reach_changes_the_identity():
    key = compute_identity_key(nn.Hardtanh(-1000, 1000))
    assert compute_identity_key(nn.Hardtanh(-2000, 2000)) != key
    assert compute_identity_key(nn.Hardtanh(-1000, 1000)) == key


def test_digest_matches_the_pinned_value():
    shared_list = [None, 1.5, b"bytes"]
    skipped_tensor = torch.rand(2)
    graph = {
        "containers": (shared_list, shared_list, {"a", "b"}, types.MappingProxyType({"size": range(3)})),
        "arrays": [np.arange(3, dtype=np.int16), torch.ones(2, dtype=torch.bfloat16), skipped_tensor],
        "library objects": [nn.ReLU, np, torch.float16, torch.device("cpu"), striate.Preprocessing(32)],
    }
    expected = "b25a528f8628b8705a1411726beb636146570175bc6444023b985d00f660e412"
    assert compute_fingerprint(graph, [skipped_tensor]).digest == expected


def test_unpicklable_object_is_reported_as_unhashable():
    assert compute_fingerprint([threading.Lock()]).unhashable_reasons == ["a lock"]
