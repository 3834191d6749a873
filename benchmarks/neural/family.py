"""The built-in neural benchmarks, and the family that measures any benchmark on neural recordings."""

from collections.abc import Hashable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

from typing_extensions import override

from striate.benchmarks.base import Benchmark, Family, MeasurementJob, Role
from striate.benchmarks.measurement import Measurement, Note
from striate.benchmarks.neural.fixed_protocols import adapt_to_metric, apply_recording_window
from striate.benchmarks.neural.presentation import JUDGEMENTS_BENCHMARK_ID, NeuralPresenter
from striate.model_zoo.utils.downloads import DataFile, build_github_url

if TYPE_CHECKING:
    from striate.benchmarks.neural.experiment import NeuralExperiment
    from striate.benchmarks.neural.recording import Dissimilarities, NeuralData, Recording


# The loaders import their readers on first use, so that listing benchmarks does not load torch.
def _load_coen_cagli(archive_path: Path, *, arrays: Sequence[int], degrees: float) -> "Recording":
    from striate.benchmarks.neural.datasets import read_coen_cagli

    return read_coen_cagli(archive_path, arrays, degrees)


def _load_cowley(images_path: Path, responses_path: Path, *, degrees: float) -> "Recording":
    from striate.benchmarks.neural.datasets import read_cowley

    return read_cowley(images_path, responses_path, degrees)


def _load_cowley_sessions(*paths: Path, degrees: float, **_: object) -> "list[Recording]":
    """Load each session from two consecutive `paths`: its images and its responses."""
    from striate.benchmarks.neural.datasets import read_cowley_session

    return [read_cowley_session(*pair, degrees) for pair in zip(paths[::2], paths[1::2], strict=True)]


def _load_kriegeskorte(supplement_path: Path, human_path: Path | None = None, *, degrees: float) -> "Dissimilarities":
    from striate.benchmarks.neural.datasets import read_kriegeskorte

    return read_kriegeskorte(supplement_path, human_path, degrees)


def _load_cichy(supplement_path: Path, rdms_path: Path, *, degrees: float) -> "Dissimilarities":
    from striate.benchmarks.neural.datasets import read_cichy

    return read_cichy(supplement_path, rdms_path, degrees)


def _load_mur(supplement_path: Path, rdms_path: Path, *, degrees: float) -> "Dissimilarities":
    from striate.benchmarks.neural.datasets import read_mur

    return read_mur(supplement_path, rdms_path, degrees)


def _load_simulated_v1() -> "Recording":
    from striate.benchmarks.neural.simulated import simulate_v1

    return simulate_v1()


def _define_coen_cagli_benchmark(name: str, role: Role, array_ids: range) -> Benchmark:
    archive = DataFile(
        "v1-coencagli2015/data.tar.gz",
        "b105467f426b209095a5935d425250ac214713542e11b51f86ad651c18862364",
        build_github_url("jzlab/v1_predictor", "ff90ece8a2fe4888baa2d4eaea005a06b8f45b31", "data/data.tar.gz"),
    )
    return Benchmark(
        id=f"{name}.V1-pls",
        family="neural",
        region="V1",
        role=role,
        species="macaque",
        method="spikes",
        loader=_load_coen_cagli,
        protocol_id="neural.published:coen_cagli",
        files=(archive,),
        image_count=270,
        settings={"arrays": list(array_ids), "degrees": 1.3},
        metric="pls",
        citations=("coencagli2015", "kindel2017", "schrimpf2018"),
        topics=("CoenCagli2015",),
        same_images_as="CoenCagli2015public.V1-pls",
        has_pixel_baseline=True,
    )


