"""Plain FastAPI: a typed body and one onnxruntime call."""

import uvicorn
from fastapi import FastAPI
from options import options
from predictor import Predictor
from pydantic import BaseModel


class Request(BaseModel):
    waveform: list[float]


class Answer(BaseModel):
    label: str | None
    probabilities: dict[str, float]


def create_app():
    app, predict = FastAPI(), Predictor()

    def in_a_thread(request: Request) -> Answer:
        return predict([request.waveform])[0]

    async def on_the_loop(request: Request) -> Answer:
        return predict([request.waveform])[0]

    app.post("/classify")(in_a_thread if options.threaded else on_the_loop)
    return app


if __name__ == "__main__":
    uvicorn.run(
        "with_fastapi:create_app", factory=True, port=options.port, workers=options.workers, access_log=False
    )
