"""Stand-ins for the images of the model-vs-human release, under the file names of the real trials."""

import pandas as pd
from PIL import Image

from tests.support.environment import DATA_DIRECTORY
from tests.support.synthetic_data import make_textures


def read_trial_table(set_name):
    """Return the real trials of a set, with the `image_id` of Brain-Score's packaging."""
    paths = sorted((DATA_DIRECTORY / "behavior-model-vs-human/raw-data" / set_name).glob("*.csv"))
    trials = pd.concat([pd.read_csv(path) for path in paths], ignore_index=True)
    trials["image_id"] = trials["imagename"].str.extract(r"^\d+_\w+?_s\d+_(.*)\.png$")[0]
    return trials


def save_stand_in_images(set_name, directory):
    """Write a small image for each of the first subject's trials, in the release's layout. Return the paths by id."""
    trials = read_trial_table(set_name).drop_duplicates("image_id")
    image_directory = directory / set_name / "dnn/session-1"
    image_directory.mkdir(parents=True)
    paths = {}
    for trial, pixels in zip(trials.itertuples(), make_textures(len(trials), 12), strict=True):
        paths[trial.image_id] = image_directory / trial.imagename.replace("_s01_", "_dnn_")
        Image.fromarray(pixels).save(paths[trial.image_id])
    return paths
