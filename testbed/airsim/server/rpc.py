"""A msgpack-RPC server with the manners and the error texts of AirSim's. One thread serves every client."""

import asyncio
import inspect
import logging
from collections.abc import Awaitable, Callable, Mapping
from contextlib import closing, suppress
from typing import Any

import msgpack

from testbed.airsim.calls import CALLS, Call
from testbed.airsim.wire import NOTIFICATION, REPLY, REQUEST, BadCastError, Dialect, array_header, pack, unpack

MAX_REQUEST_BYTES, MAX_ITEMS = 2**20, 10_000
MAX_CLIENTS, MAX_WAITING = 64, 256  # waiting: one client's calls that have not ended
Handlers = Mapping[str, Callable[..., Any]]


class CallError(Exception):
    """Goes to the client as the call's error."""


class RpcServer:
    def __init__(self, handlers: Handlers, dialect: Dialect, vehicle: str, before_call: Callable[[], None]) -> None:
        self._handlers, self._dialect, self._vehicle, self._before_call = handlers, dialect, vehicle, before_call
        self._clients = 0

    async def serve_client(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        """A stream that is not msgpack-RPC cannot be answered, so its connection is closed."""
        self._clients += 1
        try:
            with closing(writer), suppress(OSError, ValueError, msgpack.UnpackException, asyncio.CancelledError):
                if self._clients <= MAX_CLIENTS:
                    await self._read_requests(reader, writer)
        finally:
            self._clients -= 1

    async def _read_requests(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        unpacker = msgpack.Unpacker(
            max_buffer_size=MAX_REQUEST_BYTES, max_array_len=MAX_ITEMS, max_map_len=MAX_ITEMS, unicode_errors="replace"
        )
        waiting: set[asyncio.Task[None]] = set()
        received = whole = 0
        while data := await reader.read(2**16):
            unpacker.feed(data)
            received += len(data)
            for message in unpacker:
                whole = unpacker.tell()
                number, method, arguments = _parts(message)
                task = asyncio.create_task(self._answer(number, method, arguments, writer))
                waiting.add(task)
                task.add_done_callback(waiting.discard)
                await asyncio.sleep(0)  # the call starts, in its turn, and other clients get theirs
                await writer.drain()
                if len(waiting) >= MAX_WAITING:
                    await asyncio.wait(waiting, return_when=asyncio.FIRST_COMPLETED)
            if received - whole > MAX_REQUEST_BYTES:
                raise ValueError("the request is too large")

    async def _answer(
        self, number: int | None, method: str, arguments: list[Any], writer: asyncio.StreamWriter
    ) -> None:
        try:
            outcome = [msgpack.packb(None), *await self._call(method, arguments)]
        except CallError as error:
            outcome = [msgpack.packb(f"rpclib: {error}"), msgpack.packb(None)]
        if number is not None and not writer.is_closing():
            writer.write(b"".join((array_header(4), msgpack.packb(REPLY), msgpack.packb(number), *outcome)))

    async def _call(self, method: str, arguments: list[Any]) -> list[bytes]:
        given = len(arguments)
        if method not in self._handlers:
            raise CallError(f"server could not find function '{method[:200]}' with argument count {given}.")
        call = CALLS[method]
        if given != (wanted := len(call.own) + len(call.usual_in(self._dialect))):
            raise CallError(  # AirSim too has the two counts the wrong way round
                f"client error C0002: Function '{method}' was called with an invalid number of arguments. "
                f"Expected: {given}, got: {wanted}"
            )
        try:
            own = self._read_arguments(call, arguments)
            self._before_call()
            result: Any | Awaitable[Any] = self._handlers[method](*own)
            return list(pack(await result if inspect.isawaitable(result) else result, call.result, self._dialect, True))
        except BadCastError:
            problem = "std::bad_cast."
        except CallError as error:
            problem = str(error)
        except Exception as error:
            logging.getLogger(__name__).exception("%s failed", method)
            problem = f"{type(error).__name__}: {error}"
        raise CallError(
            f"function '{method}' (called with {given} arg(s)) threw an exception. "
            f"The exception contained this information: {problem}"
        )

    def _read_arguments(self, call: Call, arguments: list[Any]) -> list[Any]:
        for usual, raw in zip(call.usual_in(self._dialect), arguments[len(call.own) :], strict=True):
            value = unpack(raw, type(usual.value), self._dialect)
            if usual.name == "vehicle_name" and value not in ("", self._vehicle):
                raise CallError(
                    f"Vehicle API for '{value}' is not available. This could either because this is "
                    "simulation-only API or this vehicle does not exist."
                )
            if usual.name not in ("vehicle_name", "sensor_name") and value != usual.value:
                raise CallError(f"{usual.name}={value!r} is not supported by testbed airsim serve.")
        return [unpack(raw, kind, self._dialect) for raw, kind in zip(arguments, call.own, strict=False)]


def _parts(message: Any) -> tuple[int | None, str, list[Any]]:
    """The number is None for a notification, which gets no reply."""
    match message:
        case [kind, int(number), str() | bytes() as method, list(arguments)] if kind == REQUEST:
            return number, unpack(method, str, "airsim"), arguments
        case [kind, str(method), list(arguments)] if kind == NOTIFICATION:
            return None, method, arguments
    raise ValueError("not a request")
