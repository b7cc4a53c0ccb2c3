"""The baseline: a plain FastAPI WebSocket handler that rolls a shipped forecaster out in eager PyTorch.

It has CUSUM but no filter, so it does less than Undula does for a reading.
"""

import argparse

import numpy as np
import onnx
import torch
import uvicorn
from fastapi import FastAPI, WebSocket
from onnx import numpy_helper

from undula.core.bundle import GRAPH, SHIPPED, Bundle
from undula.tasks.forecast.details import Details, Units
from undula_training.forecaster.model import Config, Koopman, Step

bundle = Bundle.read(SHIPPED / "duffing")
details = bundle.details(Details)
units, calibration = Units(details), details.triggers["cusum"]
step = Step(Koopman(Config(len(details.variables))))
tensors = {tensor.name: tensor for tensor in onnx.load_from_string(bundle.files[GRAPH]).graph.initializer}
step.load_state_dict({name: torch.tensor(numpy_helper.to_array(tensors[name])) for name in step.state_dict()})
ages = [torch.tensor([age]) for age in range(details.memory)]
torch.set_num_threads(1)
app = FastAPI()


@torch.inference_mode()
def roll(values, horizon):
    latent = step.encode(torch.from_numpy(units.to_network(np.array([values]))))
    memory, level, free, readings = torch.zeros(1, details.memory - 1, 2 * details.latent), 0, 0, []
    for at in range(horizon):
        reading, latent, projected, drift, memory = step(latent, memory, ages[min(at, details.memory - 1)])
        level, free = max(level + drift.item() / calibration.unit - 1, 0), free + 1
        if level >= 4 or free == calibration.longest_gap:
            latent, level, free = projected, 0, 0
        readings.append(reading)
    return units.from_network(torch.cat(readings).numpy()).tolist()


@app.get("/healthz")
def healthz():
    return {}


@app.websocket("/forecast")
async def forecast(socket: WebSocket, horizon: int):
    await socket.accept()
    await socket.send_json({"type": "ready"})
    async for message in socket.iter_json():
        await socket.send_json({"type": "forecast", "forecast": roll(message["values"], horizon)})


if __name__ == "__main__":
    parser = argparse.ArgumentParser()
    parser.add_argument("--port", type=int)
    uvicorn.run(app, port=parser.parse_args().port, log_level="error", ws_per_message_deflate=False)
