"""What makes the manual's figures. Run each from the repository's root, as `python -m benchmarks.speed.servers`.

speed/      rates and latencies, beside a peer or the model's own time
accuracy/   errors, on real data where there is some, beside the method that a user would otherwise pick
papers/     the claims of the three papers, put to the test
peers/      the other side of each comparison
english/    the text and the calibration of the shipped language model
faults.py   what a real server does when things go wrong
"""
