"""A Ray job with one call for each way of touching data. The call named X reads in/X and writes out/X."""

import asyncio
import os
import sqlite3
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import ray

DATA = Path(sys.argv[1])


def copy(name):
    (DATA / "out" / name).write_text((DATA / "in" / name).read_text().upper())


@ray.remote
def task(action, name):
    action(name)


def in_child_process(name):
    subprocess.run(["cp", DATA / "in" / name, DATA / "out" / name], check=True)


def in_thread(name):
    thread = threading.Thread(target=copy, args=[name])
    thread.start()
    thread.join()


def in_native_pool(name):
    from pyarrow import csv, dataset

    options = csv.ReadOptions(column_names=["text"])
    source = dataset.dataset([str(DATA / "in" / name)], format=dataset.CsvFileFormat(read_options=options))
    dataset.write_dataset(
        source, DATA / "out", format="csv", basename_template=name + "{i}", existing_data_behavior="overwrite_or_ignore"
    )


def in_native_library(name):
    with sqlite3.connect(DATA / "out" / name) as database:
        database.execute("create table t as select ?", [(DATA / "in" / name).read_text()])


@ray.remote(num_returns=2)
def generator(name):
    yield 1
    copy(name)
    yield 2


@ray.remote(max_retries=1, retry_exceptions=True)
def flaky():
    if not (DATA / "out" / "partial").exists():
        copy("partial")
        raise RuntimeError("the first try fails")
    copy("retried")


@ray.remote(num_cpus=0, max_concurrency=2)
class Threaded:
    def __init__(self):
        self.both = threading.Barrier(2)
        self.pool = ThreadPoolExecutor(1)
        copy("constructor")

    def overlap(self, name):
        self.both.wait()
        self.pool.submit(copy, name).result()
        self.both.wait()


@ray.remote(num_cpus=0)
class Async:
    def __init__(self):
        self.both = asyncio.Barrier(2)

    async def overlap(self, name):
        async def read():
            await self.both.wait()
            return (DATA / "in" / name).read_text()

        (text,) = await asyncio.gather(read())
        await asyncio.to_thread((DATA / "out" / name).write_text, text)
        await self.both.wait()

    async def stream(self, name):
        yield
        copy(name)

    async def fail(self):
        await asyncio.sleep(0)
        raise ValueError("expected")


def named(call, name, *arguments):
    return call.options(name=name).remote(*arguments, name)


ray.init()
(DATA / "out").mkdir(exist_ok=True)
threaded, asynchronous = Threaded.remote(), Async.remote()
calls = [named(task, action.__name__, action) for action in (copy, in_child_process, in_thread, in_native_library)]
calls += [named(task, "in_native_pool", in_native_pool), *named(generator, "generator"), flaky.remote()]
calls += [task.options(name="idle").remote(os.fspath, "touches nothing") for _ in range(20)]
calls += [named(threaded.overlap, f"threaded-{side}") for side in "ab"]
calls += [named(asynchronous.overlap, f"async-{side}") for side in "ab"]
ray.get([*calls, *named(asynchronous.stream, "stream")])
ray.get(task.options(name="again").remote(lambda name: (DATA / name).read_text(), "out/copy"))
try:
    ray.get(asynchronous.fail.remote())
except ValueError as error:
    assert "pod_shim" not in str(error), error
copy("driver")
