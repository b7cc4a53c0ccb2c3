"""What is done with each live reading, as plain loops over one session's numbers, which Numba compiles.

batch       the sessions' turns: `take` returns whenever onnxruntime has states to move on
reading     one reading's steps, in order. Start here
sensors     whether a value can be used at all
kalman      the filter; `start` gives it its first state, and `noise` its R
jumps       re-encoding when one of the `detectors` fires, and undoing it
alarms      the control charts
answers     from spreads to the user's units
records     the data of them all; `views` finds a session's in its bytes
"""
