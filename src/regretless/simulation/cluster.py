"""Work in other processes, which must run the same code as this one to give the same numbers."""

import functools
import pickle
import sys
from collections.abc import Callable
from concurrent.futures import Executor, Future, ProcessPoolExecutor
from typing import SupportsBytes

from numba import cloudpickle

from regretless.numerics import fingerprint
from regretless.policies.policy import Policy
from regretless.simulation.block import Block, Plan, play_block

# A worker dies of a task that it cannot unpickle, and Dask then hides that from the client. So a
# task holds only built-ins, and nothing of ours is imported or unpickled until it runs.
_TASK = f"__import__('importlib').import_module('{__name__}').play_checked(client, work, runs)"


def as_executor(executor: object) -> Executor:
    if isinstance(executor, Executor):
        return executor
    # Dask is optional and slow to import, and whoever has a client has imported it.
    distributed = sys.modules.get("distributed")
    if distributed is not None and isinstance(executor, distributed.Client):
        adapter: Executor = executor.get_executor(pure=False)
        return adapter
    raise TypeError(
        f"executor must be a concurrent.futures.Executor or a Dask Client, not {executor!r}; "
        "for a number of threads, give workers"
    )


class _Sealed:
    """Arrives as bytes, made only when sent: a long queue must not hold a table once a cell."""

    def __init__(self, pack: Callable[[], bytes]) -> None:
        self._pack = pack

    def __bytes__(self) -> bytes:
        return self._pack()

    def __reduce__(self) -> tuple[type[bytes], tuple[bytes]]:
        return bytes, (bytes(self),)


def submit(
    executor: Executor, plan: Plan, policy: Policy, blocks: list[range]
) -> list[Future[Block]]:
    """Start blocks of runs. Each checks its worker, since workers differ and may join late."""
    _check_sources("this process")
    # A process pool can import the user's script. Other machines need its classes sent whole.
    dumps = pickle.dumps if isinstance(executor, ProcessPoolExecutor) else cloudpickle.dumps
    work = _Sealed(functools.partial(dumps, (plan, policy)))
    common = {"client": fingerprint.FINGERPRINT, "work": work}
    return [executor.submit(eval, _TASK, common | {"runs": runs}) for runs in blocks]


def play_checked(client: str, work: SupportsBytes, runs: range) -> Block:
    """Play a block on a worker. Other releases call this, so its name and arguments must stay."""
    if client != fingerprint.FINGERPRINT:
        raise _mismatch(client, fingerprint.FINGERPRINT)
    plan, policy = pickle.loads(bytes(work))
    block = play_block(plan, policy, runs)
    _check_sources("a worker")  # Last, since playing may import more.
    return block


def receive(future: Future[Block]) -> Block:
    try:
        return future.result()
    except ModuleNotFoundError as error:
        if error.name in ("regretless", __name__):
            raise _mismatch(fingerprint.FINGERPRINT, "an older regretless, or none") from error
        raise


def _mismatch(client: str, worker: str) -> ValueError:
    return ValueError(
        f"a worker runs other code than this process: it has {worker}, and this process has "
        f"{client}; install the same versions everywhere, and restart the workers"
    )


def _check_sources(who: str) -> None:
    if not fingerprint.holds():
        raise ValueError(
            f"cannot tell which code {who} runs: regretless's sources are unreadable, or have "
            "changed since it imported them; restart it, or leave out the executor"
        )
