"""The titles that identify a column, a variable or an axis, spelled as `normalize_name` returns them."""

import re
from collections.abc import Iterable
from functools import lru_cache

ID_SUFFIXES = "id name number num no nr index idx"


def _combine_words(nouns: str, suffixes: str = ID_SUFFIXES) -> tuple[str, ...]:
    """Return each of the space-separated `nouns` alone and with each of `suffixes`."""
    return tuple(noun + suffix for suffix in ("", *suffixes.split()) for noun in nouns.split())


STIMULUS = (
    *("stimulusid", "imageid"),
    *_combine_words("image stimulus stim img picture", f"{ID_SUFFIXES} file filename path"),
    *_combine_words("file", "name path"),
    "path",
)
UNIT = _combine_words("neuroid unit neuron cell cluster voxel vertex channel electrode tetrode site")
GENERIC_KEY = (*ID_SUFFIXES.split(), "key")
UNTITLED_INDEX = ("column1", "unnamed0")  # the row index, as pandas and R write it
REPEAT = _combine_words("repetition repeat rep")
TRIAL = _combine_words("trial block run presentation")  # these count presentations, but need not restart for each image
RESPONSE = (
    *("response", "rate", "firingrate", "spikecount", "count", "spike"),
    *("activity", "value", "data", "resp", "beta"),
)
RDM = ("rdm", "dissimilarity", "dissimilaritie", "distance")
TIME = ("timebinstart", "binstart", "time", "timems", "timebin", "bin", "t", "timesec", "timesecond")
TIME_END = ("timebinend", "binend")
SUBJECT = _combine_words("animal subject monkey mouse rat participant")
SESSION = _combine_words("session day date recording")
REGION = ("region", "area", "brainregion", "brainarea", "location", "roi", "structure")
LABEL = (*SUBJECT, *REGION, "array", "probe", "hemisphere")
SPLIT = ("split", "set", "partition", "traintest", "istest", "istrain", "test", "train")
IMAGE_PROPERTY = ("condition", "category", "class", "label", "group", "object", "movie", "contrast", "orientation")
TRIAL_PROPERTY = ("onset", "offset", "starttime", "stoptime", "duration", "index", "id", "row", "order", "frame")
UNIT_PROPERTY = ("depth", "layer", "x", "y", "z", "snr", "quality", "type", "celltype")

# Words that imply separate recordings, in any part of a title or a value.
SESSION_WORDS = frozenset(
    ("session", "sess", "day", "date", "recording", "experiment", "exp", "expt", "penetration", "insertion", "dataset")
)
SUBJECT_WORDS = frozenset(("subject", "subj", "participant", "animal", "monkey", "mouse", "rat"))

IRREGULAR_SINGULARS = {"stimuli": "stimulus", "stimulus": "stimulus", "timems": "timems", "class": "class"}
# A physical unit such as "(Hz)". A bracketed number, as in `unit[0]`, is part of the name.
BRACKETED_UNIT = re.compile(r"[(\[](?![\d\s,]+[)\]]).*")


@lru_cache(maxsize=1 << 16)
def normalize_name(name: str) -> str:
    """Reduce a title to singular lower-case letters and digits, without its parent group or its physical unit.

    For example, `Stimulus IDs` becomes `stimulusid`, `Rate (Hz)` becomes `rate`, and `day1/time` becomes `time`.
    """
    last_part = BRACKETED_UNIT.sub("", name.lower()).rpartition("/")[2]
    letters = re.sub(r"[^a-z0-9]", "", last_part)
    return IRREGULAR_SINGULARS.get(letters) or letters.removesuffix("s")


def match_names(names: Iterable[str], aliases: Iterable[str]) -> list[str]:
    """Return those of `names` whose normalized form is among `aliases`, in the order of `aliases`."""
    ranks = {alias: rank for rank, alias in enumerate(dict.fromkeys(aliases))}
    matches = [name for name in names if normalize_name(name) in ranks]
    return sorted(matches, key=lambda name: ranks[normalize_name(name)])


def split_words(text: str) -> list[str]:
    """Split `text` into lower-case words and numbers: `expID_2` gives exp, id and 2."""
    return [word.lower() for word in re.findall(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+|\d+", text)]


def contains_word(text: str, words: frozenset[str]) -> bool:
    """Return whether `text` contains one of `words`, in the singular or the plural."""
    return any(word in words or word.removesuffix("s") in words for word in split_words(text))
