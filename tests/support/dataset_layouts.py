"""Small simulated downloads of TVSD, THINGS-fMRI and Algonauts 2023, each in its source's layout."""

import warnings

import h5py
import numpy as np
import pandas as pd
from PIL import Image

from tests.support.synthetic_data import make_textures

TRAIN_COUNT = 40
TEST_COUNT = 12
# Brain-Score's scores on these files, for the tiny network's layer 3 with an 8° field of view.
REFERENCE_SCORES = {
    "Papale2025.V1-ridgecv": 0.249559,
    "Papale2025.V4-ridgecv": 0.080199,
    "Papale2025.IT-ridgecv": 0.207537,
    "Papale2025.V4-ridge": 0.105316,
    "Hebart2023_fmri.V1-ridgecv": 0.154454,
    "Hebart2023_fmri.V2-ridgecv": 0.135978,
    "Hebart2023_fmri.V4-ridgecv": 0.144336,
    "Hebart2023_fmri.IT-ridgecv": 0.125624,
    "Hebart2023_fmri.V4-ridge": 0.101093,
}
MATLAB_HEADER = b"MATLAB 7.3 MAT-file".ljust(124) + b"\x00\x02IM"
GLASSER_PARCELS = ("TE1p", "TE2p", "FFC", "VVC", "VMV2", "VMV3", "PHA1", "PHA2", "PHA3")
OTHER_VOXEL_COLUMNS = (
    *("voxel_x", "voxel_y", "voxel_z", "nc_singletrial", "splithalf_uncorrected", "splithalf_corrected"),
    *("prf-eccentricity", "prf-polarangle", "prf-rsquared", "prf-size"),
)
ALGONAUTS_LABELS = {
    "prf-visualrois": "V1v V1d V2v V2d V3v V3d hV4",
    "floc-bodies": "EBA FBA-1 FBA-2 mTL-bodies",
    "floc-faces": "OFA FFA-1 FFA-2 mTL-faces aTL-faces",
    "floc-places": "OPA PPA RSC",
    "floc-words": "OWFA VWFA-1 VWFA-2 mfs-words mTL-words",
    "streams": "early midventral midlateral midparietal ventral lateral parietal",
}


def simulate_tuning(images, unit_count, generator):
    """Return z-scored linear readouts of the central pixels of `images`, (images, units)."""
    pixels = images[:, 10:23:6, 10:23:6].reshape(len(images), -1)
    signal = pixels @ generator.normal(size=(pixels.shape[1], unit_count))
    return (signal - signal.mean(0)) / signal.std(0)


def write_things_images(directory):
    """Write `object_images/concept/name.jpg`. Return the images and their unsorted paths, the training images first."""
    images = make_textures(TRAIN_COUNT + TEST_COUNT)
    relative_paths = []
    for image, number in zip(images, np.random.default_rng(0).permutation(len(images)), strict=True):
        concept = f"air_pump{number % 7}"
        relative_paths.append(f"{concept}/{concept}_{number:02}s.jpg")
        path = directory / "object_images" / relative_paths[-1]
        path.parent.mkdir(parents=True, exist_ok=True)
        Image.fromarray(image).resize((48 + number, 48 + number)).save(path)
    return images, relative_paths


def write_matlab_file(path, arrays=None, string_structs=None):
    """Write a MATLAB v7.3 file of double `arrays`, and of struct arrays whose fields are lists of strings."""
    path.parent.mkdir(parents=True, exist_ok=True)
    with h5py.File(path, "w", userblock_size=512) as file:
        for name, values in (arrays or {}).items():
            file.create_dataset(name, data=values.T).attrs["MATLAB_class"] = np.bytes_("double")
        for name, fields in (string_structs or {}).items():
            file.create_group(name).attrs["MATLAB_class"] = np.bytes_("struct")
            for field, strings in fields.items():
                references = file.create_dataset(f"{name}/{field}", (len(strings), 1), h5py.ref_dtype)
                for index, text in enumerate(strings):
                    code_units = np.frombuffer(text.encode("utf-16-le"), "<u2")[:, None]
                    dataset = file.create_dataset(f"#refs#/{name}{field}{index}", data=code_units)
                    dataset.attrs.update(MATLAB_class=np.bytes_("char"), MATLAB_int_decode=np.int32(2))
                    references[index, 0] = dataset.ref
    with path.open("r+b") as file:
        file.write(MATLAB_HEADER)


def write_tvsd(directory):
    """Write TVSD and the THINGS images. The reliable channels include both sides of each boundary between regions."""
    images, relative_paths = write_things_images(directory)
    image_lists = {}
    for split, paths in (("train", relative_paths[:TRAIN_COUNT]), ("test", relative_paths[TRAIN_COUNT:])):
        image_lists[f"{split}_imgs"] = {
            "class": [path.partition("/")[0] for path in paths],
            "things_path": [path.replace("/", "\\") for path in paths],
        }
    generator = np.random.default_rng(1)
    for monkey, noise in (("monkeyF", 0.5), ("monkeyN", 1.5)):
        signal = simulate_tuning(images, 1024, generator).T
        test_trials = signal[:, TRAIN_COUNT:, None] + 3 * noise * generator.normal(size=(1024, TEST_COUNT, 30))
        reliabilities = generator.uniform(0, 0.5, (1024, 20))
        reliabilities[[0, 511, 512, 767, 768, 831, 832, 1023]] = 0.8
        arrays = {
            "train_MUA": signal[:, :TRAIN_COUNT] + noise * generator.normal(size=(1024, TRAIN_COUNT)),
            "test_MUA": test_trials.mean(2),
            "test_MUA_reps": test_trials,
            "reliab": reliabilities,
            "SNR": generator.random((1024, 4)),
            "SNR_max": generator.random((1024, 1)),
            "oracle": generator.random((1024, 1)),
        }
        write_matlab_file(directory / monkey / "THINGS_normMUA.mat", arrays)
        write_matlab_file(directory / monkey / "_logs/things_imgs.mat", string_structs=image_lists)
    return directory


