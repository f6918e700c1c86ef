"""Gives this Python the kernel of JetPack 6.1, which is how pip knows a Jetson."""

import platform

platform.release = lambda: "5.15.148-tegra"
