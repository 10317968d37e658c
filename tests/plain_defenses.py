"""MemGuard's phase I and non-local means, one record at a time, from the definitions."""

import math

import numpy as np
import torch


def phase_one(weights, logits, grid=2.0**-20):
    """New sorted logits for one query, with autograd's gradients."""
    layers = [(weights[f"{n}.weight"], weights[f"{n}.bias"][0]) for n in range(len(weights) // 2)]
    layers = [(weight.double(), bias.double()) for weight, bias in layers]

    def h(z):
        units = z.softmax(0)
        for weight, bias in layers[:-1]:
            units = torch.relu(units @ weight + bias)
        return (units @ layers[-1][0] + layers[-1][1])[0]

    z = best = torch.tensor(logits, dtype=torch.float64)
    first = h(z)
    for c3 in (0.1, 1, 10, 100, 1e3, 1e4, 1e5):
        noise = torch.zeros_like(z)
        for step in range(301):
            moved = (z + noise).requires_grad_()
            logit, deficit = h(moved), moved[1:].max() - moved[0]
            if step and logit * first <= 0 and deficit < 0:
                best = moved.detach()
                break
            distortion = (moved.softmax(0) - z.softmax(0)).abs().sum()
            loss = logit.abs() + 10 * deficit.relu() + c3 * distortion
            [gradient] = torch.autograd.grad(loss, moved)
            noise = noise - (0.1 * gradient / gradient.norm() / grid).round() * grid
        else:
            break
    return (best if h(best).abs() < first.abs() else z).numpy()


def non_local_means(vector, t, f, h, own_weight=None):
    kernel = np.zeros(2 * f + 1)
    for d in range(1, f + 1):
        kernel[f - d : f + d + 1] += 1 / (2 * d + 1)
    kernel /= kernel.sum()
    padded, denoised = np.pad(vector, f, "symmetric"), []
    for i, value in enumerate(vector):
        weights, values = [], []
        for j in range(max(i - t, 0), min(i + t + 1, len(vector))):
            if j != i:
                difference = padded[i : i + 2 * f + 1] - padded[j : j + 2 * f + 1]
                weights.append(math.exp(-np.sum(kernel * difference**2) / h**2))
                values.append(vector[j])
        denoised.append(
            np.average([*values, value], weights=[*weights, own_weight or max(weights)])
        )
    return np.array(denoised)
