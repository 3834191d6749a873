import torch

import striate


def build():
    return torch.nn.Sequential(torch.nn.AvgPool2d(2), torch.nn.Tanh()), striate.Preprocessing(16), 4