def write_things_fmri(directory):
    """Write THINGS-fMRI and the THINGS images. Each subject has its own order of trials and number of voxels."""
    images, relative_paths = write_things_images(directory)
    concepts, names = np.array([path.split("/") for path in relative_paths]).T
    (directory / "betas_csv").mkdir()
    generator = np.random.default_rng(2)
    for number in (1, 2, 3):
        prefix = directory / f"betas_csv/sub-0{number}"
        image_indices = generator.permutation(np.repeat(range(len(images)), [1] * TRAIN_COUNT + [12] * TEST_COUNT))
        trials = {
            "trial_type": np.where(image_indices < TRAIN_COUNT, "train", "test"),
            "trial_id": range(len(image_indices)),
            "stimulus": names[image_indices],
            "concept": concepts[image_indices],
        }
        pd.DataFrame(trials).to_csv(f"{prefix}_StimulusMetadata.csv", index=False)

        voxel_count = 90 + number
        voxels = {"voxel_id": range(voxel_count), "nc_testset": generator.choice([10, 30, 31, 50, 70], voxel_count)}
        voxels |= {name: generator.random(voxel_count) for name in OTHER_VOXEL_COLUMNS}
        rois = [*["V1", "V2", "hV4"] * 3, "V3", "IT", *(f"glasser-{parcel}" for parcel in GLASSER_PARCELS)]
        voxel_rois = np.resize(rois, voxel_count)
        voxels |= {roi: (voxel_rois == roi).astype(int) for roi in rois}
        pd.DataFrame(voxels).to_csv(f"{prefix}_VoxelMetadata.csv", index=False)

        signal = simulate_tuning(images, voxel_count, generator)[image_indices]
        gains = generator.uniform(0.01, 0.1, voxel_count)
        betas = gains * (2 + signal + 0.6 * number * generator.normal(size=signal.shape))
        responses = pd.DataFrame(betas.T.astype(np.float32))
        responses.insert(0, "voxel_id", np.arange(voxel_count))
        with warnings.catch_warnings(action="ignore"):  # pandas warns that it pickles the mixed column labels
            responses.to_hdf(f"{prefix}_ResponseData.h5", key="ResponseData")
    return directory


def write_algonauts(directory, test_directory, subject_count=8, base_train_count=24, base_vertex_count=16):
    """Write Algonauts 2023, with the test responses in `test_directory`. Only even subjects have aTL-faces.

    Each subject has slightly more training images and vertices per hemisphere than the base counts.
    """

    def save_array(path, values):
        path.parent.mkdir(parents=True, exist_ok=True)
        np.save(path, values)

    generator = np.random.default_rng(3)
    for number in range(1, subject_count + 1):
        subject_directory = directory / f"subj0{number}"
        test_split = test_directory / f"subj0{number}/test_split"
        train_count = base_train_count + number
        images = make_textures(train_count + TEST_COUNT, seed=number)
        for split, prefix, split_images in (
            ("training", "train", images[:train_count]),
            ("test", "test", images[train_count:]),
        ):
            image_directory = subject_directory / f"{split}_split/{split}_images"
            image_directory.mkdir(parents=True)
            for row, image in enumerate(split_images, 1):
                Image.fromarray(image).save(image_directory / f"{prefix}-{row:04}_nsd-{row * 7 + number:05}.png")
        for hemisphere, vertex_count in (("lh", base_vertex_count + 3 * number), ("rh", base_vertex_count + 5)):
            signal = simulate_tuning(images, vertex_count, generator)
            responses = (signal + 0.4 * number * generator.normal(size=signal.shape)).astype(np.float32)
            ceilings = np.append(0, generator.uniform(0.1, 0.9, vertex_count - 1))
            training_path = subject_directory / f"training_split/training_fmri/{hemisphere}_training_fmri.npy"
            save_array(training_path, responses[:train_count])
            save_array(test_split / f"test_fmri/{hemisphere}_test_fmri.npy", responses[train_count:])
            save_array(test_split / f"noise_ceiling/{hemisphere}_noise_ceiling.npy", ceilings)
            for roi_class, names in ALGONAUTS_LABELS.items():
                mapping = dict(enumerate(["Unknown", *names.split()]))
                label_count = len(mapping) - (roi_class == "floc-faces" and number % 2)
                labels = generator.permutation(vertex_count) % label_count
                save_array(subject_directory / f"roi_masks/{hemisphere}.{roi_class}_challenge_space.npy", labels)
                save_array(subject_directory / f"roi_masks/mapping_{roi_class}.npy", mapping)
    return directory
