"""The MNIST benchmarks: top-1 accuracy, and accuracy as a function of the number of training labels."""
