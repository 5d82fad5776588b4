"""Runs the model on all the requests that arrived while it was busy, as one batch."""

import asyncio
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import numpy as np

MAX_MERGED_IMAGES = 64


class Batcher:
    """A lone request starts at once: there is no waiting for company."""

    def __init__(self, model: Callable[[np.ndarray], Any]) -> None:
        self._model, self._thread = model, ThreadPoolExecutor(1)
        self._waiting: list[tuple[np.ndarray, asyncio.Future[Any]]] = []
        self._worker: asyncio.Task[None] | None = None

    async def predict(self, images: np.ndarray) -> Any:
        """The part of the model's array or list that is about these images."""
        answer = asyncio.get_running_loop().create_future()
        self._waiting.append((images, answer))
        if not self._worker or self._worker.done():
            self._worker = asyncio.create_task(self._drain())
        return await answer

    async def _drain(self) -> None:
        while self._waiting:
            ends = np.cumsum([len(images) for images, _ in self._waiting])
            count = max(1, int(np.searchsorted(ends, MAX_MERGED_IMAGES, "right")))
            batch, self._waiting = self._waiting[:count], self._waiting[count:]
            merged = np.concatenate([images for images, _ in batch])
            running = asyncio.wrap_future(self._thread.submit(self._model, merged))
            await asyncio.wait([running])
            for (images, answer), end in zip(batch, ends, strict=False):
                if answer.cancelled():
                    continue
                if error := running.exception():
                    answer.set_exception(error)
                else:
                    answer.set_result(running.result()[end - len(images) : end])
