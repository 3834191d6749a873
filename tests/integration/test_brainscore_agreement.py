"""striate's stimuli and scores equal those of the installed Brain-Score's classes."""

import zipfile

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image
from scipy.spatial.distance import pdist

import striate
from striate.benchmarks.activations.stimuli import Stimuli
from striate.benchmarks.metrics.kernel import compute_kernel
from striate.benchmarks.neural.rsa import RsaScorer
from striate.model_zoo.utils.images import ImageFile
from tests.support.brainscore_objects import make_assembly, make_reference_benchmark, make_reference_model
from tests.support.environment import DATA_DIRECTORY, brainscore, needs_data, needs_opencv
from tests.support.synthetic_data import make_textures

pytestmark = [needs_opencv, pytest.mark.filterwarnings("ignore")]


@given(
    st.sampled_from(["L", "RGB", "RGBA", "P"]),
    st.sampled_from(["png", "jpg"]),
    st.tuples(st.integers(9, 40), st.integers(9, 40)),
    st.sampled_from([1.3, 4, 7, 8, 11.2]),
)
def test_rendering_and_preprocessing_match_reference(tmp_path_factory, mode, suffix, size, degrees):
    from brainscore_vision.benchmark_helpers.screen import ImageConverter
    from brainscore_vision.model_helpers.activations.pytorch import load_preprocess_images

    path = tmp_path_factory.mktemp("in") / f"a.{suffix if mode in ('L', 'RGB') else 'png'}"
    Image.fromarray(make_textures(1)[0]).resize(size).convert(mode).save(path)
    reference_path = ImageConverter(tmp_path_factory.mktemp("out")).convert_image(path, degrees, 8)
    (expected,) = load_preprocess_images([reference_path], 48)
    (load_image,) = Stimuli(["a"], [ImageFile("a", path.read_bytes).open], degrees).render(8)
    np.testing.assert_allclose(striate.Preprocessing(48)(load_image()), expected, atol=1e-6)


@needs_data
@pytest.mark.slow
def test_zoo_model_on_real_v4_matches_reference(tmp_path):
    name = "cnn2_divnorm_cifar10"
    actual = striate.score(name, "Cowley2023.V4-pls", layer="block2.pool")

    with zipfile.ZipFile(DATA_DIRECTORY / "v4-cowley2023/images_210325.zip") as archive:
        archive.extractall(tmp_path)
    trials = np.load(DATA_DIRECTORY / "v4-cowley2023/responses_210325.npy").swapaxes(0, 1)
    preprocessing = striate.preprocessing(name)
    reference_model = make_reference_model(
        striate.load_model(name),
        "real",
        "block2.pool",
        actual.details["field_of_view"],
        normalize_mean=preprocessing.mean,
        normalize_std=preprocessing.std,
    )
    reference = make_reference_benchmark(trials, sorted(tmp_path.glob("*.jpg")), 11.2, "real-v4")(reference_model)
    expected = [float(value) for value in (reference, reference.raw, reference.ceiling, reference.error)]
    assert [actual.score, actual.raw, actual.ceiling, actual.error] == pytest.approx(expected, abs=1e-4)


def test_rdm_score_matches_reference():
    from brainscore_vision.metrics.rdm.metric import RDM, RDMSimilarity

    generator = np.random.default_rng(0)
    signal = generator.normal(size=(30, 10))
    subject_responses = [signal + generator.normal(size=signal.shape) for _ in range(3)]
    subject_rdms = [pdist(responses, "correlation") for responses in subject_responses]
    scorer = RsaScorer(subject_rdms, "rdm", np.arange(30), pools_ranks=False)
    actual = scorer.measure(scorer.fit(compute_kernel(torch.from_numpy(signal))))

    ids = [f"{index:02}" for index in range(30)]
    model_rdm = RDM()(make_assembly(signal, ids))
    raw = np.mean([RDMSimilarity()(model_rdm, RDM()(make_assembly(responses, ids))) for responses in subject_responses])
    assembly = make_assembly(np.hstack(subject_responses), ids, subject=("neuroid", np.repeat(range(3), 10)))
    ceiling = float(brainscore.load_metric("rsa_ceiling")(assembly))
    assert (actual.raw, actual.ceiling, actual.score) == pytest.approx((raw, ceiling, raw / ceiling))
