"""The two papers' figures, by dataset."""

# Precision in %, Bertran et al. 2023. LiRA's rows go by their number of shadows.
_TABLE_ROWS = (16, 32, 64, "regression")
TABLES = {
    name: {level: dict(zip(_TABLE_ROWS, figures, strict=True))}
    for name, level, *figures in [
        ("361057", 0.01, 70.33, 76.22, 82.73, 83.35),
        ("361064", 0.01, 85.44, 88.52, 90.31, 88.05),
        ("361067", 0.01, 85.52, 89.62, 89.46, 87.35),
        ("361070", 0.01, 73.33, 78.35, 79.57, 86.54),
        ("PublicCoverage", 0.005, 66.07, 66.28, 69.23, 67.31),
        ("Income", 0.005, 50.71, 52.53, 50.24, 56.35),
        ("TravelTime", 0.005, 66.07, 67.52, 65.64, 63.98),
        ("Mobility", 0.005, 72.74, 68.84, 65.26, 85.27),
    ]
}

# The same, for ResNet-50 targets.
_VISION_ROWS = ("marginal", 2, 4, 6, 8, "regression")
VISION = {
    name: {
        level: dict(zip(_VISION_ROWS, figures, strict=True))
        for level, figures in zip((0.01, 0.001), columns, strict=True)
    }
    for name, *columns in [
        (
            "cifar10",
            (48.56, 78.55, 80.52, 83.19, 83.00, 62.95),
            (60.94, 83.18, 91.48, 93.17, 93.70, 64.48),
        ),
        (
            "cifar100",
            (58.81, 95.21, 95.87, 96.20, 96.07, 79.57),
            (65.75, 98.65, 98.94, 99.02, 98.98, 85.41),
        ),
        (
            "cinic10",
            (49.02, 55.43, 78.71, 88.75, 91.86, 76.67),
            (45.76, 54.07, 86.99, 96.40, 97.94, 85.46),
        ),
        (
            "imagenet",
            (47.62, 62.70, 89.11, 93.74, 94.57, 97.45),
            (46.81, 56.04, 95.18, 98.38, 98.73, 99.64),
        ),
    ]
}

# Attack accuracy in %, without and with denoising, read off the plots in Xie and Pei's repository.
BUDGETS = (0, 0.1, 0.3, 0.5, 0.7, 1.0)
MEMGUARD = {
    "location": ((73, 69, 62, 55, 52, 50), (77, 75, 71, 67, 64, 58)),
    "texas100": ((72, 57, 49, 45, 43, 41), (72, 70, 67, 64, 61, 56)),
    "chmnist": ((59, 56, 53, 51, 50, 50), (58, 58, 57, 56, 54, 53)),
}