COWLEY_COMMITS_BY_YEAR = {
    2023: "f4552ad9d34a466ebc66658f72a08a8e5038f1cf",
    2026: "3a6b250f5575cab1c25b0a7f79b31503a48924e7",
}
# The hashes of each session's images and responses.
COWLEY_2026_DIGESTS = {
    190923: (
        "e99a4df1c7476bdc4d565ff4408bc421976ecc3a22c41af6bfd0cfbddb508c0c",
        "5879b3db6a8998344f72ad2a23c84e6ccbb82daacf80ba2e37c20191695d0083",
    ),
    201025: (
        "3abb63679107665eab7220bdeaf7863832a1df943bf3d7792501f5082a55b2e8",
        "ee1702044078cde152fe75e7276de895b3f26aba993b20e997cb6c3110cb9113",
    ),
    210225: (
        "79bfb1066949a7f7bbd3c632ab420c2230b966b80cade76593d8745aea49b7f6",
        "c4bb79732d1a74f925448a19c1d6691a2793c6a9b1593eb70a89f4d1604b69d8",
    ),
    211022: (
        "9da60b47cdd5f0bf586068d40a1e872c74b1a255c878d95990977b686c5d0b22",
        "fbabb162953f097ad145cf2cbc3b451f8212d67bb16a91ed39c842bf3b101f76",
    ),
}


def _define_cowley_file(year: int, directory: str, filename: str, digest: str) -> DataFile:
    path = f"data_V4_responses/{directory}/{filename}"
    url = build_github_url("cowleygroup/V4_compact_models", COWLEY_COMMITS_BY_YEAR[year], path)
    return DataFile(f"v4-cowley{year}/{filename}", digest, url)


def _define_cowley_benchmark(
    name: str, role: Role, session_id: int, responses_directory: str, images_digest: str, responses_digest: str
) -> Benchmark:
    images_file = _define_cowley_file(2023, "images", f"images_{session_id}.zip", images_digest)
    responses_file = _define_cowley_file(2023, responses_directory, f"responses_{session_id}.npy", responses_digest)
    return Benchmark(
        id=f"{name}.V4-pls",
        family="neural",
        region="V4",
        role=role,
        species="macaque",
        method="spikes",
        loader=_load_cowley,
        protocol_id="neural.published:cowley",
        files=(images_file, responses_file),
        image_count=1200 if role == "choosing" else 640,
        settings={"degrees": 11.2},
        metric="pls",
        citations=("cowley2023", "schrimpf2018"),
        has_pixel_baseline=True,
    )


def _define_cowley_column() -> Benchmark:
    files = []
    for session_id, (images_digest, responses_digest) in COWLEY_2026_DIGESTS.items():
        files.append(_define_cowley_file(2026, "images", f"images_{session_id}.zip", images_digest))
        files.append(_define_cowley_file(2026, "responses_raw", f"responses_{session_id}.npy", responses_digest))
    return Benchmark(
        id="Cowley2026.V4-pls",
        family="neural",
        region="V4",
        is_leaderboard_column=True,
        species="macaque",
        method="spikes",
        loader=_load_cowley_sessions,
        protocol_id="neural.published:cowley2026",
        files=tuple(files),
        image_count=5200,
        settings={"degrees": 11.2, "time_bin": [50, 150], "trial_count": 14},  # the last two apply to a black box
        metric="pls",
        citations=("cowley2026", "schrimpf2018"),
        has_pixel_baseline=True,
    )


def _define_rsatoolbox_file(name: str, digest: str) -> DataFile:
    url = build_github_url(
        "rsagroup/rsatoolbox", "f1f83cadb7243492a1aae7460466e0f0140b20ac", f"demos/92imageData/{name}"
    )
    return DataFile(f"it-kriegeskorte2008/{name}", digest, url)


