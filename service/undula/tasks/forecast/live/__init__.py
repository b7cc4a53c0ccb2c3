"""What is done with each live reading: the sensor checks, the Kalman filter and the alarms.

They are plain loops over one session's numbers, which Numba compiles. The network is not here: between one
reading and the next, `readings.take` returns the states that onnxruntime is to move on.
"""
