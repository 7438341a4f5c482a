"""Time kblend beside its peers, on generated pools.

pip install '.[peers]'
python scripts/benchmark.py [--scale 0.1] [SECTION ...]
"""

import argparse
import os
import platform

from benchmarks import growth, peers, search, wide

SECTIONS = {
    "peers": peers.speed,
    "quality": peers.quality,
    "classes": peers.many_classes,
    "growth": growth.curves,
    "nonlinear": growth.nonlinear_gain,
    "startup": wide.startup,
    "wide": wide.every_path,
    "search": search.against_the_notebook,
    "samplers": search.samplers,
}


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("sections", nargs="*", help=f"of {', '.join(SECTIONS)}; default: peers")
    parser.add_argument("--scale", type=float, default=1.0, help="multiplies every pool's rows")
    arguments = parser.parse_args()
    if unknown := set(arguments.sections) - set(SECTIONS):
        parser.error(f"no section {', '.join(unknown)}")
    print(f"{platform.machine()}, {os.cpu_count()} cores, Python {platform.python_version()}")
    for name in arguments.sections or ["peers"]:
        print(f"\n## {name}\n", flush=True)
        SECTIONS[name](arguments.scale)


if __name__ == "__main__":
    main()