SUPPLEMENT_FILE = _define_rsatoolbox_file(
    "Kriegeskorte_Neuron2008_supplementalData.mat", "06f21214399a5d43dc264eed19a7f4b8daf11c8622a59eec3e106064ce5e3504"
)
HUMAN_RDMS_FILE = _define_rsatoolbox_file(
    "92_brainRDMs.mat", "1743f90a15e895798a94318649e80e1123a7e5943a1703fa1dd7c31ea5780b7c"
)
PUBLIC_V4 = _define_cowley_benchmark(
    "Cowley2023public",
    "choosing",
    session_id=210621,
    responses_directory="responses_repeat_averaged",
    images_digest="aff4d1639a04fb0d964ee09f8e76b07707e8435283c8e0ea47b0fd398ffcc233",
    responses_digest="28e57e8eefe774b455087a62f039931b9547b2300908a0af85eee5baa49aa1ba",
)


def _define_cichy_benchmark(area: str, region: str, role: Role, digest: str) -> Benchmark:
    name = f"fmri_{area}_RDMs.npz"
    url = build_github_url(
        "cvai-roig-lab/Net2Brain", "05ac462951ef792ff2ba70c4b97d5409a8e44289", f"input_data/brain_data/92images/{name}"
    )
    return Benchmark(
        id=f"Cichy2014_fmri.{area}-rdm",
        family="neural",
        version=2,
        region=region,
        role=role,
        species="human",
        method="fMRI, RDM Spearman ρ of centred units",
        image_count=92,
        loader=_load_cichy,
        protocol_id="neural.published:cichy",
        files=(SUPPLEMENT_FILE, DataFile(f"fmri-cichy2014/{name}", digest, url)),
        settings={"degrees": 2.9},
        citations=("cichy2014", "nili2014"),
        same_images_as="Kriegeskorte2008public.IT-rdm",
        has_pixel_baseline=True,
    )


JUDGEMENTS_FILE = _define_rsatoolbox_file(
    "92_behavRDMs.mat", "7a8e118c144c3840adeeeef6ea0706a0be2b3e80df719af15fbb56fc62562f5f"
)

BENCHMARKS = (
    _define_coen_cagli_benchmark("CoenCagli2015", "reporting", range(5, 11)),
    _define_cowley_benchmark(
        "Cowley2023",
        "reporting",
        session_id=210325,
        responses_directory="responses_raw",
        images_digest="992774eca3508a2ad01accb1a31f5f3e3d90248c49f4eec314f2a915a263e454",
        responses_digest="4008dbbf31a47d9b1b8d8da609f4a7a3433c7071f0e45c611c220b217dd75b76",
    ),
    Benchmark(
        id="Kriegeskorte2008_fmri.IT-rdm",
        family="neural",
        version=2,
        region="IT",
        role="reporting",
        species="human",
        method="fMRI, RDM Spearman ρ",
        image_count=92,
        loader=_load_kriegeskorte,
        protocol_id="neural.published:kriegeskorte",
        files=(SUPPLEMENT_FILE, HUMAN_RDMS_FILE),
        settings={"degrees": 2.9},
        citations=("kriegeskorte2008",),
        same_images_as="Kriegeskorte2008public.IT-rdm",
        has_pixel_baseline=True,
    ),
    _define_cichy_benchmark(
        "IT", "IT", "reporting", "ecf104457ae841d2a2bf503fb0dc16c6387e32d0cd74fb5217ca4ef859a805dd"
    ),
    _define_cichy_benchmark("EVC", "V1", "other", "c73de20f9cb2229f1796085e79c153f63a4287b8bf7faaf7531571b1898d3f8b"),
    Benchmark(
        id=JUDGEMENTS_BENCHMARK_ID,
        family="neural",
        version=2,
        region="IT",
        species="human",
        method="similarity judgements, RDM Spearman ρ of centred units",
        image_count=92,
        loader=_load_mur,
        protocol_id="neural.published:mur",
        files=(SUPPLEMENT_FILE, JUDGEMENTS_FILE),
        settings={"degrees": 8.0},
        citations=("mur2013", "nili2014"),
        same_images_as="Kriegeskorte2008public.IT-rdm",
        has_pixel_baseline=True,
    ),
    _define_cowley_column(),
    _define_coen_cagli_benchmark("CoenCagli2015public", "choosing", range(1, 5)),
    PUBLIC_V4,
    Benchmark(
        id="Kriegeskorte2008public.IT-rdm",
        family="neural",
        region="IT",
        role="choosing",
        species="macaque",
        method="spikes, RDM Spearman ρ",
        image_count=92,
        loader=_load_kriegeskorte,
        protocol_id="neural.published:kriegeskorte",
        files=(SUPPLEMENT_FILE,),
        settings={"degrees": 7.0},
        citations=("kriegeskorte2008", "kiani2007"),
        has_pixel_baseline=True,
    ),
    Benchmark(
        id="simulated.V1-pls",
        family="neural",
        region="V1",
        role="built-in",
        species="simulated",
        method="Gabor cells",
        image_count=400,
        loader=_load_simulated_v1,
        protocol_id="neural.simulated:simulated_v1",
        metric="pls",
        citations=("schrimpf2018",),
        notes=(Note("Simulated cells, not recordings.", in_methods=False),),  # the methods text names the species
        has_pixel_baseline=True,
    ),
)


