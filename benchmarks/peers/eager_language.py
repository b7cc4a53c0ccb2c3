"""Plain FastAPI with the same weights and windows in eager PyTorch."""

import math
import os

import torch
import uvicorn
from fastapi import FastAPI
from options import options
from pydantic import BaseModel
from tokenizers import Tokenizer

from undula_training.language.base import base_model
from undula_training.language.model import Config, SinTransformer


class Request(BaseModel):
    text: str


def create_app():
    torch.set_num_threads(max(os.cpu_count() // options.workers, 1))
    checkpoint = base_model(os.environ["BUNDLE"])
    network = SinTransformer(Config(**checkpoint.config)).eval()
    network.load_state_dict(checkpoint.weights)
    tokenizer, app = Tokenizer.from_str(checkpoint.files["tokenizer.json"]), FastAPI()
    context, overlap, start = (checkpoint.details[key] for key in ("context", "overlap", "start"))

    @app.post("/perplexity")
    async def perplexity(request: Request) -> dict[str, float]:
        tokens, total, done = torch.tensor([[start, *tokenizer.encode(request.text).ids]]), 0.0, 0
        with torch.inference_mode():
            while done < tokens.shape[1] - 1:
                first = max(done - overlap, 0)
                window = tokens[:, first : first + context + 1]
                total += network(window[:, :-1], window[:, 1:])[0, done - first :].sum().item()
                done = first + window.shape[1] - 1
        return {"perplexity": math.exp(-total / done), "log_likelihood": total, "token_count": done}

    return app


if __name__ == "__main__":
    uvicorn.run(
        "eager_language:create_app",
        factory=True,
        port=options.port,
        workers=options.workers,
        access_log=False,
    )
