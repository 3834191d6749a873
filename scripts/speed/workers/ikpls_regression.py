"""Cross-validated PLS with ikpls. The argument is an NPZ file with `x`, `y`, `train` and `test`."""

import sys
import time

import numpy as np

COMPONENT_COUNT = 25


def main(path: str) -> None:
    """Fit and predict each split, and print the seconds."""
    from ikpls.numpy import PLS

    data = np.load(path)
    features = data["x"].astype(float)
    responses = data["y"]
    splits = list(zip(data["train"], data["test"], strict=True))
    start = time.perf_counter()
    for train, test in splits:
        model = PLS(algorithm=1, scale_X=False, scale_Y=False)
        model.fit(features[train], responses[train], COMPONENT_COUNT)
        model.predict(features[test], COMPONENT_COUNT)
    print(time.perf_counter() - start)


if __name__ == "__main__":
    main(sys.argv[1])
