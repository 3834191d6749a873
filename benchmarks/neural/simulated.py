"""A simulated V1 recording: seeded simple and complex cells with known noise, responding to seeded textures."""

import numpy as np

from striate.benchmarks.neural.datasets import build_stimuli
from striate.benchmarks.neural.recording import Recording

STIMULUS_COUNT = 400
UNIT_COUNT = 60
REPEAT_COUNT = 10
SIZE_PX = 64
DEGREES = 2.0
NOISE_STD = 1.5  # of one trial, where each unit's noise-free response has a standard deviation of 1
TRUE_CEILING = 1 / (1 + NOISE_STD**2 / REPEAT_COUNT)  # the reliability of the mean over repeats


def simulate_v1() -> Recording:
    """Return the recording. Even units are half-wave rectified simple cells; odd units are energy-model cells."""
    generator = np.random.RandomState(0)  # NumPy keeps this generator's stream the same in every release
    images = _sample_textures(generator)
    linear_responses = (images.reshape(STIMULUS_COUNT, -1) - 128.0) @ _sample_gabors(generator).T
    is_complex = np.arange(UNIT_COUNT) % 2 == 1
    rates = np.where(is_complex, np.abs(linear_responses), linear_responses.real.clip(0))
    noise = NOISE_STD * generator.randn(STIMULUS_COUNT, UNIT_COUNT, REPEAT_COUNT)
    trials = (rates / rates.std(0))[..., None] + noise
    unit_names = np.array([f"{index:03}" for index in range(UNIT_COUNT)])
    unit_labels = {"cell": np.where(is_complex, "complex", "simple")}
    return Recording(build_stimuli(images, DEGREES), trials, unit_names, unit_labels)


def _sample_textures(generator: np.random.RandomState) -> np.ndarray:
    """Return 1/f noise with a random contrast and orientation bias per image, as uint8 (stimuli, height, width)."""
    frequencies = np.fft.fftfreq(SIZE_PX)
    frequency_y, frequency_x = np.meshgrid(frequencies, frequencies, indexing="ij")
    radius = np.hypot(frequency_y, frequency_x)
    angle = np.arctan2(frequency_y, frequency_x)
    parameters = generator.uniform([0, 0, 20], [np.pi, 2, 55], (STIMULUS_COUNT, 3))
    dominant_angle, concentration, contrast = parameters.T[..., None, None]
    amplitude = np.exp(concentration * np.cos(2 * (angle - dominant_angle))) / np.where(radius > 0, radius, np.inf)
    white_spectrum = np.fft.fft2(generator.randn(STIMULUS_COUNT, SIZE_PX, SIZE_PX))
    noise = np.fft.ifft2(amplitude * white_spectrum).real
    pixels = 128 + contrast * noise / noise.std((1, 2), keepdims=True)
    return np.rint(pixels).clip(0, 255).astype(np.uint8)


def _sample_gabors(generator: np.random.RandomState) -> np.ndarray:
    """Return complex Gabor filters of 1–4 cycles per degree, (units, pixels), whose parts are a quadrature pair."""
    positions = np.linspace(-DEGREES / 2, DEGREES / 2, SIZE_PX)
    y, x = np.meshgrid(positions, positions, indexing="ij")
    parameters = generator.uniform([-0.3, -0.3, 0, 0, 0], [0.3, 0.3, np.pi, 2, 2 * np.pi], (UNIT_COUNT, 5))
    centre_x, centre_y, angle, octave, phase = parameters.T[..., None, None]
    frequency = 2**octave
    x = x - centre_x
    y = y - centre_y
    envelope = np.exp(-(x * x + y * y) / (2 * (0.4 / frequency) ** 2))
    carrier = np.exp(1j * (2 * np.pi * frequency * (x * np.cos(angle) + y * np.sin(angle)) + phase))
    return (envelope * carrier).reshape(UNIT_COUNT, -1)
