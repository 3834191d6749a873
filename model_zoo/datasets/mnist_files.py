"""The files of MNIST (LeCun, Cortes & Burges). They are separate from the reader, so that cache keys load no torch."""

from striate.model_zoo.utils.downloads import DataFile, build_github_url


def _describe_mirrored_file(name: str, digest: str) -> DataFile:
    url = build_github_url("fgnt/mnist", "ae608a02b796c9ee908c082585a5f006fe05258e", name)
    return DataFile(f"mnist/{name}", digest, url)


# The image file and the label file of each split.
MNIST_FILES = {
    "train": (
        DataFile(
            "mnist/train-images-idx3-ubyte.gz",
            "md5:f68b3c2dcbeaaa9fbdd348bbdeb94873",
            "https://ossci-datasets.s3.amazonaws.com/mnist/train-images-idx3-ubyte.gz",
            repacked_digest="7ff28fd295f802eefc6d40e461175dfe4b969b1842b2abc8c6dc8c20711cf79f",
        ),
        _describe_mirrored_file(
            "train-labels-idx1-ubyte.gz", "3552534a0a558bbed6aed32b30c495cca23d567ec52cac8be1a0730e8010255c"
        ),
    ),
    "test": (
        _describe_mirrored_file(
            "t10k-images-idx3-ubyte.gz", "8d422c7b0a1c1c79245a5bcf07fe86e33eeafee792b84584aec276f5a2dbc4e6"
        ),
        _describe_mirrored_file(
            "t10k-labels-idx1-ubyte.gz", "f7ae60f92e00ec6debd23a6088c31dbd2371eca3ffa0defaefb259924204aec6"
        ),
    ),
}
