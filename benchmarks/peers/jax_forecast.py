"""The peer: a shipped forecaster in a jitted JAX `scan`, behind a FastAPI WebSocket. Needs `pip install jax`.

It has the memory and CUSUM but no filter and no alarms, so it does less for a reading than Undula does.
"""

import argparse
import functools
import json
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
import onnx
import uvicorn
from fastapi import FastAPI, WebSocket
from onnx import numpy_helper
from pydantic_core import to_json

BUNDLE = Path(__file__).parents[2] / "models/undula_models/duffing"
details = json.loads((BUNDLE / "manifest.json").read_text())["details"]
mean, deviation = (np.array(details[name], np.float32) for name in ("mean", "deviation"))
weights = {
    each.name.removeprefix("leaping."): numpy_helper.to_array(each)
    for each in onnx.load(BUNDLE / "model.onnx").graph.initializer
}
positions, trigger = jnp.asarray(weights["weights"][:, 0]), details["triggers"]["cusum"]
app = FastAPI()


def encode(state):
    hidden = state
    for layer in (0, 2, 4, 6):
        hidden = weights[f"codec.features.{layer}.weight"] @ hidden + weights[f"codec.features.{layer}.bias"]
        hidden = jax.nn.silu(hidden) if layer < 6 else hidden
    return jnp.concatenate([state, hidden])


def step(carried, position):
    latent, memory, level, since = carried
    query, key, value = jnp.split(latent @ weights["projection"], 3)
    key = jnp.exp(jnp.clip(key, -20, 20))
    window = jnp.vstack([jnp.concatenate([key, key * value]), memory])
    total, weighted = jnp.split(position @ window, 2)
    latent = (latent + jax.nn.sigmoid(query) * weighted / total) @ weights["operator"]
    projected = encode(reading := latent[: len(mean)])
    level = jnp.maximum(level + jnp.linalg.norm(projected - latent) / trigger["unit"] - 1, 0)
    fired = (level >= 4) | (since + 1 >= trigger["longest_gap"])
    return (jnp.where(fired, projected, latent), window[:-1], level * ~fired, (since + 1) * ~fired), reading


@functools.partial(jax.jit, static_argnums=1)
def roll(values, horizon):
    latent = encode((values - mean) / deviation)
    first = latent, jnp.zeros((len(positions) - 1, 2 * len(latent))), 0.0, 0
    return (
        jax.lax.scan(step, first, positions[np.minimum(np.arange(horizon), len(positions) - 1)])[1]
        * deviation
        + mean
    )


@app.get("/healthz")
def healthz():
    return {}


@app.websocket("/forecast")
async def forecast(socket: WebSocket, horizon: int):
    await socket.accept()
    await socket.send_json({"type": "ready"})
    async for message in socket.iter_json():
        states = np.asarray(roll(np.array(message["values"], np.float32), horizon), np.float64).round(7)
        await socket.send_text(to_json({"type": "forecast", "forecast": states.tolist()}).decode())


if __name__ == "__main__":
    parser = argparse.ArgumentParser()
    parser.add_argument("--port", type=int)
    jax.config.update("jax_cpu_enable_async_dispatch", False)
    uvicorn.run(app, port=parser.parse_args().port, log_level="error", ws_per_message_deflate=False)
