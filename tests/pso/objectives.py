"""Objectives as users write them. Each takes a point of at least three coordinates."""

import math
from math import cos

import numpy as np

TARGET = np.array([0.5, -1.0, 2.0, 0.25, 1.5])


def loop(x):
    total = 0.0
    for value in x:
        total += value * value - 10 * math.cos(2 * math.pi * value) + 10
    return total


def rastrigin(x):
    return 10 * len(x) + np.sum(x**2 - 10 * np.cos(2 * np.pi * x))


def slices(x):
    valley = np.sum(100.0 * (x[1:] - x[:-1] ** 2.0) ** 2 + (1 - x[:-1]) ** 2)
    return valley + (x[::-2] * x[:1]).sum() + np.sum(x[9:]) + x[-1] + (x**3)[1]


def reductions(x):
    griewank = np.prod(np.cos(x / np.sqrt(np.arange(1, x.size + 1))))
    spread = np.mean((x - x.mean()) ** 2) + abs(x).max() + np.min(-x) + np.linalg.norm(x - TARGET)
    return griewank + spread + np.dot(x, np.arange(x.shape[0]) * 1.0) + sum(x) + x @ x


def elementwise(x):
    kinks = np.where((x > 0) & (x < 1), np.sin(x), np.maximum(x, -1)) + np.clip(x, -0.5, 0.5)
    return np.sum(kinks + np.floor(x) + np.tanh(x) + np.log(1 + np.square(x)) + np.abs(x) + 2**x)


def ripple(value):
    return cos(value) + np.exp(-value) + math.sin(value)


def scalars(x, weight=2.0):
    a, b, c = x[:3]
    total = ripple(a) + weight * np.sqrt(np.abs(b)) + max(b, c)
    for i, value in enumerate(x):
        total += i * value + x[i] ** 2
    return total


def misfit(x, t, y):
    return np.sum((x[0] * np.exp(-x[1] * t) + x[2] - y) ** 2)


def starred(x, *args, power=2):
    t, y = args
    return np.sum((x[0] * t - y) ** power)


TIMES = np.linspace(0, 4, 40)
DECAY = (TIMES, 2.5 * np.exp(-1.3 * TIMES) + 0.5)
ON_THE_GPU = [(f, ()) for f in (loop, rastrigin, slices, reductions, elementwise)]
ON_THE_GPU += [(scalars, (3.0,)), (misfit, DECAY), (misfit, (TIMES.astype(np.float32), DECAY[1]))]


def sorts(x):
    ordered = np.sort(x)
    return ordered[0] ** 2 + ordered[-1] ** 2


def two_totals(x):
    squares, cosines = 1, 1.0
    for i, value in enumerate(x, 1):
        if value > 0:
            squares += value**2
        else:
            squares = squares - value / 2
        cosines *= 1 + np.cos(value / math.sqrt(i)) / len(x)
    return squares / 4000 + cosines


def nested(x):
    total = 3.0
    for i in range(len(x) - 1, 2, -2):
        near = 0.0
        for k in range(3):
            near += x[i - k]
        total += near * near
    return total


def zipped(x):
    total = 0.0
    for _ in range(2):
        total = math.sqrt(total)
        for a, b in zip(x[1:], x):  # noqa: B905
            total += abs(a - b)
    return total


def extremes(x):
    return np.sum(x > 0) + x.max() - np.min(x[:70]) + np.prod(1 + x / len(x)) + np.sum(x[:9])


def running(x):
    total = so_far = 0.0
    for value in x:
        so_far += value
        total += so_far**2
    return total


def stops(x):
    total = 1.0
    for value in x:
        if value > 2.9:
            break
        total += value**2
    return total


def forgets(x):
    total = 1.0
    for value in x:
        total = total + value**2 if value < 2.9 else 1.0
    return total


def alternates(x):
    total = 0.0
    for value in x:
        total = value - total
    return 1 + total**2


def keeps_the_last(x):
    total = last = 0.0
    for last in x:
        total += last**2
    return total + last


def complains(x):
    total = 0.0
    for value in x:
        if value > 100:
            raise KeyError("too far")
        total += value**2
    return total


def centred(x):
    total = 0.0
    for value in x[:60]:
        total += (value - x.mean()) ** 2
    return total


SHARED = [loop, two_totals, nested, zipped, extremes, centred]
NOT_SHARED = [running, stops, forgets, alternates, keeps_the_last, complains]
