import argparse

parser = argparse.ArgumentParser()
parser.add_argument("--port", type=int)
parser.add_argument("--workers", type=int, default=1)
parser.add_argument("--batch", type=int, default=1)
parser.add_argument("--wait-ms", type=int, default=1)
parser.add_argument("--threaded", action="store_true")
options, _ = parser.parse_known_args()
