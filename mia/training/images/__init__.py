"""The Lightning loop for networks on images, with its feeds and devices."""