class NeuralFamily(Family):
    """Benchmarks on neural data. A loader returns a `Recording`, a list of them, or `Dissimilarities`."""

    name = "neural"
    presenter = NeuralPresenter()

    @override
    def list_benchmarks(self) -> Sequence[Benchmark]:
        return BENCHMARKS

    def load_data(self, benchmark: Benchmark) -> "Recording | NeuralData":
        """Load the benchmark's data, before they are bound to a metric."""
        return benchmark.load_data()

    @override
    def load_experiment(self, benchmark: Benchmark) -> "NeuralExperiment":
        return self._load_experiments([benchmark])[0]

    def _load_experiments(self, benchmarks: Sequence[Benchmark]) -> "list[NeuralExperiment]":
        """Return the experiment of each of `benchmarks`, loading the data that several share once."""
        from striate.benchmarks.neural.experiment import build_experiment

        data_by_key = {}
        experiments = []
        for benchmark in benchmarks:
            data_key = _get_data_key(benchmark)
            if data_key not in data_by_key:
                data_by_key[data_key] = self.load_data(benchmark)
            data = adapt_to_metric(data_by_key[data_key], benchmark)
            experiment = build_experiment(data, benchmark.metric, benchmark.min_reliability)
            experiments.append(replace(experiment, resume_key=benchmark.content_hash))
        return experiments

    @override
    def get_batch_key(self, job: MeasurementJob) -> Hashable:
        """Return the same key for all metrics and layers of one model on one recording."""
        return job.source, _get_data_key(job.benchmark)

    @override
    def measure(self, jobs: Sequence[MeasurementJob]) -> list[Measurement]:
        from striate.benchmarks.neural.disjoint_sessions import have_disjoint_sessions, measure_by_session
        from striate.benchmarks.neural.experiment import measure_experiments

        benchmarks_by_id = {id(job.benchmark): job.benchmark for job in jobs}
        experiments = self._load_experiments(list(benchmarks_by_id.values()))
        experiments_by_id = dict(zip(benchmarks_by_id, experiments, strict=True))
        # A target is measured once, so jobs that share a benchmark need distinct targets.
        job_experiments = [experiments_by_id[id(job.benchmark)].copy_targets() for job in jobs]
        source = apply_recording_window(jobs[0].source, jobs[0].benchmark)
        layers = [job.layer for job in jobs]
        if have_disjoint_sessions(job_experiments):
            return measure_by_session(job_experiments, source, layers)
        return measure_experiments(job_experiments, source, layers)


def _get_data_key(benchmark: Benchmark) -> Hashable:
    """Return a key that is equal for benchmarks that differ only in their metric."""
    return benchmark.catalogue_name, str(benchmark.data_hashes), str(benchmark.settings)
